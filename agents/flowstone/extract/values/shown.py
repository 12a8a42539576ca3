"""The text of an element that holds a number, as a reader takes it in."""

import re
from collections.abc import Iterator

from turbohtml import Element, Node, Text

from flowstone.content.parse import lineage
from flowstone.content.text import BREAKS, is_visible, text_of
from flowstone.extract.values.locales import currency_in

_STRUCK = "del, s, strike, [style*='line-through' i], .line-through, .text-decoration-line-through"
_HIDDEN = """[hidden], [style*='display:none' i], [style*='display: none' i], [style*='visibility:hidden' i],
    [style*='visibility: hidden' i]"""
_CENTS = re.compile(r"cent|frac|decimal", re.IGNORECASE)


def is_current(element: Element, scope: Node) -> bool:
    """Neither struck out nor hidden, within `scope`."""
    cause = element.closest(f"{_STRUCK}, {_HIDDEN}")
    return cause is None or cause == scope or cause in scope.ancestors


def is_struck(element: Element) -> bool:
    """By what is round it. A selector that finds the `del` itself means it."""
    return any(each.tag in ("del", "s", "strike") for each in lineage(element, 4)[1:])


def number_text(node: Node) -> str:
    """Without what is hidden or struck out. Digits in two elements are not run together."""
    if node.select_one("*") is None:
        return text_of(node)
    runs = list(_runs(node, f"{_STRUCK}, {_HIDDEN}"))
    if not any(
        text.strip() for text, _ in runs
    ):  # A former price is all that it holds, and so what is meant.
        runs = list(_runs(node, _HIDDEN))
    parts: list[str] = []
    for text, holder in runs:
        if parts and parts[-1][-1:].isdigit() and text[:1].isdigit():
            is_named = isinstance(holder, Element) and _CENTS.search(holder.attr("class") or "")
            is_cents = re.match(r"\d\d(?![\d.,])", text) and (is_named or currency_in(text_of(node)))
            parts.append(("," if re.search(r"\.\d{3}$", parts[-1]) else ".") if is_cents else " ")
        parts.append(text)
    return " ".join("".join(parts).split())


def _runs(root: Node, unseen: str) -> Iterator[tuple[str, Node | None]]:
    pending: list[Node | None] = list(reversed(root.children))
    while pending:
        node = pending.pop()
        if node is None or isinstance(node, Text):
            yield (node.data, node.parent) if node is not None else (" ", None)
        elif not isinstance(node, Element):
            pending += reversed(node.children)
        elif is_visible(node) and not node.matches(unseen):
            edge = [None] * (node.tag in BREAKS)
            pending += [*edge, *reversed(node.children), *edge]
