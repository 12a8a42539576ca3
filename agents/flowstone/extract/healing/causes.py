"""Why a field may be repaired on a page that was not redesigned. Mostly it is just missing."""

from collections.abc import Sequence

from turbohtml import Element, Node

from flowstone.content.parse import children_of, lineage, parent_of
from flowstone.extract.healing import cells
from flowstone.extract.healing.doubts import CONSTANT
from flowstone.extract.healing.evidence import Cell, Rows, Wanted, stable_label
from flowstone.extract.healing.sample import Sample
from flowstone.extract.writing import meaningful

# What has such a name goes away by itself, though every page had it.
_PASSING = cells.FORMER | {
    "list",
    "regular",
    "original",
    "sale",
    "discount",
    "offer",
    "deal",
    "badge",
    "promo",
}


def local(
    wanted: Wanted, found: Sequence[Cell], rows: Rows, sample: Sample, is_in_place: bool, working: set[str]
) -> str | None:
    """`is_in_place` if the cells have the markup that the field had."""
    fingerprint = wanted.fingerprint
    if fingerprint.label and stable_label(found, rows) == fingerprint.label:
        return f'it has moved, with its label "{fingerprint.label}"'
    if not fingerprint.marks or (not is_in_place and sample.was_there(found[0].element)):
        return None
    before = {cell.row: old for cell in found if (old := fingerprint.known.get(rows.keys[cell.row] or ""))}
    same = sum(before.get(cell.row) == cell.value[: cells.MAX_LENGTH] for cell in found)
    is_same = same >= 0.6 * len(before) > 0 or (
        fingerprint.count == 1 and found[0].value in fingerprint.values
    )
    if is_same and (is_in_place or not wanted.numeric):
        return "the same value has moved"
    if (
        is_in_place
        or (wanted.many and not wanted.relocated().chances)
        or not sample.is_swap(fingerprint, found[0].element)
    ):
        return None
    if is_same:
        return "the same value has new markup"
    is_elsewhere = any(old in cells.squeeze(rows.scopes[row].text) for row, old in before.items())
    if is_elsewhere or wanted.path in working or fingerprint.fill < CONSTANT or wanted.hints & _PASSING:
        return None
    return (
        "only its markup has changed"
        if _is_in_known_box(found[0], sample) and _is_renamed(wanted, found[0], rows.scopes[0])
        else None
    )


def _is_in_known_box(cell: Cell, sample: Sample) -> bool:
    box = parent_of(cell.element)
    return (
        box is None or sample.was_there(box) or len(children_of(box)) == 1 == len(list(box.stripped_strings))
    )


def _is_renamed(wanted: Wanted, cell: Cell, scope: Node) -> bool:
    """A new name that says something else, such as `member` or `note`, is that of something else."""
    names = cells.name_words(" ".join(meaningful(cell.element)))
    if not isinstance(scope, Element) and any(
        each.tag in ("li", "aside") for each in lineage(cell.element, 3)[1:]
    ):
        return False  # in a strip of other things
    if wanted.numeric:
        beside = (each for each in children_of(cell.element.parent or cell.element) if each != cell.element)
        return not any(cells.shape(cells.squeeze(each.text)) in wanted.fingerprint.shapes for each in beside)
    is_heading = cell.element.tag in cells.HEADINGS and cell.element.tag in wanted.fingerprint.tags
    return (
        is_heading
        or bool(names & wanted.hints)
        or (not names and cell.element.tag in wanted.fingerprint.tags)
    )
