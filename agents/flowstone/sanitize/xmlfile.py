"""Rewrites an SVG or other XML file as a stream, with no DTD, XSLT or script left in it."""

import re
from xml.parsers import expat
from xml.sax.saxutils import escape

from flowstone.events.errors import FlowstoneError
from flowstone.sanitize.css import clean_css
from flowstone.sanitize.elements import clean_element
from flowstone.sanitize.references import References

MAX_XML_DEPTH = 5000  # Chromium's own limit

# A browser gives meaning to elements in these namespaces, and shows all others as data.
_ACTIVE = frozenset(
    {"http://www.w3.org/1999/xhtml", "http://www.w3.org/2000/svg", "http://www.w3.org/1998/Math/MathML"}
)
_SEPARATOR = "\x01"  # XML cannot hold it
_IN_ATTRIBUTE = {'"': "&quot;", "\n": "&#10;", "\t": "&#9;", "\r": "&#13;"}
_PSEUDO_ATTRIBUTE = re.compile(r"""\b(href|type)\s*=\s*["']([^"']*)["']""")
_NOT_XML = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f]")


def clean_xml(text: str, references: References, *, is_svg: bool) -> str | None:
    """None if the text is not well-formed, in which case nothing is recorded."""
    try:
        expat.ParserCreate(namespace_separator=_SEPARATOR).Parse(text, True)
    except expat.ExpatError:
        return None
    writer = _Writer(references, is_svg)
    parser = expat.ParserCreate(namespace_separator=_SEPARATOR)
    parser.namespace_prefixes = True
    parser.buffer_text = True
    parser.StartNamespaceDeclHandler = writer.declare
    parser.StartElementHandler, parser.EndElementHandler = writer.start, writer.end
    parser.CharacterDataHandler = writer.characters
    parser.ProcessingInstructionHandler = writer.instruction
    parser.Parse(text, True)
    return _NOT_XML.sub("\ufffd", "".join(writer.out))


def _name(expanded: str) -> tuple[str, str, str]:
    """The namespace, the local name and the name as it was written."""
    parts = expanded.split(_SEPARATOR)
    if len(parts) == 3:
        return parts[0], parts[1], f"{parts[2]}:{parts[1]}"
    return parts[0] if len(parts) == 2 else "", parts[-1], parts[-1]


def _pairs(attributes: dict[str, str]) -> str:
    return "".join(f' {name}="{escape(value, _IN_ATTRIBUTE)}"' for name, value in attributes.items())


class _Writer:
    def __init__(self, references: References, is_svg: bool) -> None:
        self.out = ['<?xml version="1.0" encoding="UTF-8"?>\n']
        self._references = references
        self._is_svg = is_svg  # a drawing may be pasted into HTML, where namespaces count for nothing
        self._declared: dict[str, str] = {}
        self._skipping = 0  # depth inside a dropped element
        self._css: list[str] | None = None
        self._started = False
        self._depth = 0

    def declare(self, prefix: str | None, uri: str | None) -> None:
        self._declared[f"xmlns:{prefix}" if prefix else "xmlns"] = uri or ""

    def start(self, expanded: str, given: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_XML_DEPTH:
            raise FlowstoneError(f"{self._references.url} nests elements more than {MAX_XML_DEPTH} deep.")
        declared, self._declared = self._declared, {}
        is_root, self._started = not self._started, True
        if self._skipping or self._css is not None:
            self._skipping += 1
            return
        namespace, tag, written = _name(expanded)
        attributes = {_name(name)[2]: value for name, value in given.items()}
        if self._is_svg or namespace in _ACTIVE:
            spelling = {name.lower(): name for name in attributes}
            lowered = {lower: attributes[name] for lower, name in spelling.items()}
            kept = clean_element(tag.lower(), lowered, self._references)
            if kept is None:
                self._skipping = 1
                self.out.append("<removed/>" if is_root else "")
                return
            attributes = {spelling.get(name, name): value for name, value in kept.items()}
            self._css = [] if tag == "style" else None
        self.out.append(f"<{written}{_pairs(declared)}{_pairs(attributes)}>")

    def end(self, expanded: str) -> None:
        self._depth -= 1
        if self._skipping:
            self._skipping -= 1
            return
        if self._css is not None:
            self.out.append(escape(clean_css("".join(self._css), self._references)))
            self._css = None
        self.out.append(f"</{_name(expanded)[2]}>")

    def characters(self, data: str) -> None:
        if self._skipping:
            return
        if self._css is None:
            self.out.append(escape(data))
        else:
            self._css.append(data)

    def instruction(self, target: str, data: str) -> None:
        if target != "xml-stylesheet" or self._started:
            return
        given = dict(_PSEUDO_ATTRIBUTE.findall(data))
        if given.get("type", "text/css") != "text/css":
            self._references.removed["transforms"] += 1
        elif href := self._references.file(given.get("href", ""), "style"):
            self.out.append(f"<?xml-stylesheet{_pairs({'type': 'text/css', 'href': href})}?>\n")
