"""Makes a body inert. The result is valid as it stands; `slots.localize` later points it into an archive."""

import base64
import binascii
import re
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from turbohtml import Document

from flowstone.content.encoding import decode
from flowstone.content.media import charset_of, syntax_of
from flowstone.content.parse import parse_markup, parse_page, xml_text
from flowstone.events.facts import Use
from flowstone.sanitize import page
from flowstone.sanitize.controls import disable
from flowstone.sanitize.css import clean_css
from flowstone.sanitize.references import References
from flowstone.sanitize.reveal import reveal
from flowstone.sanitize.slots import cut, plain
from flowstone.sanitize.xmlfile import clean_xml

_NEVER_A_DOCUMENT = re.compile(r"(?:image|audio|video|font)/[\w.-]+|text/(?:plain|csv|vtt|calendar)|")


def references_for(url: str, *, no_slots: bool = False) -> References:
    return References(url, url, _clean_srcdoc, _clean_data, no_slots=no_slots)


def rewrite(body: bytes, media_type: str, charset: str | None, references: References) -> bytes | None:
    """The inert body in UTF-8, with its slots still marked. None for XML that is not well-formed."""
    syntax = syntax_of(media_type)
    if syntax == "css":
        css = clean_css(decode(body, charset, media_type), references)
        return (css if css.isascii() else f'@charset "utf-8";{css}').encode()
    if syntax in ("html", "xhtml"):
        document = parse_page(body, charset, media_type)
        page.visit(document, references, change=True)
        return page.write(document)
    xml = clean_xml(xml_text(body, charset), references, is_svg=syntax == "svg")
    return None if xml is None else xml.encode()


def _clean_srcdoc(markup: str, references: References) -> str:
    inner = references.nested()
    document = parse_markup(markup)
    page.visit(document, inner, change=True)
    return page.write(document).decode()


def _clean_data(url: str, use: Use, references: References) -> str | None:
    """A data: URL that can hold a document is cleaned like one. It has no address to load files from."""
    address, sign, fragment = url.partition("#")
    header, comma, payload = address[len("data:") :].partition(",")
    # In quirks mode a sheet may be served as any type.
    media_type = "text/css" if use == "style" else header.partition(";")[0].strip().lower()
    syntax = syntax_of(media_type)
    if comma and not syntax and (use == "asset" or _NEVER_A_DOCUMENT.fullmatch(media_type)):
        return url
    body = _payload(header, payload) if comma and syntax else None
    charset = charset_of(header)
    cleaned = None if body is None else rewrite(body, media_type, charset, references.nested(no_slots=True))
    if cleaned is None:
        references.removed["data_urls"] += 1
        return None
    media_type = {"css": "text/css", "svg": "image/svg+xml", "xml": "text/xml"}.get(syntax or "", "text/html")
    encoded = base64.b64encode(cleaned).decode()
    return f"data:{media_type};charset=utf-8;base64,{encoded}{sign}{plain(fragment)}"


def _payload(header: str, payload: str) -> bytes | None:
    body = unquote_to_bytes(payload)
    if header.rpartition(";")[2].strip().lower() != "base64":
        return body
    try:
        return base64.b64decode(body + b"==")
    except binascii.Error:
        return None


@dataclass(frozen=True)
class Clean:
    body: bytes  # UTF-8, with absolute URLs
    media_type: str
    slots: bytes | None = None  # None if the body holds no URL to localize
    title: str = ""
    language: str = ""
    description: str = ""
    icons: tuple[str, ...] = ()  # best first
    links: tuple[str, ...] = ()
    removed: dict[str, int] = field(default_factory=dict)


def needs_cleaning(media_type: str) -> bool:
    return syntax_of(media_type) is not None


def clean(
    body: bytes, url: str, media_type: str, charset: str | None, *, rendered: bool = False
) -> Clean | None:
    """None for a type that needs no cleaning. Raises FlowstoneError for a body that is past the limits."""
    syntax = syntax_of(media_type)
    if syntax is None:
        return None
    if syntax in ("html", "xhtml"):
        return clean_page(parse_page(body, charset, media_type), url, rendered=rendered)
    references = references_for(url, no_slots=syntax == "xml")
    marked = rewrite(body, media_type, charset, references)
    if marked is None:
        # A browser runs the scripts that come before the error. As text, nothing runs and nothing is lost.
        return Clean(xml_text(body, charset).encode(), "text/plain", removed={"malformed_xml": 1})
    body, slots = cut(marked, list(references.targets))
    return Clean(body, media_type, slots, links=_links(references), removed=dict(references.removed))


def clean_page(document: Document, url: str, *, rendered: bool = False) -> Clean:
    """Takes a tree from `parse_page`, and uses it up."""
    if rendered:
        page.drop_notices(document)
    references = references_for(url)
    title, language = page.title_of(document), _language(document)
    description = _content(document, 'meta[name="description" i]', 'meta[property="og:description"]')
    references.removed.update(reveal(document))
    disable(document)
    page.visit(document, references, change=True, rendered=rendered)
    body, slots = cut(page.write(document), list(references.targets))
    icons = tuple(sorted(references.icons, key=references.icons.__getitem__, reverse=True))
    removed = dict(references.removed)
    return Clean(body, "text/html", slots, title, language, description, icons, _links(references), removed)


def _links(references: References) -> tuple[str, ...]:
    return tuple(url for url, use in references.uses if use == "page")


def _language(document: Document) -> str:
    root = document.root
    declared = root and (root.attr("lang") or root.attr("xml:lang"))
    return (declared or _content(document, 'meta[http-equiv="content-language" i]').partition(",")[0]).strip()


def _content(document: Document, *selectors: str) -> str:
    for selector in selectors:
        meta = document.select_one(selector)
        if meta and (words := (meta.attr("content") or "").split()):
            return " ".join(words)
    return ""
