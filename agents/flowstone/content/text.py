"""The text of an element as a reader sees it, and the search for elements by that text."""

from turbohtml import Element, Node, Text

_UNSEEN = frozenset({"script", "style", "template"})
_BREAKS = frozenset(
    "address article aside blockquote br caption dd details div dl dt figcaption figure footer form "  # noqa: SIM905
    "h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table td th title tr ul".split()
)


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
        elif isinstance(child, Element) and child.tag not in _UNSEEN:
            # 12<sup>99</sup> must not read as 1299.
            if child.tag in _BREAKS or (child.tag == "sup" and parts and parts[-1][-1:].isdigit()):
                parts.append(" ")
                pending.append(" ")
            pending.extend(reversed(child.children))
    return " ".join("".join(parts).split())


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
            and child.tag not in _UNSEEN
            and child.tag != "head"
            and squeezed in "".join(child.text.split()).casefold()  # a quick refusal, before the exact test
            and wanted in text_of(child).casefold()
        ]
        pending.extend(reversed(inner))
        if not inner and isinstance(node, Element) and wanted in text_of(node).casefold():
            found.append(node)
    return found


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
            if isinstance(sibling, Element) and sibling.tag not in _UNSEEN and sibling.tag != "br":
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
