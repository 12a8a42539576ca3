"""What differs among the lines of one template, so that a count hides no status, name or outlier."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

MAX_CATEGORIES = 40  # values in one place: more are ids
MAX_NAMES = 200  # or, where they are plain words, this many
MAX_OUTLIERS = 20  # at each end
RARE = 0.05
FAR = 3  # an outlier is this many spreads beyond the middle four fifths

_WORD = re.compile(r"[^\s,;=|\"'()\[\]{}]+")
_CLOCK = re.compile(r"\d:\d|\d{4}[-/.]\d\d[-/.]\d\d|\d\d/\d\d/\d\d|^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)$")
_ID = re.compile(r"[0-9a-fA-F-]{6,}|\d+")
_AMOUNT = re.compile(r"([^\d/]{0,20}?)(-?\d{1,12}(?:\.\d+)?)([A-Za-zµ%/]{0,5})[.:]?")


class Variation(NamedTuple):
    apart: set[int]  # the indexes of the lines that stand out, and are shown
    notes: list[str]  # on the others


def variation(lines: list[str]) -> Variation:
    by_length: dict[int, dict[int, list[str]]] = defaultdict(dict)
    for index, line in enumerate(lines):
        words = _WORD.findall(line)
        by_length[len(words)][index] = words
    usual = max(by_length.values(), key=len)
    apart = {next(iter(rows)) for rows in by_length.values() if rows is not usual}
    notes = []
    for rows in by_length.values():
        for column in zip(*rows.values(), strict=True):
            if len(counts := Counter(column)) > 1 and not _CLOCK.search(column[0]):
                note, odd = _described(counts, len(column))
                firsts = dict(zip(reversed(column), reversed(rows), strict=True))
                apart.update(firsts[word] for word in odd)
                notes += [note] if note and rows is usual else []
    return Variation(apart, notes)


def _described(counts: Counter[str], total: int) -> tuple[str, list[str]]:
    """A note on one place, and the words there whose first lines are to be shown."""
    amounts = {word: match for word in counts if (match := _AMOUNT.fullmatch(word))}
    is_few = len(counts) <= MAX_CATEGORIES and 3 * len(counts) <= total
    if is_few and not (len(amounts) == len(counts) and _is_dense(amounts)):
        listed = " ".join(f"{word}×{times}" for word, times in counts.most_common())
        rare = [word for word, times in counts.items() if times < RARE * total]
        return listed, rare if 2 * sum(map(counts.__getitem__, rare)) < total else []
    if len(amounts) == len(counts):
        by_unit: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        for word, match in amounts.items():
            by_unit[match[1], match[3]][word] = float(match[2])
        usual = max(by_unit.values(), key=len)
        odd = [max(each, key=each.__getitem__) for each in by_unit.values() if each is not usual]
        odd = [*odd[:MAX_OUTLIERS], *_outliers(usual, counts)]
        rest = sorted(usual.keys() - odd, key=lambda word: (usual[word], word))
        return f"{rest[0]} to {rest[-1]}" if len(rest) > 1 else "", odd
    # Ids differ in their digits, and names in their letters.
    if len(counts) <= MAX_NAMES and 2 * len({_ID.sub("", word) for word in counts}) > len(counts):
        is_list = total <= MAX_NAMES and 2 * len(counts) > total
        return ("", list(counts)) if is_list else (" ".join(counts), [])
    return f"{len(counts):,} like {next(iter(counts))[:60]}", []


def _is_dense(amounts: dict[str, re.Match[str]]) -> bool:
    """Many bare numbers are measures. A few are codes, and with a word before them they are names."""
    return len(amounts) > 12 and not any(match[1] for match in amounts.values())


def _outliers(values: dict[str, float], counts: Counter[str]) -> Iterator[str]:
    words = sorted(values, key=values.__getitem__)
    spread = [values[word] for word in words for _ in range(counts[word])]
    low, high = spread[len(spread) // 10], spread[len(spread) * 9 // 10]
    reach = FAR * (high - low)
    yield from (word for word in words[:MAX_OUTLIERS] if values[word] < low - reach)
    yield from (word for word in words[-MAX_OUTLIERS:] if values[word] > high + reach)
