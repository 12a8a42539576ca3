"""How likely a new element is to be an old one, given the other old elements that could claim it."""

import math
from collections.abc import Collection

from rapidfuzz import fuzz

from flowstone.extract.relocation.clues import BAGS, KEYS, Bag, Page
from flowstone.extract.relocation.weights import WEIGHTS

_CANDIDATES = 12
_RIVALS = 8
_MANY = 4
_AGREEING = ("masked", "shape", "id", "class", "before", "after", "place", "holder")
_AGREEING_CHANNELS = [KEYS.index(key) for key in _AGREEING]
_TELLING = ("masked", "shape", "id", "link", "name")
_TELLING_CHANNELS = [KEYS.index(key) for key in _TELLING]
_MASKED, _NAME = KEYS.index("masked"), KEYS.index("name")
_IDENTIFYING = [KEYS.index(key) for key in ("id", "link", "name")]
CONTROLS = ("input", "select", "textarea")

FEATURES = (
    *(f"same {key}" for key in _AGREEING),
    *(f"other {key}" for key in _TELLING),
    *(f"similar {bag}" for bag in BAGS),
    *(
        "same tag",
        "other role",
        "other depth of text",
        "moved",
        "other text and link",
        "reworded among steady kin",
        "other number of kin",
        "bias",
    ),
)
_ROLES = frozenset(
    {"a", "img", "input", "select", "textarea", "form", "script", "meta", "link", "body", "html"}
)


class Pairing:
    """Scores pairs from two pages. For lists, `by_kind` makes a clue rare when few kinds hold it."""

    def __init__(self, old: Page, new: Page, by_kind: bool) -> None:
        self.old, self.new, self.by_kind = old, new, by_kind
        self._weights = [WEIGHTS[name] for name in FEATURES]
        self._odds: dict[tuple[int, int], float] = {}
        self._rarities: dict[tuple[int, str], float] = {}
        self._masses: dict[tuple[int, Bag], float] = {}
        self._rivals: dict[int, list[int]] = {}

    def _rarity(self, channel: int, value: str) -> float:
        clue = channel, value
        if clue not in self._rarities:
            holders = max(self.old.count(clue, self.by_kind), self.new.count(clue, self.by_kind))
            self._rarities[clue] = 1 / math.sqrt(holders)
        return self._rarities[clue]

    def _mass(self, channel: int, bag: Bag) -> float:
        if (channel, bag) not in self._masses:
            self._masses[channel, bag] = math.fsum(self._rarity(channel, word) for word in bag)
        return self._masses[channel, bag]

    def _steadiness(self, old: int) -> float:
        """The share of an element's kin whose words survive: labels keep theirs, and values do not."""
        kin = self.old.kin[self.old.kinds[old]]
        others = [self.old.keys[other][_MASKED] for other in kin[:12] if other != old]
        return sum(bool(text and self.new.count((_MASKED, text), False)) for text in others) / (
            len(others) + 1
        )

    def is_another(self, old: int, new: int) -> bool:
        """Whether they are two entries of one menu or form. Fixed wording is not replaced as a value is."""
        a, b, was, now = self.old.rows[old], self.new.rows[new], self.old.keys[old], self.new.keys[new]
        if a.tag in CONTROLS and was[_NAME] and now[_NAME]:
            return was[_NAME] != now[_NAME] and not (a.id and a.id == b.id)
        if was[_MASKED] == now[_MASKED] or any(was[c] and was[c] == now[c] for c in _IDENTIFYING):
            return False
        ours, theirs = set(a.text.split()), set(b.text.split())
        if ours and theirs and (ours <= theirs or theirs <= ours):
            return False
        return a.length < 40 and self._steadiness(old) >= 0.5 and fuzz.ratio(a.text, b.text) < 80

    def features(self, old: int, new: int) -> list[float]:
        """One value for each of FEATURES."""
        was, now = self.old.keys[old], self.new.keys[new]
        values = [self._rarity(c, was[c]) if was[c] and was[c] == now[c] else 0.0 for c in _AGREEING_CHANNELS]
        values += [float(bool(was[c]) and was[c] != now[c]) for c in _TELLING_CHANNELS]
        for channel, (ours, theirs) in enumerate(
            zip(self.old.bags[old], self.new.bags[new], strict=True), len(KEYS)
        ):
            if shared := ours & theirs:
                overlap = self._mass(channel, shared)
                values.append(overlap / (self._mass(channel, ours) + self._mass(channel, theirs) - overlap))
            else:
                values.append(0.0)
        a, b = self.old.rows[old], self.new.rows[new]
        kin, new_kin = len(self.old.kin[self.old.kinds[old]]), len(self.new.kin[self.new.kinds[new]])
        return [
            *values,
            a.tag == b.tag,
            a.tag != b.tag and (a.tag in _ROLES or b.tag in _ROLES),
            a.own_text != b.own_text,
            abs(old / len(self.old.rows) - new / len(self.new.rows)),
            bool(a.link) and a.link != b.link and a.text != b.text,
            self._steadiness(old) if was[_MASKED] != now[_MASKED] else 0.0,
            # Lists grow and shrink freely, but a one-off seldom becomes a list.
            abs(math.log(min(kin, _MANY) / min(new_kin, _MANY))),
            1.0,
        ]

    def odds(self, old: int, new: int) -> float:
        if (old, new) not in self._odds:
            score = sum(
                weight * value for weight, value in zip(self._weights, self.features(old, new), strict=True)
            )
            self._odds[old, new] = math.exp(score)
        return self._odds[old, new]

    def candidates(self, old: int) -> list[int]:
        return self.new.shortlist(self.old.clues(old), _CANDIDATES, self.by_kind)

    def rivals(self, new: int, targets: Collection[int]) -> list[int]:
        """The old elements, other than the targets, that a new one might be."""
        if new not in self._rivals:
            self._rivals[new] = self.old.shortlist(self.new.clues(new), _RIVALS, self.by_kind)
        return [old for old in self._rivals[new] if old not in targets]

    def chances(self, old: int, targets: Collection[int]) -> dict[int, float]:
        """Each candidate's probability of being `old`. The rest of 1 is the chance that it is gone."""
        odds = {
            new: self.odds(old, new) / (1 + sum(self.odds(rival, new) for rival in self.rivals(new, targets)))
            for new in self.candidates(old)
        }
        total = 1 + sum(odds.values())
        return {new: value / total for new, value in odds.items()}
