"""What can identify an element, and an index of it over one page."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

from flowstone.extract.relocation.outline import Row

# Scripts written without spaces count a character as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|\d+|[^\W\d_\u3040-\u9fff]+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_LETTERS = re.compile(r"[^\W\d_]+(?:[ '’-][^\W\d_]+)*")
_NAMING = (
    "name=",
    "itemprop=",
    "property=",
    "for=",
    "aria-label=",
    "title=",
    "alt=",
    "placeholder=",
    "data-test",
)
_COMMON = 120  # a clue with more holders than this is not worth following

KEYS = (
    "text",
    "masked",
    "shape",
    "id",
    "link",
    "name",
    "class",
    "before",
    "after",
    "slot",
    "place",
    "holder",
    "frame",
)
BAGS = ("text", "link", "attributes", "names", "ancestors", "context", "inside")
Clue = tuple[int, str]
Bag = frozenset[str]
_EMPTY: Bag = frozenset()


def _words(text: str) -> Bag:
    return frozenset(_WORD.findall(text))


def _names(text: str) -> Bag:
    return _words(_CAMEL.sub(" ", text).lower())


def _mask(text: str) -> str:
    return _NUMBER.sub("0", text)


def _shape(text: str) -> str:
    return _LETTERS.sub("a", _mask(text))[:12]


def _kinds(rows: list[Row]) -> list[int]:
    counts = Counter((row.tag, name) for row in rows for name in row.classes.split())

    @cache
    def usual(tag: str, classes: str) -> str:
        # The class shared most widely, so that `odd` and `post-17` do not split a list.
        return max(classes.split(), key=lambda name: counts[tag, name], default="")

    numbers: dict[tuple[int, str, str], int] = {}
    kinds: list[int] = []
    for row in rows:
        kind = (kinds[row.parent] if row.parent >= 0 else -1, row.tag, usual(row.tag, row.classes))
        kinds.append(numbers.setdefault(kind, len(numbers)))
    return kinds


def _keys(rows: list[Row]) -> list[tuple[str, ...]]:
    mask, shape = cache(_mask), cache(_shape)
    places: list[str] = []
    keys: list[tuple[str, ...]] = []
    for row in rows:
        parent = rows[max(row.parent, 0)]
        places.append(f"{places[row.parent][-200:] if row.parent >= 0 else ''}/{row.tag}{row.nth}")
        before, after = row.before[0] if row.before else "", row.after[0] if row.after else ""
        naming = [pair for pair in row.attributes if pair.startswith(_NAMING) and pair[-1] != "="]
        keys.append(
            (
                row.text,
                mask(row.text),
                shape(row.text),
                row.id,
                row.link,
                min(naming) if naming else "",
                row.classes or row.tag,
                mask(before) or "^",
                mask(after) or "$",
                f"{before}|{after}",
                places[-1],
                f"{parent.id or parent.link or parent.classes or parent.tag}>{row.tag}",
                f"{shape(before)}|{shape(row.text)}|{shape(after)}",
            )
        )
    return keys


def _bags(rows: list[Row]) -> list[tuple[Bag, ...]]:
    words, names_in = cache(_words), cache(_names)
    merged = cache(lambda bags: frozenset().union(*bags))
    inside: dict[int, list[str]] = defaultdict(list)
    for row in rows:
        inside[row.parent] += (row.tag, row.id, row.classes, row.link)
    lineage: list[tuple[Bag, ...]] = []
    bags: list[tuple[Bag, ...]] = []
    for index, row in enumerate(rows):
        names = names_in(f"{row.id} {row.classes}")
        above = lineage[row.parent] if row.parent >= 0 else ()
        lineage.append((names, *above[:4]) if names else above)
        bags.append(
            (
                words(row.text),
                words(row.link.lower()),
                frozenset(row.attributes) if row.attributes else _EMPTY,
                names,
                merged(above),
                frozenset(row.before + row.after),
                frozenset(filter(None, inside[index][:48])) if index in inside else _EMPTY,
            )
        )
    return bags


def _index(clues: Iterable[Iterable[str]]) -> dict[str, tuple[int, ...]]:
    holders: dict[str, list[int]] = defaultdict(list)
    for index, words in enumerate(clues):
        for word in words:
            holders[word].append(index)
    # The garbage collector stops visiting tuples of numbers, and a page has thousands of these.
    return dict(zip(holders, map(tuple, holders.values()), strict=True))


class Page:
    """`keys` are clues that agree or do not; `bags` are sets of words that overlap more or less.

    Channels number the KEYS and then the BAGS. Elements of one kind come from the same line of a
    template, as the prices of a listing do.
    """

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.kinds, self.keys, self.bags = _kinds(rows), _keys(rows), _bags(rows)
        self.kin: dict[int, list[int]] = defaultdict(list)
        for index, kind in enumerate(self.kinds):
            self.kin[kind].append(index)
        self._holders = [_index(zip(keys[c] for keys in self.keys)) for c in range(len(KEYS))]
        self._holders += [_index(bags[c] for bags in self.bags) for c in range(len(BAGS))]
        self._kind_counts: dict[Clue, int] = {}

    def clues(self, index: int) -> list[Clue]:
        found = [(channel, key) for channel, key in enumerate(self.keys[index]) if key]
        return found + [(c, word) for c, bag in enumerate(self.bags[index], len(KEYS)) for word in bag]

    def count(self, clue: Clue, by_kind: bool) -> int:
        """How many elements, or kinds of element, hold a clue."""
        holders = self._holders[clue[0]].get(clue[1], ())
        if not by_kind:
            return len(holders)
        if clue not in self._kind_counts:
            self._kind_counts[clue] = len({self.kinds[index] for index in holders})
        return self._kind_counts[clue]

    def shortlist(self, clues: list[Clue], size: int, by_kind: bool) -> list[int]:
        """The elements that share the most and the rarest clues; by kind, two of a kind at most."""
        votes: dict[int, int] = defaultdict(int)
        for clue in clues:
            count = self.count(clue, by_kind)
            if 0 < count <= _COMMON:
                # Whole numbers, so that the order of a set cannot change a sum.
                weight = int((3000 if clue[0] < len(KEYS) else 1000) / math.sqrt(count))
                for index in self._holders[clue[0]][clue[1]][: 3 * _COMMON]:
                    votes[index] += weight
        if not by_kind:
            return heapq.nlargest(size, sorted(votes), key=votes.__getitem__)
        taken: dict[int, int] = defaultdict(int)
        best = []
        for index in sorted(sorted(votes), key=votes.__getitem__, reverse=True):
            taken[self.kinds[index]] += 1
            if taken[self.kinds[index]] <= 2:
                best.append(index)
        return best[:size]
