"""Log odds for each feature of a pair."""

WEIGHTS = {
    "same text": 3, "same masked": 2, "same shape": 2, "same id": 5, "same link": 4, "same name": 3, "same class": 3,
    "same before": 2, "same after": 2, "same slot": 1, "same place": 1, "same holder": 1, "same frame": 2,
    "other text": -1, "other shape": -1, "other id": -1, "other link": -0.5, "other name": -1,
    "similar text": 2, "similar link": 2, "similar attributes": 2, "similar names": 2, "similar ancestors": 2,
    "similar context": 2, "similar inside": 2, "same tag": 2, "other role": -2, "other depth of text": -2,
    "other length": -3, "moved": -2, "other text and link": -2, "bias": -5.0,
}  # fmt: skip
