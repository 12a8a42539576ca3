"""Hashes by which the frontier tells whether a page is the same as another, and whether it says anything new.

The first two err towards "different", since a page that is taken for another is lost.
"""

import hashlib
import heapq
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from urllib.parse import unquote_plus

from turbohtml import Document

from flowstone.content.text import CODE_CSS
from flowstone.events.base import event_id
from flowstone.urls.identity import resolve, route_of, url_key
from flowstone.urls.series import in_series, place

MAX_PASSAGES = 1024

# What changes with each request, or only repeats the address that was asked for.
# Apart, each is found by its first letters or passed over for want of its words, which is far quicker.
_ECHOES = {
    (b"<",): rb"""<(?:link|meta|input)\s[^<>]{0,2000}?(?:rel=["']?canonical|og:url|csrf|xsrf|_token|nonce)"""
    rb"[^<>]{0,2000}>",
    (b" nonce=",): rb""" nonce=(?:"[^"<>]{0,8000}"|'[^'<>]{0,8000}')""",
    (b" action=",): rb""" action=(?:"[^"<>]{0,8000}"|'[^'<>]{0,8000}')""",
    (b";jsessionid=",): rb";jsessionid=[\w.-]+",
    (
        b"sid=",
        b"_id=",
        b"sessionid=",
        b"session=",
    ): rb"[?&;](?:sid|(?:php)?sess(?:ion)?_?id|session)=[\w-]{8,}",
}
_WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(r"\d+")
_NAMES: tuple[str, ...] = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
)
_NAMES += ("october", "november", "december")
_MONTHS = {"sept", *_NAMES, *(name[:3] for name in _NAMES)}
_DATED = re.compile(
    r"\d[-/.]\d\d?[-/.]\d|\b\d{4}[-/]\d\d?\b|\b\d\d?/\d{4}\b|\d:\d\d"
    rf"|\b(?:{'|'.join(sorted(_MONTHS))})\b"
)


def of_served(body: bytes) -> str:
    for signs, pattern in _ECHOES.items():
        if any(sign in body for sign in signs):
            body = re.sub(pattern, b"", body)
    return hashlib.sha256(body).hexdigest()[:24]


def of_rendered(document: Document, url: str) -> str:
    """Its text and what it shows or links to, but for its links to other queries of itself."""
    text, values = _visible(document), []
    for element in document.select("a[href], [src], [value]"):
        href = element.attr("href") if element.tag == "a" else None
        if href is None:
            values.append(f"{element.attr('src')} {element.attr('value')}")
        elif (link := resolve(href, url)) and place(link) == place(url) and not route_of(link):
            for string in element.strings:
                text[string] -= 1
        else:
            values.append(href)
    lines = sorted(f"{count} {string}" for string, count in text.items() if count > 0 and string.strip())
    return event_id(*lines, *values)[:24]


def passages(document: Document, url: str, links: Iterable[str]) -> tuple[int, ...]:
    """A hash for each run of text and each image. None, unless the page links on to others of its series.

    Dates and whatever repeats the URL are left out: every month of an empty calendar says the same.
    """
    series = [link for link in links if in_series(url, link)]
    if not series:
        return ()
    echoes = set(_WORD.findall(unquote_plus(url_key(url).partition("/")[2]).lower()))
    echoes.update(number for link in series for number in _NUMBER.findall(link.split("/", 3)[3]))
    echoes.update([word.lstrip("0") for word in echoes])
    images = ((image.attr("src") or "").partition("?")[0] for image in document.select("img[src]"))
    found = {*(" ".join(_words(string, echoes)) for string in _visible(document)), *images} - {""}
    return tuple(heapq.nsmallest(MAX_PASSAGES, {zlib.crc32(each.encode(errors="replace")) for each in found}))


def _visible(document: Document) -> Counter[str]:
    text = Counter(document.strings)
    text.subtract(string for element in document.select(CODE_CSS) for string in element.strings)
    return +text


def _words(text: str, echoes: set[str]) -> list[str]:
    words = _WORD.findall(text := text.lower())
    may_be_dated = not _MONTHS.isdisjoint(words) or not "".join(words).isalpha()
    if may_be_dated and _DATED.search(text):
        words = [word for word in _WORD.findall(_DATED.sub("0", text)) if not word[0].isdigit()]
    return words if echoes.isdisjoint(words) else [word for word in words if word not in echoes]
