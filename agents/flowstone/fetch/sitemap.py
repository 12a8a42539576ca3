"""Reads the URLs out of a sitemap, a sitemap index or a plain list, in one pass and bounded memory.

It scans instead of parsing XML: real sitemaps hold bare "&" and stray bytes, and a scan has no entities
to expand.
"""

import gzip
import html
import io
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Literal, cast

from flowstone.events.work import Failed, Listed, Ref
from flowstone.urls.identity import LONGEST_URL, page_url, resolve

LARGEST_SITEMAP = 100 << 20
MOST_URLS = 200_000

_CHUNK = 1 << 18
_CARRIED = 4 * LONGEST_URL
_TOKEN = re.compile(
    r"<!--.*?(?:-->|(?P<open>\Z))"
    r"|<(?P<prefix>(?:[\w.-]{1,40}:)?)(?:(?P<root>urlset|sitemapindex)[\s>/]"
    r"|loc(?:\s[^<>]*)?>(?:\s*<!\[CDATA\[(?P<raw>[^<]*?)\]\]>|(?P<text>[^<]*)</))",
    re.DOTALL,
)
_REFERENCE = re.compile(r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9A-Fa-f]{1,6});")

_Entry = tuple[str, Literal["page", "sitemap"]]


class _Unreadable(Exception):
    pass


def read_sitemap(file: IO[bytes], url: str) -> Listed | Failed:
    refs: dict[Ref, None] = {}
    try:
        chunks = _text(file)
        first = next((chunk for chunk in chunks if chunk.strip()), "")
        scan = _locations if first.lstrip().startswith("<") else _lines
        for location, use in scan(itertools.chain([first], chunks)):
            if 0 < len(location) <= LONGEST_URL and (target := resolve(location, url)):
                refs[Ref(page_url(target), use)] = None
            if len(refs) > MOST_URLS:
                raise _Unreadable(f"the sitemap lists more than {MOST_URLS:,} URLs")
    except _Unreadable as error:
        return Failed(reason=str(error), retry=False)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return Failed(reason="the sitemap's gzip data is damaged", retry=False)
    return Listed(refs=tuple(refs))


def _text(file: IO[bytes]) -> Iterator[str]:
    # The name and the label often lie about compression; the first bytes do not.
    if _start(file) == b"\x1f\x8b":
        file = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
    encoding = "utf-16" if _start(file) in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    text = io.TextIOWrapper(file, encoding, errors="replace")
    while chunk := text.read(_CHUNK):
        if file.tell() > LARGEST_SITEMAP:
            raise _Unreadable(f"the sitemap is larger than {LARGEST_SITEMAP >> 20} MiB")
        yield chunk


def _start(file: IO[bytes]) -> bytes:
    start = file.read(2)
    file.seek(0)
    return start


def _locations(chunks: Iterable[str]) -> Iterator[_Entry]:
    root = prefix = None
    carried = ""
    for chunk in chunks:
        text, end, in_comment = carried + chunk, 0, False
        for token in _TOKEN.finditer(text):
            end, in_comment = token.end(), token["open"] is not None
            if token["root"]:
                root, prefix = token["root"], token["prefix"]
            elif root and token["prefix"] == prefix:  # so not image:loc
                location = token["raw"] or _REFERENCE.sub(
                    lambda ref: html.unescape(ref[0]), token["text"] or ""
                )
                yield location.strip(), "sitemap" if root == "sitemapindex" else "page"
        carried = f"<!--{text[-2:]}" if in_comment else text[end:][-_CARRIED:]
    if not root:
        raise _Unreadable("not a sitemap")


def _lines(chunks: Iterable[str]) -> Iterator[_Entry]:
    carried = ""
    for chunk in itertools.chain(chunks, ["\n"]):
        *lines, carried = (carried + chunk).split("\n")
        carried = carried[:_CARRIED]
        for line in map(str.strip, lines):
            if line[:8].lower().startswith(("http://", "https://")):
                yield line, "page"
