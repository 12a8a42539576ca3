"""Parses a page within limits, and walks its elements."""

import html
import html.entities
import re
from collections.abc import Iterator
from itertools import islice
from xml.parsers import expat

import turbohtml
from turbohtml import Document, Element, Node, Text

from flowstone.content.encoding import decode, encoding_of
from flowstone.content.media import syntax_of
from flowstone.content.text import INVISIBLE
from flowstone.events.errors import FlowstoneError

MAX_ELEMENT_DEPTH = 512  # as in Chromium, deeper elements become siblings at this depth

_MAX_DEPTH = ">".join("*" * MAX_ELEMENT_DEPTH)
_DEEP = turbohtml.XPath("/*" * 128)  # far cheaper to look for
_END_TAG = r"(</[A-Za-z][A-Za-z0-9]*\s*>)"
_END = "<!--flowstone-end-->"
_ENTITY = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt|quot|apos);)\w+;", re.DOTALL)
_VOID = frozenset(
    {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
)

MAX_RATIO = 16
ALLOWANCE = 2 << 20  # characters, on top of the ratio

_COPIED = ("a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u")
_ELEMENT = 32  # what an element counts for, beside its attributes

UNSEEN = INVISIBLE | {"noscript", "svg"}  # A value is never sought in a fallback or a drawing.


def parse_page(body: bytes, charset: str | None, media_type: str = "text/html") -> Document:
    if syntax_of(media_type) == "xhtml" and (markup := _as_html(xml_text(body, charset))):
        return parse_markup(markup)
    return parse_markup(body, charset)


def parse_markup(markup: str | bytes, charset: str | None = None) -> Document:
    encoding = encoding_of(markup, charset, "text/html") if isinstance(markup, bytes) else None
    document = _parse(markup, encoding)
    _require_proportion(document, markup)
    is_too_deep = _DEEP(document) and document.select_one(_MAX_DEPTH)
    return _parse_deep(markup, encoding) if is_too_deep else document


def _parse_deep(markup: str | bytes, label: str | None) -> Document:
    """Unclosed tags take real pages to the deepest level, where the parser leaves text after its element.

    A link would lose its words and a script would show as prose. A comment marks where each text ends.
    """
    if isinstance(markup, str):
        document = _parse(re.sub(_END_TAG, rf"\1{_END}", markup), None)
    else:
        document = _parse(re.sub(_END_TAG.encode(), rf"\1{_END}".encode(), markup), label)
    for element in document.iter_elements():  # In an attribute or a textarea, it was no tag that ended.
        for name in [name for name in element.attrs if _END in (element.attr(name) or "")]:
            element.attrs[name] = (element.attr(name) or "").replace(_END, "")
    for node in document.descendants:
        if isinstance(node, Text) and _END in node.data:
            node.data = node.data.replace(_END, "")
    for element in document.select(_MAX_DEPTH):
        text = element.next_sibling
        if isinstance(text, Text) and element.tag not in _VOID and not element.children:
            element.append(text.extract())
    return document


def _parse(markup: str | bytes, label: str | None) -> Document:
    # An attached shadow root is neither searched nor serialized; left as a template it is both.
    return turbohtml.parse(markup, encoding=label, positions=False, allow_declarative_shadow_roots=False)


def xml_text(body: bytes, charset: str | None) -> str:
    """Decoded, with HTML's named entities made numeric, since the DTD that defines them is never read."""
    return _ENTITY.sub(_numeric, decode(body, charset, "text/xml").lstrip())


def _numeric(match: re.Match[str]) -> str:
    characters = html.entities.html5.get(match[0][1:])
    return "".join(f"&#{ord(c)};" for c in characters) if characters else match[0]


def _as_html(text: str) -> str | None:
    """XHTML in HTML syntax, in which <script/> or <title/> would swallow the page. None if ill-formed."""
    out = ["<!DOCTYPE html>"]  # XML is never laid out in quirks mode
    names: list[str] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        names.append(name.rpartition(":")[2])
        pairs = "".join(f' {key}="{html.escape(value)}"' for key, value in attributes.items())
        out.append(f"<{names[-1]}{pairs}>")

    def end(_: str) -> None:
        if (name := names.pop()) not in _VOID:
            out.append(f"</{name}>")

    def characters(data: str) -> None:
        raw = names[-1] == "style" and "svg" not in names[-3:]
        out.append(data.replace("</", "<\\/") if raw else html.escape(data, quote=False))

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = characters
    try:
        parser.Parse(text, True)
    except expat.ExpatError:
        return None
    return "".join(out)


def _require_proportion(document: Document, markup: str | bytes) -> None:
    """The parser copies each unclosed <a>, <b> or <font>, with its attributes, into every later block.

    The copies share their text, so they cost little until a later step reads or changes them.
    """
    if isinstance(markup, str):
        start_tags = markup.count("<") - markup.count("</") - markup.count("<!")
    else:
        start_tags = markup.count(b"<") - markup.count(b"</") - markup.count(b"<!")
    # Few pages have more elements than start tags, and the rest are spared the walk.
    elements = document.xpath("count(//*)")
    if isinstance(elements, float) and elements < start_tags + 20:
        return
    room = MAX_RATIO * len(markup) + ALLOWANCE
    for element in document.iter_elements(_COPIED):
        room -= _ELEMENT + sum(len(name) + len(element.attr(name) or "") for name in element.attrs)
        if room < 0:
            raise FlowstoneError(
                f"Unclosed tags such as <a> or <font> make the page over {MAX_RATIO} times its size."
            )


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
