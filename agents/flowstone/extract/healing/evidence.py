"""Weighs the evidence that a column of the page is a remembered field. The unit is a point."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median

from rapidfuzz import fuzz
from turbohtml import Element, Node

from flowstone.extract.healing import cells
from flowstone.extract.healing.fingerprints import Column

ENOUGH = 3.0
NEVER = -99.0
RELOCATED = 12.0
_DATE = re.compile(r"\b((?:19|20)\d\d)[-/.]\d\d?[-/.]\d|\d\d?\b.{1,12}\b((?:19|20)\d\d)\b")
_TRAITS = {"heading": 1.5, "h1": 1.0, "link": 1.0, "slug": 2.0, "title": 2.0}


@dataclass
class Relocated:
    """What the field's own elements became, by all that the two pages' outlines say."""

    chances: dict[Element, float] = field(default_factory=dict)
    css: str | None = None  # finds them
    is_compared: Callable[[Element], bool] = lambda _: False  # whether its page was looked at
    is_other: Callable[[Element], bool] = lambda _: False  # whether it was something else there

    def chance(self, elements: Sequence[Element]) -> float:
        compared = [self.chances.get(each, 0) for each in elements if self.is_compared(each)]
        return fmean(compared) if compared else 0

    def points(self, elements: Sequence[Element]) -> float:
        return max(0, RELOCATED * (self.chance(elements) - 0.3))

    def is_claimed(self, found: Sequence["Cell"]) -> bool:
        some = [cell.element for cell in found if self.is_compared(cell.element)][:3]
        return 2 * sum(map(self.is_other, some)) > len(some)


@dataclass(eq=False)
class Wanted:
    """A field of the rule, with what is remembered of it."""

    path: str
    fingerprint: Column
    many: bool
    attr: str
    read: Callable[[Element], str]
    convert: Callable[[str], object]  # None where the field's transforms fail
    relocated: Callable[[], Relocated] = Relocated

    @cached_property
    def constants(self) -> set[str]:
        return cells.constants(self.fingerprint.values)

    @cached_property
    def names(self) -> set[str]:
        return cells.name_words(self.path.rpartition(".")[2])

    @cached_property
    def hints(self) -> set[str]:
        return self.names | set(self.fingerprint.hints)

    @cached_property
    def vocabulary(self) -> set[str]:
        return {word for value in self.fingerprint.values for word in cells.words(value)}

    @cached_property
    def longest(self) -> int:
        """Of the text of an element worth reading. Remembered values are cut, so a long one sets no bound."""
        size = max(map(len, self.fingerprint.values))
        return 500 + 10 * size if size < cells.MAX_LENGTH else 100_000

    @property
    def numeric(self) -> bool:
        return all("9" in shape for shape in self.fingerprint.shapes[:1])

    @property
    def address(self) -> bool:
        return self.attr in ("href", "src") or self.fingerprint.shapes == ["/"]


@dataclass
class Rows:
    """The items in which fields are sought, or the page alone."""

    scopes: Sequence[Node]
    keys: Sequence[str | None]  # of the remembered rows that they are
    titles: Sequence[str] = ()  # of their pages
    boilerplate: frozenset[str] = frozenset()


@dataclass
class Cell:
    row: int
    element: Element
    value: str


def weigh(wanted: Wanted, found: Sequence[Cell], rows: Rows) -> float:
    fingerprint, values = wanted.fingerprint, [cell.value[: cells.MAX_LENGTH] for cell in found]
    if not found or fmean(wanted.convert(cell.value) is not None for cell in found) < 0.6:
        return NEVER
    if len(fingerprint.values) > 1 and all(
        value in rows.boilerplate and value not in fingerprint.values for value in values
    ):
        return NEVER
    form = _address(wanted, values) if wanted.address else _form(wanted, values)
    points = (
        form + _spread(wanted, found, rows) + _recalled(wanted, found, rows) + _setting(wanted, found, rows)
    )
    if points < NEVER / 2 or not fingerprint.marks:
        return points
    relocated, elements = wanted.relocated(), [cell.element for cell in found]
    # One value, from one page, says little of what a field's values are like.
    is_slight = len(fingerprint.marks) == 1 and not isinstance(rows.scopes[0], Element)
    # A rating is unlike a count wherever it stands, and a part of a list stands where the whole did.
    is_unlike = not is_slight and (wanted.many or (wanted.numeric and form < -2))
    if (bonus := relocated.points(elements)) and not is_unlike:
        return bonus + (max(points / 2, 0.6) if is_slight else points)
    return (
        points
        if points < 0
        else points - (12 if is_slight else 4) * relocated.is_claimed(found) - 4 * is_slight
    )


def confidence(points: float) -> float:
    """Orders answers from 0.5, for barely enough, towards 1. It is not a probability."""
    return round(1 - math.pow(0.5, 1 + max(0, points - ENOUGH) / 2), 3)


def stable_label(found: Sequence[Cell], rows: Rows) -> str:
    firsts = list({cell.row: cell for cell in reversed(found)}.values())[-8:]
    labels = Counter(cells.label(cell.element, rows.scopes[cell.row], len(firsts) < 3) for cell in firsts)
    label, count = labels.most_common(1)[0]
    return label if count >= 0.8 * len(firsts) else ""


def trait_shares(found: Sequence[Cell], rows: Rows) -> dict[str, float]:
    some = found[:8]
    counts = Counter(
        t
        for c in some
        for t in cells.traits(c.element, c.value, rows.scopes[c.row], "".join(rows.titles[c.row : c.row + 1]))
    )
    return {trait: counts[trait] / len(some) for trait in sorted(counts)}


def _address(wanted: Wanted, values: list[str]) -> float:
    folders = {cells.address_shape(value) for value in wanted.fingerprint.values}
    if fmean(cells.address_shape(value) in folders for value in values) >= 0.7:
        return 3.5
    # Pictures often move to another host or folder, and an item seldom has two of its own.
    return 2.5 if wanted.attr == "src" and len(set(values)) == len(values) > 2 else -0.5


def _form(wanted: Wanted, values: list[str]) -> float:
    fingerprint = wanted.fingerprint
    fitting = fmean(cells.shape(value) in fingerprint.shapes for value in values)
    points = (1.0 if wanted.numeric else 0.0) if fitting >= 0.85 else -1.5 if fitting >= 0.6 else -2.5
    if wanted.constants and (len(fingerprint.values) > 1 or wanted.numeric):
        having = fmean(
            len(wanted.constants & cells.tokens(value)) / len(wanted.constants) for value in values
        )
        # "4 reviews" is not "4 in stock", while a price may come to be in another currency's sign.
        has_others = wanted.numeric and not having and any(map(cells.words, values)) and wanted.vocabulary
        points += 2 if having >= 0.6 else -6 if has_others else -1.5
    if len(set(values)) > 2 and cells.constants(values) - wanted.vocabulary - wanted.constants:
        points -= 1.5
    if wanted.numeric:
        # A date or a code is told by its form alone. A bare count is not.
        telling = fitting >= 0.85 and not wanted.constants and fingerprint.shapes[0] != "9"
        return points + 1.5 * telling + _size(fingerprint, values)
    ratio = median(map(len, values)) / median(map(len, fingerprint.values))
    points += 1 if 0.6 < ratio < 1.6 else 0 if 0.35 < ratio < 3 else -3
    if min(median(map(len, values)), median(map(len, fingerprint.values))) > 60:
        points += 2
    if fingerprint.variety < 0.6 and fingerprint.count >= 5:
        familiar = fmean(value.casefold() in map(str.casefold, fingerprint.values) for value in values)
        return points + (4 if familiar >= 0.5 else 1 if familiar else -1.5)
    used = [word for value in values for word in cells.words(value)]
    return points + (2 * fmean(word in wanted.vocabulary for word in used) if used else 0)


def _size(fingerprint: Column, values: list[str]) -> float:
    if (years := _years(fingerprint.values)) and (now := _years(values)):
        # Dates from many years, such as of publication, are not those of one, such as of the last update.
        is_narrower = max(years) - min(years) > 3 and min(now) >= max(years) and len(set(now)) == 1
        return -7 if is_narrower else 0.5
    old, new = _numbers(fingerprint.values), _numbers(values)
    if not old or not new:
        return 0
    if len(old) >= 4 and "." in fingerprint.shapes[0] and median(new) < min(median(old) / 6, min(old)):
        return -7  # a fee, where a price was
    slack = 1.5 if len(old) >= 8 else 5
    if fmean(min(old) / slack <= number <= max(old) * slack for number in new) < 0.6:
        return -2
    if min(len(old), len(new)) >= 5 and not median(old) / 3 <= median(new) <= median(old) * 3:
        return -1.5
    return 0.5


def _years(values: Sequence[str]) -> list[int]:
    """Empty unless all are dates."""
    found = [_DATE.search(value) for value in values]
    return [int(each[1] or each[2]) for each in found if each] if all(found) else []


def _numbers(values: Sequence[str]) -> list[float]:
    return [number for value in values if (number := cells.magnitude(value)) is not None]


def _spread(wanted: Wanted, found: Sequence[Cell], rows: Rows) -> float:
    """How full the column is, and how much its values differ."""
    fingerprint, points = wanted.fingerprint, 0.0
    filled, variety = len({cell.row for cell in found}), len({cell.value for cell in found}) / len(found)
    fill = filled / len(rows.scopes)
    if fill < fingerprint.fill - 0.1:
        points -= (
            1 + 4 * (fingerprint.fill - fill)
            if fingerprint.fill > 0.95
            else 3 * max(0, fingerprint.fill - fill - 0.3)
        )
    elif fill == 1 and fingerprint.fill**filled < 0.02:
        points -= 2
    if len(found) >= 4 and len({cell.value for cell in found}) == 1 and len(fingerprint.values) > 2:
        points -= 4
    elif len(found) >= 5 and fingerprint.variety > 0.9 and variety < 0.7:
        points -= 2
    elif len(found) >= 8 and min(fingerprint.variety, variety) > 0.95 and fingerprint.shapes[0] == "a":
        points += 1
    if wanted.many and len(found) > filled and fingerprint.count > 1:
        points += 0.5
    return points


def _recalled(wanted: Wanted, found: Sequence[Cell], rows: Rows) -> float:
    """What the same rows held before, and what their neighbours held."""
    fingerprint = wanted.fingerprint
    firsts = {cell.row: cell.value[: cells.MAX_LENGTH] for cell in reversed(found)}
    pairs = [
        (fingerprint.known[key], value)
        for row, value in firsts.items()
        if (key := rows.keys[row]) in fingerprint.known and key
    ]
    points = 0.0
    if pairs and wanted.numeric:
        if _years([old for old, _ in pairs]):
            is_same = fmean(old == new for old, new in pairs) >= 0.6
            return 6 if is_same else -3 * fmean(_years([old]) != _years([new]) for old, new in pairs)
        sizes = [(cells.magnitude(old) or 0, cells.magnitude(new) or 0) for old, new in pairs]
        if fmean(old == new for old, new in sizes) >= 0.6:
            return 6 if len(pairs) > 2 else 3
        if len(pairs) > 2 and fmean(abs(old - new) <= 0.3 * old for old, new in sizes) >= 0.75:
            points = 1.5
        elif "." in fingerprint.shapes[0] and not any(old / 2 <= new <= old * 2 for old, new in sizes):
            points = -3  # A count may jump so, and a price does not.
    elif pairs:
        if fmean(old.casefold() == new.casefold() for old, new in pairs) >= 0.6:
            return 6
        if wanted.address:
            return 4 if all(_stem(old) == _stem(new) for old, new in pairs) else -1
        points = 1 if fmean(fuzz.ratio(old, new) for old, new in pairs) > 80 else -4
    own = fmean(value in fingerprint.values for value in firsts.values())
    if any(fmean(value in rival for value in firsts.values()) > own + 0.4 for rival in fingerprint.rivals):
        points -= 4
    return points


def _stem(url: str) -> str:
    return url.partition("?")[0].rstrip("/").rpartition("/")[2].partition(".")[0]


def _setting(wanted: Wanted, found: Sequence[Cell], rows: Rows) -> float:
    """What the markup around the cells says of them."""
    fingerprint, shares = wanted.fingerprint, trait_shares(found, rows)
    points = sum(
        worth for t, worth in _TRAITS.items() if min(shares.get(t, 0), fingerprint.traits.get(t, 0)) > 0.7
    )
    if shares.get("struck") and not fingerprint.traits.get("struck"):
        return NEVER
    if fingerprint.traits.get("struck", 0) > 0.7:
        points += 3 if shares.get("struck", 0) > 0.7 else -2
    if shares.get("listed") and not fingerprint.traits.get("listed") and not wanted.many:
        points -= 10
    if shares.get("compound") and not fingerprint.traits.get("compound") and wanted.attr == "text":
        points -= 2.5
    if shares.get("heading", 0) > 0.7 and not fingerprint.traits.get("heading") and not wanted.numeric:
        points -= 1
    if all(wanted.hints & cells.hints(cell.element) for cell in found[:8]):
        points += 2.5
    if found[0].element.tag in fingerprint.tags and found[0].element.tag not in (
        "div",
        "span",
        "p",
        "td",
        "dd",
        "li",
    ):
        points += 0.5
    if label := stable_label(found, rows):
        named = cells.name_words(label)
        if label == fingerprint.label or (named and named <= wanted.hints):
            points += 4
        elif named & (wanted.names | cells.name_words(fingerprint.label)):
            points += 1
        elif not wanted.address:
            points -= 2.5 if fingerprint.label else 1.5
    return points
