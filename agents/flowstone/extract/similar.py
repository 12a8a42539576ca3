"""Finds the elements that play the same part on a page as a given one."""

import re
from functools import cache
from itertools import islice

from turbohtml import Element

from flowstone.content.parse import children_of, lineage, parent_of

# Classes that tell one member of a list from the next, and so say nothing about its part.
_STATE = re.compile(
    r"(^|[-_])(odd|even|alt|first|last|active|current|selected|featured|highlight(ed)?|hover"
    r"|open|visible|loaded|clearfix)($|[-_\d])|^(is|has)-|\d{3}",
    re.IGNORECASE,
)
_MARGINS = "nav, aside, footer, thead, tfoot, template, body > header, [role=navigation]"
_PLACED = frozenset({"td", "th", "span", "p", "div", "b", "strong", "font"})
_SHAPE_ELEMENTS = 80


def classes_of(element: Element) -> list[str]:
    """The classes that may describe the element's part, in source order."""
    return [name for name in (element.attr("class") or "").split() if not _STATE.search(name)]


def find_similar(element: Element) -> list[Element]:
    """The other elements that play the same part, in document order."""
    return [other for other in Likeness().group(element) if other != element]


def _overlap(ours: frozenset[str], theirs: frozenset[str]) -> float:
    return 2 * len(ours & theirs) / (len(ours) + len(theirs)) if ours or theirs else 1.0


def _shape(element: Element) -> frozenset[str]:
    inner = (node for node in element.descendants if isinstance(node, Element))
    return frozenset(
        f"{node.tag}.{next(iter(classes_of(node)), '')}" for node in islice(inner, _SHAPE_ELEMENTS)
    )


def _kind(element: Element) -> frozenset[str]:
    return frozenset(classes_of(element))


class Likeness:
    """Compares the elements of one page, describing each only once."""

    def __init__(self) -> None:
        self._shape = cache(_shape)
        self._kind = cache(_kind)

    def group(self, element: Element) -> list[Element]:
        """The element and all like it: those reached from the root by steps like its own."""
        root, *steps = reversed(lineage(element))
        level = [root]
        for step in steps:
            level = self._step(level, step, last=step == element)
        found, kind, margin = set(level), self._kind(element), element.closest(_MARGINS)
        return [
            other
            for other in (root, *root.find_all(element.tag))
            if (other in found or (kind and self._is_twin(element, other)))
            and other.closest(_MARGINS) == margin
        ]

    def _is_twin(self, element: Element, other: Element) -> bool:
        """Whether it is the same component, however deep it stands."""
        shape = self._shape(element)
        return (
            self._kind(element) == self._kind(other)
            and len(shape) > 1
            and _overlap(shape, self._shape(other)) >= 0.8
        )

    def _step(self, parents: list[Element], model: Element, *, last: bool) -> list[Element]:
        rows = {
            parent: [child for child in children_of(parent) if self._alike(model, child, last)]
            for parent in parents
        }
        home = parent_of(model)
        if home is not None and len(rows) > 1 and self._is_column(model):
            cells = [child for child in children_of(home) if child.tag == model.tag]
            if len(rows[home]) > 1 and (model.tag in ("td", "th") or len(cells) <= 4):
                place = cells.index(model)
                return [
                    cell
                    for parent in parents
                    for cell in [c for c in children_of(parent) if c.tag == model.tag][place : place + 1]
                ]
        return [child for row in rows.values() for child in row]

    def _is_column(self, model: Element) -> bool:
        """Whether only its place tells it from its siblings, unlike a card in a grid."""
        return model.tag in _PLACED and not self._kind(model) and len(self._shape(model)) < 3

    def _alike(self, model: Element, other: Element, last: bool) -> bool:
        if model.tag != other.tag:
            return False
        ours, theirs = self._kind(model), self._kind(other)
        inside, within = self._shape(model), self._shape(other)
        shape = _overlap(inside, within)
        if ours & theirs:
            if ours == theirs or (last and (ours < theirs or theirs < ours)):
                return not last or shape >= 0.25 or min(len(inside), len(within)) < 2
            return shape >= 0.5 and (bool(inside) or _overlap(ours, theirs) > 0.5)
        if ours or theirs:
            return shape >= 0.7 and (len(inside) > 1 or (bool(inside) and not (ours and theirs)))
        if model.tag == "tr":
            cells = [cell.tag for cell in children_of(model)]
            return cells == [cell.tag for cell in children_of(other)]
        return shape >= 0.4 or (last and not (inside and within) and model.tag != "div")
