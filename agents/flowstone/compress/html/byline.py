"""Who wrote a page, when, and in what language: only as the page itself says so."""

import contextlib
import html
import json
import re
from datetime import date, datetime
from typing import Any, NamedTuple

from dateutil import parser
from turbohtml import Document

from flowstone.content.text import text_of

MAX_NAME = 200

_AUTHORS = (
    "meta:is([name=author i], [name=citation_author], [name='dc.creator' i], [property='article:author'])",
    "[itemprop~=author] [itemprop~=name], [itemprop~=author]:not([itemscope]), a[rel~=author]",
    ":is(.author-name, .byline .author, .author .fn, .p-author):not(:is(.comment, #comments, aside) *)",
)
_DATES = (
    "meta:is([property='article:published_time'], [name=date i], [name^='dc.date' i], [name=citation_date],"
    "[name=citation_publication_date], [name=pubdate])",
    "[itemprop~=datePublished]",
    "time[pubdate], time.published, time.dt-published, article time[datetime]",
)
_WRITTEN = re.compile(r"Article|Posting|Question|Recipe|Report|WebPage")


class Byline(NamedTuple):
    author: str | None = None
    date: str | None = None  # as 2026-01-31
    language: str | None = None  # a BCP 47 tag


def byline_of(document: Document, header: str = "") -> Byline:
    """`header` is the response's Content-Language."""
    things = _works(document)
    named = {each["@id"]: each for each in things if isinstance(each.get("@id"), str) and "name" in each}
    works = [each for each in things if _WRITTEN.search(str(each.get("@type")))]
    works.sort(key=lambda each: "WebPage" in str(each["@type"]))
    authors = [*(_names(each.get("author"), named) for each in works), *_values(document, _AUTHORS)]
    dates = [*(each.get("datePublished") for each in works), *_values(document, _DATES)]
    root = document.select_one("html")
    declared = (root.attr("lang") or root.attr("xml:lang")) if root is not None else None
    return Byline(
        next(filter(None, map(author_of, authors)), None),
        next(filter(None, map(date_of, dates)), None),
        language_of(declared or "") or language_of(header),
    )


def author_of(text: str) -> str | None:
    name = re.sub(r"(?i)^(?:written |posted )?by:? ", "", " ".join(text.split()))
    return name if 0 < len(name) <= MAX_NAME and "://" not in name else None


def date_of(text: object) -> str | None:
    """None where the day or the year is missing, or day and month could be either way round."""
    written = text.strip()[:100] if isinstance(text, str) else ""
    with contextlib.suppress(ValueError, OverflowError):
        if iso := re.match(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)", written):
            return date(*map(int, iso.groups())).isoformat()
        readings = {
            parser.parse(written, default=default, dayfirst=first, ignoretz=True).date()
            for default, first in ((datetime(2000, 1, 1), False), (datetime(2001, 3, 3), True))
        }
        return readings.pop().isoformat() if len(readings) == 1 else None
    return None


def language_of(tag: str) -> str | None:
    first, *rest = tag.strip().replace("_", "-").split("-")
    is_tag = re.fullmatch(r"[A-Za-z]{2,3}(?:-[A-Za-z0-9]{2,8}){0,4}", "-".join([first, *rest]))
    return "-".join([first.lower(), *rest]) if is_tag else None


def _works(document: Document) -> list[dict[str, Any]]:
    found: list[Any] = []
    for script in document.select("script[type='application/ld+json']"):
        with contextlib.suppress(ValueError, RecursionError):
            found += _listed(json.loads(script.text, strict=False))
    found += [inner for each in found if isinstance(each, dict) for inner in _listed(each.get("@graph"))]
    return [each for each in found if isinstance(each, dict)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _names(authors: Any, named: dict[str, Any]) -> str:
    people = (
        named.get(str(each.get("@id")), each).get("name") if isinstance(each, dict) else each
        for each in _listed(authors)
    )
    joined = ", ".join(dict.fromkeys(name for name in people if isinstance(name, str) and name))
    return html.unescape(joined).encode(errors="replace").decode()


def _values(document: Document, selectors: tuple[str, ...]) -> list[str]:
    found = (each for each in map(document.select_one, selectors) if each is not None)
    return [each.attr("content") or each.attr("datetime") or text_of(each) for each in found]
