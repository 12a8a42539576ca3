"""Reads the URLs out of a sitemap, a sitemap index, a feed or a plain list, in one pass and bounded memory.

It scans instead of parsing XML: real sitemaps hold bare "&" and stray bytes, and a scan has no entities
to expand.
"""

import html
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, Literal

import webencodings

from flowstone.content.encoding import encoding_of
from flowstone.events.work import Failed, Listed, Ref
from flowstone.urls.identity import MAX_URL, page_url, resolve
from flowstone.web.content_encoding import Undecodable, decoded

MAX_SITEMAP = 100 << 20
MAX_URLS = 200_000

_CHUNK = 1 << 18
_CARRIED = 4 * MAX_URL
_SITEMAPS = ("urlset", "sitemapindex")
_TOKEN = re.compile(
    r"<!--.*?(?:-->|(?P<open>\Z))|<!\[CDATA\[.*?(?:\]\]>|(?P<cdata>\Z))"
    r"|<(?P<prefix>(?:[\w.-]{1,40}:)?)(?:(?P<root>urlset|sitemapindex|rss|feed|RDF)[\s>/]"
    r"|(?P<item>item|entry)[\s>]|link(?P<attributes>\s[^<>]*?\bhref\s*=[^<>]*)>"
    r"|(?P<tag>loc|link)(?:\s[^<>]*)?>(?:\s*<!\[CDATA\[(?P<raw>[^<]*?)\]\]>|(?P<text>[^<]*)</))",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""\s(href|rel)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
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
            if 0 < len(location) <= MAX_URL and (target := resolve(location, url)):
                refs[Ref(page_url(target), use)] = None
            if len(refs) > MAX_URLS:
                raise _Unreadable(f"the sitemap lists more than {MAX_URLS:,} URLs")
    except _Unreadable as error:
        return Failed(reason=str(error), retry=False)
    except Undecodable:
        return Failed(reason="the sitemap's gzip data is damaged", retry=False)
    return Listed(refs=tuple(refs))


def _text(file: IO[bytes]) -> Iterator[str]:
    # The name and the label often lie about compression; the first bytes do not.
    stream = decoded(file, (), is_text=True)
    decoder, size = webencodings.IncrementalDecoder(encoding_of(stream.peek(), None, "text/xml")), 0
    while chunk := stream.read(_CHUNK):
        if (size := size + len(chunk)) > MAX_SITEMAP:
            raise _Unreadable(f"the sitemap is larger than {MAX_SITEMAP >> 20} MiB")
        yield decoder.decode(chunk)


def _locations(chunks: Iterable[str]) -> Iterator[_Entry]:
    root = prefix = None
    carried = ""
    for chunk in chunks:
        text, end, reopened = carried + chunk, 0, ""
        for token in _TOKEN.finditer(text):
            if token["cdata"] is not None and len(text) - token.start() < _CARRIED // 2:
                break  # It may be a location's, whose end is in the next chunk.
            end = token.end()
            reopened = (
                "<!--" if token["open"] is not None else "<![CDATA[" if token["cdata"] is not None else ""
            )
            if token["root"] and not root:
                root = token["root"]
                prefix = token["prefix"] if root in _SITEMAPS else None
            elif token["item"] and root and prefix is None:  # A feed's own links come before its items.
                prefix = token["prefix"]
            elif root and prefix is not None and token["prefix"] == prefix:  # so not image:loc
                yield _location(token, root), "sitemap" if root == "sitemapindex" else "page"
        carried = reopened + text[-2:] if reopened else text[end:][-_CARRIED:]
    if not root:
        raise _Unreadable("not a sitemap")


def _location(token: re.Match[str], root: str) -> str:
    """Empty for a token that names no page."""
    text = ""
    if token["attributes"] and root == "feed":
        named = {name: one or other for name, one, other in _ATTRIBUTE.findall(token["attributes"])}
        text = named.get("href", "") if named.get("rel", "alternate") == "alternate" else ""
    elif token["tag"] == ("loc" if root in _SITEMAPS else "link"):
        if token["raw"]:
            return token["raw"].strip()
        text = token["text"] or ""
    return _REFERENCE.sub(lambda ref: html.unescape(ref[0]), text).strip()


def _lines(chunks: Iterable[str]) -> Iterator[_Entry]:
    carried = ""
    for chunk in itertools.chain(chunks, ["\n"]):
        *lines, carried = (carried + chunk).replace("\r", "\n").split("\n")
        carried = carried[:_CARRIED]
        for line in map(str.strip, lines):
            if line[:8].lower().startswith(("http://", "https://")):
                yield line, "page"
