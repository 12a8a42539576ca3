"""Walks a page's elements, passing over the text and comments between them."""

from collections.abc import Iterator
from itertools import islice

from turbohtml import Element, Node

from flowstone.content.text import INVISIBLE

UNSEEN = INVISIBLE | {"noscript", "svg"}  # A value is never sought in a fallback or a drawing.


def parent_of(node: Node) -> Element | None:
    parent = node.parent
    return parent if isinstance(parent, Element) else None


def children_of(node: Node) -> list[Element]:
    return [child for child in node.children if isinstance(child, Element)]


def lineage(element: Element, size: int | None = None) -> list[Element]:
    """The element and its ancestors, innermost first: `size` of them at most."""
    ancestors = islice(element.ancestors, None if size is None else size - 1)
    return [element, *(node for node in ancestors if isinstance(node, Element))]


def within(scope: Node) -> Iterator[Element]:
    """The elements below `scope` that a reader may see, in document order."""
    pending = children_of(scope)[::-1]
    while pending:
        element = pending.pop()
        if element.tag not in UNSEEN:
            yield element
            pending += children_of(element)[::-1]
