"""Whether a page was redesigned, or only says something else, judged against a remembered one.

Content comes and goes: an item sells out, a sale ends. A redesign shows in what stays and is built anew.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from flowstone.extract.healing.places import Place, Places, is_same, places_of
from flowstone.extract.relocation.outline import Row
from flowstone.extract.relocation.pairing import CONTROLS

MOVED = 0.2  # of the places whose text is on both pages
KEPT = 0.2  # of the places of the old page's content
NEAR = 6  # texts round a field

_EDGES = frozenset({"head", "header", "footer", "nav", "aside"})
_DIGIT = re.compile(r"\d")
_WORDS = re.compile(r"[^\W\d_]{2}")


class Layout:
    """Where a page has its texts."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows, self.places = rows, places_of(rows)
        self.known = Places(self.places)
        self.texts = [at for at, row in enumerate(rows) if row.own_text]

    @cached_property
    def content(self) -> set[Place]:
        places = {self.places[at] for at in self.texts}
        return {place for place in places if _EDGES.isdisjoint(tag for tag, _ in place)} or places

    @cached_property
    def anchors(self) -> dict[str, int]:
        """The texts that stand once. A number may be anything's."""
        counts = Counter(self.rows[at].text for at in self.texts)
        once = (at for at in self.texts if counts[self.rows[at].text] == 1)
        return {self.rows[at].text: at for at in once if _WORDS.search(self.rows[at].text)}

    def is_in_feed(self, target: int) -> bool:
        """Whether it is one of a run of stories or products, where a position means whatever stands there."""
        kin = [at for at, place in enumerate(self.places) if place == self.places[target]]
        row, unit = self.rows[target], target
        if len(kin) < 3 or row.tag in CONTROLS or (row.id and not _DIGIT.search(row.id)):
            return False
        others = {self.rows[at].parent for at in kin if at != target}
        holders = set().union(*(self._above(at) for at in others), others)
        while (parent := self.rows[unit].parent) >= 0 and parent not in holders:
            unit = parent
        # An entry of a menu or a form is a few words and nothing else.
        return (
            len(row.text.split()) > 5
            or row.length > 40
            or self.rows[unit].length > row.length
            or row.text.isdigit()
        )

    def _above(self, at: int) -> Iterator[int]:
        while (at := self.rows[at].parent) >= 0:
            yield at


class Drift:
    def __init__(self, old: Layout, new: Layout) -> None:
        self.old, self.new = old, new
        # By the row of a text that both pages have, once for each place: whether it was built anew.
        self._moved: dict[int, bool] = {}
        seen: set[Place] = set()
        for text, at in old.anchors.items():
            if text in new.anchors and (was := old.places[at]) not in seen:
                seen.add(was)
                self._moved[at] = was not in new.known and new.places[new.anchors[text]] not in old.known
        self.moved = sum(self._moved.values())
        self.kept = sum(place in new.known for place in old.content) / max(1, len(old.content))

    @property
    def has_moved(self) -> bool:
        return self.moved >= max(2, MOVED * len(self._moved))

    @property
    def evidence(self) -> str:
        moved = f"{self.moved} of the {len(self._moved)} kinds of text that stayed have new markup"
        return f"{moved}, and {self.kept:.0%} of the content's old markup is left"

    def is_redesign(self, target: int) -> bool:
        """Of the whole page, or round the element of the old one. It may also be a page of another kind."""
        near = sorted(self._moved, key=lambda at: abs(at - target))[:NEAR]
        return (
            self.has_moved or self.kept < KEPT or sum(self._moved[at] for at in near) >= max(2, len(near) / 2)
        )

    def is_swap(self, targets: set[int], target: int, candidate: Place) -> bool:
        """Whether each text round the target has only new markup: none was added, and no wording lost."""
        old, new = self.old, self.new
        was = old.places[target]
        box = next((was[:size] for size in range(len(was) - 1, 0, -1) if was[:size] in new.known), ())

        def strangers(ours: Layout, theirs: Layout) -> dict[Place, int]:
            inside = (at for at in ours.texts if is_same(ours.places[at][: len(box)], box))
            return {ours.places[at]: at for at in inside if ours.places[at] not in theirs.known}

        gone, come = strangers(old, new), strangers(new, old)
        said = {new.rows[at].text for at in new.texts}
        wording = (old.rows[at].text for at in gone.values() if at not in targets)
        lost = [text for text in wording if text not in said and re.fullmatch(r"\D{2,24}", text)]

        def forms(layout: Layout, rows: Iterable[int]) -> list[bool]:
            return sorted(bool(_DIGIT.search(layout.rows[at].text)) for at in rows)

        is_within = (
            is_same(candidate[: len(box)], box)
            and len(candidate) <= len(was) + 1
            and len(box) >= len(was) - 2
        )
        return is_within and forms(old, gone.values()) == forms(new, come.values()) and not lost
