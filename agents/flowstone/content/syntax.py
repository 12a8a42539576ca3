"""Which media types can run code or refer to other files, and so how each is read."""

from typing import Literal

Syntax = Literal["html", "xhtml", "css", "svg", "xml"]

_SYNTAXES: dict[str, Syntax] = {
    "text/html": "html",
    "application/xhtml+xml": "xhtml",
    "text/css": "css",
    "image/svg+xml": "svg",
    "text/xml": "xml",
    "application/xml": "xml",
    "text/xsl": "xml",
}


def syntax_of(media_type: str) -> Syntax | None:
    essence = media_type.partition(";")[0].strip().lower()
    # A browser runs an XHTML script element in any XML document.
    return _SYNTAXES.get(essence) or ("xml" if essence.endswith("+xml") else None)
