"""Decides a body's character encoding: by its byte order mark, its header, its own word, or else a guess."""

import codecs
import re

import turbohtml
import webencodings
from turbohtml.detect import detect

from flowstone.content.media import syntax_of

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16le", codecs.BOM_UTF16_BE: "utf-16be"}
_XML = re.compile(rb"""<\?xml[^>]{0,200}?encoding\s*=\s*["']([\w.:-]+)""")
_CSS = re.compile(rb'@charset "([\w.:-]+)";')
_META = re.compile(rb"<meta[\s/][^<>]{0,2000}?charset[^<>]{0,2000}>", re.IGNORECASE)
_ISO_2022 = b"\x1b$"  # Its bytes are all ASCII.


def decode(body: bytes, charset: str | None = None, media_type: str = "") -> str:
    """With the parser's own decoders, so that a page's source and its tree say the same."""
    encoding = encoding_of(body, charset, media_type)
    text = body.decode(errors="replace") if encoding == "utf-8" else body.decode(f"whatwg-{encoding}")
    return text.removeprefix("\ufeff")


def encoding_of(body: bytes, charset: str | None = None, media_type: str = "") -> str:
    """Its WHATWG name. `charset` is the header's. A label that the standard lacks is passed over."""
    marked = next((name for mark, name in _MARKS.items() if body.startswith(mark)), None)
    if given := marked or _known(charset):
        return given
    syntax = syntax_of(media_type)
    if syntax == "html":
        return _in_meta(body) or _guessed(body)
    declared = _declared(_CSS if syntax == "css" else _XML, body)
    if syntax:
        return declared or "utf-8"
    # It may be a saved page, or a program that only quotes a page's <meta>.
    if _is_utf8(body) and _ISO_2022 not in body:
        return "utf-8"
    return declared or _in_meta(body) or _guessed(body)


def _known(label: str | None) -> str | None:
    found = label and label.isascii() and webencodings.lookup(label.strip("\"' \t"))
    return str(found.name) if found else None


def _declared(pattern: re.Pattern[bytes], body: bytes) -> str | None:
    name = _known(match[1].decode()) if (match := pattern.match(body)) else None
    return "utf-8" if name in ("utf-16le", "utf-16be") else name  # It could not have been read in these.


def _in_meta(body: bytes) -> str | None:
    """Only the parser knows whether a <meta> counts. The first nearly always does, which spares the rest."""
    if match := _META.search(body):
        for markup in (body[: match.end()], body):
            document = turbohtml.parse(markup, positions=False)
            if document.encoding_confidence == "certain":
                return _known(document.encoding)
    return None


def _guessed(body: bytes) -> str:
    if not body.isascii() and _is_utf8(body):
        return "utf-8"
    return _known(detect(body).encoding) or "windows-1252"


def _is_utf8(body: bytes) -> bool:
    """A stray byte is forgiven. In other encodings, few sequences happen to be valid."""
    try:
        body.decode()
    except UnicodeDecodeError:
        text = body.decode(errors="replace")
        bad = text.count("\ufffd") - body.count("\ufffd".encode())
        good = len(text) - len(text.encode("ascii", errors="ignore")) - bad
        return good >= (bad if bad == 1 else 3 * bad)
    return True
