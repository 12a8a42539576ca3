"""Lays a table's spanning cells out on a plain grid, with work in proportion to its cells."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from turbohtml import Element

MAX_COLSPAN = 1000  # as in HTML
PADDING_PER_CELL = 4
PADDING_PER_PAGE = 20_000  # on top of that, shared by a page's tables


class _Box(NamedTuple):
    start: int
    end: int
    last_row: int


class Grid:
    """One for each page."""

    def __init__(self) -> None:
        self._spare = PADDING_PER_PAGE

    def unspan(self, rows: Sequence[Sequence[Element]]) -> bool:
        """Empty cells take the place of spans, so that every value stays under its own heading.

        False, with nothing changed, for a table that would be nearly all padding.
        """
        self._spare += PADDING_PER_CELL * sum(map(len, rows))
        if (placed := self._place(rows)) is None:
            return False
        # A column in which no cell starts has no width, as with colspan=100 for "all".
        starts = sorted({box.start for boxes in placed for box in boxes})
        columns = {start: number for number, start in enumerate(starts)}
        widths = [bisect.bisect_left(starts, boxes[-1].end) if boxes else 0 for boxes in placed]
        widths[0] = len(starts)  # A pipe table is as wide as its first row.
        padding = sum(widths) - sum(map(len, rows))
        if padding > self._spare:
            return False
        self._spare -= padding
        for row, boxes, width in zip(rows, placed, widths, strict=True):
            filled = 0
            for cell, box in zip(row, boxes, strict=True):
                for _ in range(columns[box.start] - filled):
                    cell.insert_before(Element("td"))
                filled = columns[box.start] + 1
                cell.attrs.pop("colspan", None)
                cell.attrs.pop("rowspan", None)
            if row and width > filled:
                row[-1].insert_after(*(Element("td") for _ in range(width - filled)))
        return True

    def _place(self, rows: Sequence[Sequence[Element]]) -> list[list[_Box]] | None:
        placed: list[list[_Box]] = []
        hanging: list[_Box] = []  # from the rows above
        group, steps = None, 0
        for number, row in enumerate(rows):
            boxes: list[_Box] = []
            placed.append(boxes)
            if not row:
                continue
            # No span reaches out of its <thead> or <tbody>.
            previous, group = group, row[0].parent and row[0].parent.parent
            hanging = sorted(box for box in hanging if box.last_row >= number) if group == previous else []
            if (steps := steps + len(hanging)) > self._spare:
                return None
            column = passed = 0
            for cell in row:
                while passed < len(hanging) and hanging[passed].start <= column:
                    column = max(column, hanging[passed].end)
                    passed += 1
                width = min(_span(cell, "colspan") or 1, MAX_COLSPAN)
                height = _span(cell, "rowspan") or len(rows)  # 0 means all the rest
                boxes.append(_Box(column, column + width, number + height - 1))
                column += width
            hanging += boxes
        return placed


def _span(cell: Element, name: str) -> int:
    value = (cell.attr(name) or "").strip()[:5]
    return int(value) if value.isdecimal() else 1
