"""One page, held against the pages that its rule's fingerprints were taken from."""

from functools import cached_property, lru_cache

from turbohtml import Element, Node

from flowstone.extract.healing import cells
from flowstone.extract.healing.drift import Drift, Layout
from flowstone.extract.healing.evidence import Wanted
from flowstone.extract.healing.fingerprints import Column, Fingerprints
from flowstone.extract.healing.places import Places, is_same, place_of
from flowstone.extract.relocation.fingerprints import Outlined, locate, old_page
from flowstone.extract.relocation.outline import unpack
from flowstone.extract.relocation.pairing import CONTROLS, Pairing
from flowstone.extract.source import Source

SURE = 0.97
CLAIM = 3.0  # the odds from which another element of the old page explains a new one


@lru_cache(maxsize=16)
def layout_of(packed: str) -> Layout:
    return Layout(unpack(packed))


@lru_cache(maxsize=512)
def _places(marks: tuple[tuple[str, tuple[int, ...]], ...]) -> Places:
    return Places(layout_of(packed).places[at] for packed, targets in marks for at in targets)


def places_in(fingerprints: Fingerprints, column: Column) -> Places:
    """Where the field stood."""
    return _places(tuple((fingerprints.pages[name], targets) for name, targets in column.marks.items()))


def is_under_label(column: Column, element: Element, scope: Node) -> bool:
    """Several controls of a form may share one, so theirs tells nothing."""
    return element.tag not in CONTROLS and bool(column.label) and cells.label(element, scope) == column.label


class Sample:
    def __init__(self, source: Source, fingerprints: Fingerprints) -> None:
        assert source.document is not None
        self.source, self.document, self._fingerprints = source, source.document, fingerprints
        self._drifts: dict[str, Drift] = {}
        self._pairings: dict[tuple[str, bool], Pairing] = {}

    @cached_property
    def _outlined(self) -> Outlined:
        return Outlined(self.document)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self._outlined.rows)

    def drift(self, column: Column) -> Drift:
        name = self._nearest(column)
        if name not in self._drifts:
            self._drifts[name] = Drift(layout_of(self._fingerprints.pages[name]), self.layout)
        return self._drifts[name]

    def is_redesign(self, column: Column) -> bool:
        return self.drift(column).is_redesign(self._targets(column)[0])

    def is_swap(self, column: Column, element: Element) -> bool:
        name = self._nearest(column)
        wanted = {at for each in self._fingerprints.fields.values() for at in each.marks.get(name, ())}
        return self.drift(column).is_swap(wanted, self._targets(column)[0], place_of(element))

    def has_shifted(self, wanted: Wanted, own: Element | None) -> bool:
        """For a selector that counts its way: whether what it found has moved, or given way to another."""
        column = wanted.fingerprint
        if not column.marks or len(column.values) > 1 or len(targets := self._targets(column)) > 1:
            return False
        if own is not None and wanted.read(own)[: cells.MAX_LENGTH] in column.values:
            return False
        old, found = self.drift(column).old, self.relocated(column)
        if own in found:
            return False
        # A price that is sold out has gone, and one that a stand-in replaces has not shifted.
        is_sure = (
            any(chance > SURE for chance in found.values())
            and len("".join(cells.words(column.values[0]))) > 3
        )
        if old.is_in_feed(targets[0]):
            return is_sure and not any(
                place_of(each) in places_in(self._fingerprints, column)
                for each in [*found, *filter(None, [own])]
            )
        is_elsewhere = is_sure or any(
            wanted.read(each)[: cells.MAX_LENGTH] in column.values for each in found
        )
        return is_elsewhere or (own is not None and self.is_claimed(column, own))

    def was_there(self, element: Element) -> bool:
        """Whether the old design had its place too."""
        place = place_of(element)
        return any(place in layout_of(packed).known for packed in self._fingerprints.pages.values())

    def had_label(self, column: Column, label: str) -> bool:
        old = self.drift(column).old
        return bool(label) and any(" ".join(cells.words(old.rows[at].text)) == label for at in old.texts)

    def relocated(self, column: Column) -> dict[Element, float]:
        """What the field's elements became, as `relocate` finds them."""
        found = {
            self._outlined.elements[at]: chance
            for at, chance in locate(self._pairing(column), list(self._targets(column)))
        }
        return {each: chance for each, chance in found.items() if not self._is_another(column, each)}

    def _is_another(self, column: Column, element: Element) -> bool:
        """Under its old label, or where it was seen to vary, other words are just another value."""
        target, *others = self._targets(column)
        if others or len(column.values) > 1 or is_under_label(column, element, self.document):
            return False
        return self._pairing(column).is_another(target, self._outlined.numbers[element])

    def is_claimed(self, column: Column, element: Element) -> bool:
        """Whether it is more like something else that the old page had."""
        pairing, targets, at = (
            self._pairing(column),
            self._targets(column),
            self._outlined.numbers.get(element),
        )
        if at is None or self._is_another(column, element):
            return at is not None
        old, text = self.drift(column).old, self._outlined.rows[at].text
        if text and any(
            old.rows[each].text == text and is_same(old.places[each], self.layout.places[at])
            for each in old.texts
            if each not in targets
        ):
            return not any(is_same(old.places[each], self.layout.places[at]) for each in targets[:1])
        rival = max((pairing.odds(old, at) for old in pairing.rivals(at, targets)), default=0)
        return rival > max(CLAIM, *(pairing.odds(old, at) for old in targets[:24]))

    def _pairing(self, column: Column) -> Pairing:
        key = name, is_list = self._nearest(column), len(self._targets(column)) > 1
        if key not in self._pairings:
            self._pairings[key] = Pairing(
                old_page(self._fingerprints.pages[name]), self._outlined.page, is_list
            )
        return self._pairings[key]

    def _targets(self, column: Column) -> tuple[int, ...]:
        return column.marks[self._nearest(column)]

    def _nearest(self, column: Column) -> str:
        return max(sorted(column.marks), key=self._shared.__getitem__)

    @cached_property
    def _shared(self) -> dict[str, int]:
        pages, ours = self._fingerprints.pages, self.layout.anchors.keys()
        return {name: len(ours & layout_of(packed).anchors.keys()) for name, packed in pages.items()}
