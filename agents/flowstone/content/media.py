"""What a body is. The response's label decides, unless it is missing, generic or plainly wrong."""

import functools
import mimetypes
import re
from typing import Literal

from flowstone.events.work import Purpose
from flowstone.urls.identity import split

SNIFFED_BYTES = 1024

_TYPE = re.compile(r"\s*([a-z0-9!#$&^_.+-]{1,60}/[a-z0-9!#$&^_.+-]{1,120})\s*(?:[;,\s]|$)")
_CHARSET = re.compile(r";\s*charset\s*=\s*[\"']?([a-z0-9_.:-]{1,40})")
_GENERIC = frozenset(
    {"", "application/octet-stream", "binary/octet-stream", "application/unknown", "unknown/unknown"}
)
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/avif": rb"\0...ftypavi[fs]",
    "image/x-icon": rb"\0\0\x01\0",
    "font/woff": rb"wOFF[\0Ot]",
    "font/woff2": rb"wOF2[\0Ot]",
    "font/otf": rb"OTTO\0",
    "font/ttf": rb"\0\x01\0\0\0",
    "application/pdf": rb"%PDF-",
    "application/gzip": rb"\x1f\x8b\x08",
    "application/zip": rb"PK\x03\x04",
    "video/mp4": rb"\0...ftyp",
    "video/webm": rb"\x1aE\xdf\xa3",
    "audio/mpeg": rb"ID3[\x02-\x04]",
    "audio/ogg": rb"OggS\0",
    "audio/wav": rb"RIFF....WAVE",
}
_SIGNATURE = re.compile(b"|".join(b"(%b)" % pattern for pattern in _SIGNATURES.values()), re.DOTALL)
_PROLOGUE = rb"(?:\xef\xbb\xbf)?(?>\s|<\?.*?>|<!--.*?-->)*+"
_SVG = re.compile(_PROLOGUE + rb"<(?:!doctype\s+)?svg[\s>]", re.DOTALL | re.IGNORECASE)
_HTML = re.compile(
    _PROLOGUE
    + rb"<(?:!doctype\s+html|html|head|body|meta|title|script|style|iframe|table|div|h1|br|[abp])[\s>]",
    re.DOTALL | re.IGNORECASE,
)
_MARKUP = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
_BINARY = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")

Syntax = Literal["html", "xhtml", "css", "svg", "xml"]

# The types that can run code or refer to other files.
_SYNTAXES: dict[str, Syntax] = {
    "text/html": "html",
    "application/xhtml+xml": "xhtml",
    "text/css": "css",
    "image/svg+xml": "svg",
    "text/xml": "xml",
    "application/xml": "xml",
    "text/xsl": "xml",
}

_OFFICE = "application/vnd.openxmlformats-officedocument"
_OPEN_DOCUMENT = "application/vnd.oasis.opendocument"
# Judged by content, these would pass for HTML, for a ZIP file, or for the wrong one of audio and video.
_ADDED = {
    ".md": "text/plain",
    ".rst": "text/plain",
    ".xhtml": "application/xhtml+xml",
    ".epub": "application/epub+zip",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".odp": f"{_OPEN_DOCUMENT}.presentation",
    ".ods": f"{_OPEN_DOCUMENT}.spreadsheet",
    ".odt": f"{_OPEN_DOCUMENT}.text",
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".mkv": "video/x-matroska",
    ".ogv": "video/ogg",
}


def media_type_of(content_type: str, head: bytes, url: str, purpose: Purpose) -> str:
    """`head` is the start of the body."""
    match = _TYPE.match(content_type.lower())
    declared = match[1] if match else ""
    signature = _SIGNATURE.match(head)
    signed = list(_SIGNATURES)[signature.lastindex - 1] if signature and signature.lastindex else None
    if purpose == "style" and not signed:
        is_html = _HTML.match(head) or ("html" in declared and _MARKUP.match(head))
        return "text/html" if is_html and declared != "text/css" else "text/css"
    # Many servers label whatever they do not know as one of these two.
    if declared in ("text/html", "text/plain"):
        return signed or ("image/svg+xml" if purpose == "asset" and _SVG.match(head) else declared)
    if declared not in _GENERIC:
        return declared
    named, packed = _extensions().guess_type(split(url).path)
    named = None if packed else named
    if signed:
        return named if signed == "application/zip" and named and "application/" in named else signed
    if _SVG.match(head):
        return "image/svg+xml"
    if _HTML.match(head):
        return "text/html"
    if _BINARY.search(head):
        return named if named and not named.startswith("text/") else "application/octet-stream"
    return named or declared or "text/plain"


def is_text(body: bytes) -> bool:
    return not (_SIGNATURE.match(body) or _BINARY.search(body, 0, SNIFFED_BYTES))


def charset_of(content_type: str) -> str | None:
    match = _CHARSET.search(content_type.lower())
    return match[1] if match else None


@functools.cache
def _extensions() -> mimetypes.MimeTypes:
    """Python's own table, which is the same on every machine."""
    return mimetypes.MimeTypes()


def syntax_of(media_type: str) -> Syntax | None:
    essence = media_type.partition(";")[0].strip().lower()
    # A browser runs an XHTML script element in any XML document.
    return _SYNTAXES.get(essence) or ("xml" if essence.endswith("+xml") else None)


@functools.cache
def media_types() -> dict[str, str]:
    """By extension, with its dot. For a folder's files and `--skip-type` alike."""
    return _extensions().types_map[True] | _ADDED
