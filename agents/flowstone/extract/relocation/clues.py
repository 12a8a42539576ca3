"""What can identify an element, and an index of it over one page."""

import heapq
import math
import re
from collections import defaultdict
from functools import cached_property
from itertools import islice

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


def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text))


class Page:
    """`keys` are clues that agree or do not; `bags` are sets of words that overlap more or less.

    Elements of one `kind` come from the same line of a template, as the prices of a listing do.
    """

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.kinds: list[int] = []
        self.keys: list[tuple[str, ...]] = []
        self.bags: list[tuple[frozenset[str], ...]] = []
        self.children: dict[int, list[int]] = defaultdict(list)
        self.holders: dict[Clue, list[int]] = defaultdict(list)
        self._kind_counts: dict[Clue, int] = {}
        for index, row in enumerate(rows):
            self.children[row.parent].append(index)
        kinds: dict[tuple[int, str, str], int] = {}
        places: list[str] = []
        lineage: list[tuple[frozenset[str], ...]] = []
        shapes: dict[str, str] = {}

        def shape(text: str) -> str:
            if text not in shapes:
                shapes[text] = _LETTERS.sub("a", _NUMBER.sub("0", text))[:12]
            return shapes[text]

        for index, row in enumerate(rows):
            top = row.parent < 0
            parent = row if top else rows[row.parent]
            kind = (-1 if top else self.kinds[row.parent], row.tag, self._usual_class(row))
            self.kinds.append(kinds.setdefault(kind, len(kinds)))
            places.append(f"{'' if top else places[row.parent][-200:]}/{row.tag}{row.nth}")
            names = _words(_CAMEL.sub(" ", f"{row.id} {row.classes}").lower())
            above = () if top else lineage[row.parent]
            lineage.append((names, *above[:4]) if names else above)
            before, after = "".join(row.before[:1]), "".join(row.after[:1])
            keys = (
                row.text,
                _NUMBER.sub("0", row.text),
                shape(row.text),
                row.id,
                row.link,
                min(
                    (pair for pair in row.attributes if pair.startswith(_NAMING) and pair[-1] != "="),
                    default="",
                ),
                row.classes or row.tag,
                _NUMBER.sub("0", before) or "^",
                _NUMBER.sub("0", after) or "$",
                f"{before}|{after}",
                places[index],
                f"{parent.id or parent.link or parent.classes or parent.tag}>{row.tag}",
                f"{shape(before)}|{shape(row.text)}|{shape(after)}",
            )
            inside = [rows[child] for child in self.children.get(index, ())[:12]]
            bags = (
                _words(row.text),
                _words(row.link.lower()),
                frozenset(row.attributes),
                names,
                frozenset[str]().union(*above),
                frozenset(row.before + row.after),
                frozenset(
                    clue
                    for child in inside
                    for clue in (child.tag, child.id, child.classes, child.link)
                    if clue
                ),
            )
            self.keys.append(keys)
            self.bags.append(bags)
            for clue in self.clues(index):
                self.holders[clue].append(index)

    def _usual_class(self, row: Row) -> str:
        """The class that an element shares most widely, so that `odd` and `post-17` do not split a list."""
        counts = self._class_counts
        return (
            max(row.classes.split(), key=lambda name: counts[row.tag, name], default="")
            if row.classes
            else ""
        )

    @cached_property
    def _class_counts(self) -> dict[tuple[str, str], int]:
        counts: dict[tuple[str, str], int] = defaultdict(int)
        for row in self.rows:
            for name in row.classes.split():
                counts[row.tag, name] += 1
        return counts

    def clues(self, index: int) -> list[Clue]:
        found = [(channel, key) for channel, key in enumerate(self.keys[index]) if key]
        found += [(channel, word) for channel, bag in enumerate(self.bags[index], len(KEYS)) for word in bag]
        return found

    def count(self, clue: Clue, by_kind: bool) -> int:
        """How many elements, or kinds of element, hold a clue."""
        if not by_kind:
            return len(self.holders.get(clue, ()))
        if clue not in self._kind_counts:
            self._kind_counts[clue] = len({self.kinds[index] for index in self.holders.get(clue, ())})
        return self._kind_counts[clue]

    def shortlist(self, clues: list[Clue], size: int, by_kind: bool) -> list[int]:
        """The elements that share the most and the rarest clues; by kind, two of a kind at most."""
        votes: dict[int, int] = defaultdict(int)
        for clue in clues:
            count = self.count(clue, by_kind)
            if 0 < count <= _COMMON:
                # Whole numbers, so that the order of a set cannot change a sum.
                weight = int((3000 if clue[0] < len(KEYS) else 1000) / math.sqrt(count))
                for index in islice(self.holders[clue], 3 * _COMMON):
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
