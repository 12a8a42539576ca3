"""Weighs the evidence that a column of the page is a remembered field. The unit is a point."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median

from rapidfuzz import fuzz
from turbohtml import Element, Node

from flowstone.extract.healing import cells
from flowstone.extract.healing.fingerprints import Column

ENOUGH = 3.0
NEVER = -99.0
_TRAITS = {"heading": 1.5, "h1": 1.0, "link": 1.0, "slug": 2.0, "title": 2.0}


@dataclass(eq=False)
class Wanted:
    """A field of the rule, with what is remembered of it."""

    path: str
    fingerprint: Column
    many: bool
    attr: str
    read: Callable[[Element], str]
    convert: Callable[[str], object]  # None where the field's transforms fail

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
    title: str = ""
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
    return (
        form + _spread(wanted, found, rows) + _recalled(wanted, found, rows) + _setting(wanted, found, rows)
    )


def confidence(points: float) -> float:
    """Orders answers from 0.5, for barely enough, towards 1. It is not a probability."""
    return round(1 - math.pow(0.5, 1 + max(0, points - ENOUGH) / 2), 3)


def suspect(wanted: Wanted, found: Sequence[Cell], rows: Rows) -> bool:
    """A quick look at a selector that matches: could it be hitting something else?"""
    fingerprint, some = wanted.fingerprint, found[:4]
    if not some:
        return False
    if not fingerprint.traits.get("struck") and any(cells.struck(cell.element) for cell in some):
        return True
    if set(fingerprint.hints) & cells.hints(some[0].element):
        return False
    if not any(cells.shape(cell.value) in fingerprint.shapes for cell in some):
        return True
    if fingerprint.label:
        return cells.label(some[0].element, rows.scopes[some[0].row]) != fingerprint.label
    return any(
        all(c.value in rival and c.value not in fingerprint.values for c in some)
        for rival in fingerprint.rivals
    )


def stable_label(found: Sequence[Cell], rows: Rows) -> str:
    firsts = list({cell.row: cell for cell in reversed(found)}.values())[-8:]
    labels = Counter(cells.label(cell.element, rows.scopes[cell.row], len(firsts) < 3) for cell in firsts)
    label, count = labels.most_common(1)[0]
    return label if count >= 0.8 * len(firsts) else ""


def trait_shares(found: Sequence[Cell], rows: Rows) -> dict[str, float]:
    some = found[:8]
    counts = Counter(
        t for c in some for t in cells.traits(c.element, c.value, rows.scopes[c.row], rows.title)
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
        points += 2 if having >= 0.6 else -1.5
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
    old, new = _numbers(fingerprint.values), _numbers(values)
    if not old or not new:
        return 0
    slack = 1.5 if len(old) >= 8 else 5
    if fmean(min(old) / slack <= number <= max(old) * slack for number in new) < 0.6:
        return -2
    if min(len(old), len(new)) >= 5 and not median(old) / 3 <= median(new) <= median(old) * 3:
        return -1.5
    return 0.5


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
        sizes = [(cells.magnitude(old) or 0, cells.magnitude(new) or 0) for old, new in pairs]
        if fmean(old == new for old, new in sizes) >= 0.6:
            return 6 if len(pairs) > 2 else 3
        if len(pairs) > 2 and fmean(abs(old - new) <= 0.3 * old for old, new in sizes) >= 0.75:
            points = 1.5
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
        points -= 6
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
