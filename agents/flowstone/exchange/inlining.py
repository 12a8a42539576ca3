"""Puts into a file what a browser refuses to load beside it on disk: the icons of a sprite, and masks."""

import base64
import functools
import re
from collections.abc import Callable
from html import unescape

from turbohtml import Document

from flowstone.content.parse import parse_markup

MAX_MASK = 200_000  # bytes

# A custom property often carries a mask's address. The sanitizer has quoted every URL.
_MASK = re.compile(
    rb"""(?:mask(?:-image)?|--[\w-]+)\s*:[^;{}<>"]{0,200}?url\(("|&quot;)([^"&#<>]{1,2000})\1\)"""
)
_USE = re.compile(rb"""(<use\b[^<>]{0,2000}? (?:xlink:)?href=")([^"#]+)#([^"]+)""")

Read = Callable[[str], tuple[str, bytes] | None]  # gives the media type and body behind a relative link


def inlined(body: bytes, read: Read) -> bytes:
    """Takes a sanitized page or stylesheet, whose links are final."""
    icons: dict[bytes, str] = {}

    def mask(match: re.Match[bytes]) -> bytes:
        file = read(match[2].decode())
        if not file or not file[0].startswith("image/") or len(file[1]) > MAX_MASK:
            return match[0]
        return match[0].replace(
            match[2], b"data:%b;base64,%b" % (file[0].encode(), base64.b64encode(file[1]))
        )

    def use(match: re.Match[bytes]) -> bytes:
        file = read(match[2].decode())
        sprite = _sprite(file[1]) if file else None
        name = unescape(match[3].decode())
        icon = (
            next((each for each in sprite.select("[id]") if each.attr("id") == name), None)
            if sprite
            else None
        )
        if sprite is None or icon is None:
            return match[0]
        icons[match[2]] = "".join(each.html for each in sprite.select("defs > :not(symbol, g, svg, path)"))
        icons[match[0]] = icon.html
        return b"%b#%b" % (match[1], match[3])

    body = _USE.sub(use, _MASK.sub(mask, body))
    if not icons:
        return body
    sprite = (
        f'<svg width="0" height="0" style="position:absolute"><defs>{"".join(dict.fromkeys(icons.values()))}'
    )
    before, end, after = body.rpartition(b"</body>")
    return before + f"{sprite}</defs></svg>".encode() + end + after if end else body


@functools.lru_cache(4)
def _sprite(body: bytes) -> Document:
    return parse_markup(body, "utf-8")
