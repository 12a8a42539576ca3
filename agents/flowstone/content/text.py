"""The text of an element as a reader sees it, and the search for elements by that text."""

import re
from collections.abc import Iterator

from turbohtml import Element, Node, Text

# Their text is not the page's, unless a template is a shadow root, as in a page that was rendered.
CODE = frozenset({"script", "style", "template"})
INVISIBLE = CODE | {"head"}
CODE_CSS = f":is({', '.join(sorted(CODE))}):not([shadowrootmode])"
INVISIBLE_CSS = f"head, {CODE_CSS}"

BREAKS = frozenset(
    "address article aside blockquote br caption dd details div dl dt figcaption figure footer form "  # noqa: SIM905
    "h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table td th title tr ul".split()
)


def is_visible(element: Element) -> bool:
    return element.tag not in INVISIBLE or "shadowrootmode" in element.attrs


def text_of(node: Node) -> str:
    """On one line, with a space where a block or a line ends, and without scripts."""
    if node.select_one("*") is None:
        return " ".join(node.text.split())
    parts: list[str] = []
    pending: list[Node | str] = list(reversed(node.children))
    while pending:
        child = pending.pop()
        if isinstance(child, str):
            parts.append(child)
        elif isinstance(child, Text):
            parts.append(child.data)
        elif not isinstance(child, Element):  # a shadow root's content, or a comment, which has none
            pending.extend(reversed(child.children))
        elif (tag := child.tag) not in CODE or "shadowrootmode" in child.attrs:
            if tag in BREAKS or (
                tag in ("sup", "del", "ins", "s") and parts and _would_join(parts[-1], child)
            ):
                parts.append(" ")
                pending.append(" ")
            pending.extend(reversed(child.children))
    return " ".join("".join(parts).split())


def for_layout(copy: Element) -> Element:
    """Changes a tree so that turbohtml's `to_text` and `to_markdown` give the words that `text_of` does."""
    for root in reversed(copy.select("template[shadowrootmode]")):
        content = [node for fragment in root.children for node in fragment.children]
        root.replace_with(Element("span", children=content))
    for raised in copy.select("sup"):
        earlier = (node for each in (raised, *raised.ancestors) for node in each.previous_siblings)
        if _would_join(next((node.text for node in earlier), ""), raised):
            raised.insert_before(Text(" "))
    return copy


def _would_join(before: str, raised: Element) -> bool:
    """12<sup>99</sup> must not read as 1299, while 12<sup>.99</sup> and 1<sup>st</sup> are one word."""
    return before[-1:].isdigit() and raised.text[:1].isdigit()


def runs(root: Node, *without: str) -> Iterator[str]:
    """Each run of visible text outside the tags `without`. Lazy, for a caller that needs only the first."""
    levels = [iter(root.children)]
    while levels:
        node = next(levels[-1], None)
        if node is None:
            levels.pop()
        elif isinstance(node, Text):
            if run := " ".join(node.data.split()):
                yield run
        elif not isinstance(node, Element) or (is_visible(node) and node.tag not in without):
            levels.append(iter(node.children))


def folded(text: str) -> str:
    return " ".join(text.split()).casefold()


def with_text(scope: Node, words: str) -> list[Element]:
    """The innermost elements, the scope included, whose text holds `words` in any case."""
    wanted = folded(words)
    squeezed = wanted.replace(" ", "")
    found = []
    pending = [scope]
    while pending:
        node = pending.pop()
        inner = [
            child
            for child in node.children
            if isinstance(child, Element)
            and is_visible(child)
            and squeezed in "".join(child.text.split()).casefold()  # a quick refusal, before the exact test
            and wanted in text_of(child).casefold()
        ]
        pending.extend(reversed(inner))
        if not inner and isinstance(node, Element) and wanted in text_of(node).casefold():
            found.append(node)
    return found


def matching(scope: Node, pattern: re.Pattern[str]) -> list[Element]:
    """The innermost elements, the scope included, in whose text the pattern is found."""
    # A pattern with anchors can match a child and not its parent, so every element is tried.
    hidden = {inner for each in scope.select(INVISIBLE_CSS) for inner in (each, *each.select("*"))}
    seen = (each for each in (scope, *scope.select("*")) if isinstance(each, Element) and each not in hidden)
    found = [element for element in seen if pattern.search(text_of(element))]
    outer = {ancestor for element in found for ancestor in element.ancestors}
    return [element for element in found if element not in outer]


def after_label(scope: Node, label: str) -> list[Element | str]:
    """What follows each element whose whole text is `label`, with or without a colon."""
    wanted = folded(label).rstrip(":： ")
    labels = [e for e in with_text(scope, wanted) if text_of(e).casefold().rstrip(":： ") == wanted]
    return [value for element in labels if (value := _next_to(element, scope)) is not None]


def _next_to(label: Node, scope: Node) -> Element | str | None:
    while label != scope:
        for sibling in label.next_siblings:
            if isinstance(sibling, Text) and (text := " ".join(sibling.data.split()).lstrip(":： ")):
                return text
            if isinstance(sibling, Element) and is_visible(sibling) and sibling.tag != "br":
                return sibling
        # Climb only out of a wrapper, as in <th><b>Weight</b></th>: past that lies the next label.
        parent = label.parent
        if (
            not isinstance(parent, Element)
            or parent.tag in ("li", "tr", "p")
            or text_of(parent) != text_of(label)
        ):
            return None
        label = parent
    return None
