"""Reduces a page to one short row an element, and packs rows into a string that can be stored."""

import base64
import json
import zlib
from collections import Counter
from typing import NamedTuple

from turbohtml import Document, Element, Node, Text

from flowstone.content.text import CODE

_SEPARATE = frozenset({"id", "class", "href", "src", "style"})
_CLIP = 100
_CONTEXT = 3


class Row(NamedTuple):
    parent: int  # -1 for the root
    tag: str
    nth: int  # among siblings of its tag
    id: str
    classes: str
    link: str
    attributes: list[str]
    text: str
    length: int
    own_text: bool
    before: list[str]  # the nearest runs of text, nearest first
    after: list[str]


def outline(document: Document) -> tuple[list[Element], list[Row]]:
    """Every element and its row, in document order."""
    elements: list[Element] = []
    parents: list[int] = []
    spans: list[list[int]] = []
    runs: list[str] = []
    offsets = [0]
    with_text: set[int] = set()
    stack: list[tuple[Node | None, int]] = [(node, -1) for node in reversed(document.children)]
    while stack:
        node, parent = stack.pop()
        if node is None:
            spans[parent][1] = len(runs)
        elif isinstance(node, Element):
            index = len(elements)
            elements.append(node)
            parents.append(parent)
            spans.append([len(runs), 0])
            stack.append((None, index))
            if node.tag not in CODE:
                stack.extend((child, index) for child in reversed(node.children))
        elif isinstance(node, Text) and (run := " ".join(node.data.split())):
            runs.append(run[:_CLIP].lower())
            offsets.append(offsets[-1] + len(run))
            with_text.add(parent)

    rows = []
    seen: Counter[tuple[int, str]] = Counter()
    for index, (element, parent, (start, end)) in enumerate(zip(elements, parents, spans, strict=True)):
        seen[parent, element.tag] += 1
        others = [name for name in element.attrs if name not in _SEPARATE][:8]
        rows.append(
            Row(
                parent,
                element.tag[:_CLIP],
                seen[parent, element.tag],
                (element.attr("id") or "")[:_CLIP],
                " ".join((element.attr("class") or "")[: 2 * _CLIP].split()),
                (element.attr("href") or element.attr("src") or "").split("://", 1)[-1].rstrip("/")[-_CLIP:],
                [f"{name}={element.attr(name) or ''}"[:_CLIP] for name in others],
                " ".join(runs[start : min(end, start + 20)])[:_CLIP],
                offsets[end] - offsets[start],
                index in with_text,
                [run[:40] for run in reversed(runs[max(0, start - _CONTEXT) : start])],
                [run[:40] for run in runs[end : end + _CONTEXT]],
            )
        )
    return elements, rows


def excerpt(rows: list[Row], targets: list[int], limit: int) -> tuple[list[Row], list[int]]:
    """The `limit` rows around the first target and their ancestors, with the targets renumbered."""
    start = max(0, min(targets[0] - limit // 2, len(rows) - limit))
    kept = list(range(start, min(len(rows), start + limit)))
    # In document order, any ancestor that precedes the window is an ancestor of its first row.
    above: list[int] = []
    parent = rows[start].parent
    while parent >= 0 and len(above) < limit:
        above.append(parent)
        parent = rows[parent].parent
    number = {old: new for new, old in enumerate([*reversed(above), *kept])}
    return (
        [rows[old]._replace(parent=number.get(rows[old].parent, -1)) for old in number],
        [number[target] for target in targets if target in number],
    )


def pack(rows: list[Row]) -> str:
    return base64.b64encode(zlib.compress(json.dumps(rows, separators=(",", ":")).encode())).decode()


def unpack(packed: str) -> list[Row]:
    return [Row(*row) for row in json.loads(zlib.decompress(base64.b64decode(packed)))]
