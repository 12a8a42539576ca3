"""Recognizes URL spaces that never end."""

import re
from collections.abc import Iterable

from flowstone.events.base import event_id
from flowstone.urls.identity import split

MOST_SEGMENTS = 64
MOST_ECHOES = 3
LONGEST_VARIANT = 2000

_DIGITS = re.compile(r"\d+")


def lineage(url: str, links: Iterable[str], inherited: tuple[str, int]) -> tuple[str, int]:
    """The shape of a page's links into folders below it, and how many ancestors in a row had it.

    A server that answers every path with one page gives the same shape at every level.
    """
    folder = _folder(url)
    below = sorted(link[len(folder) :] for link in links if descends(url, link))
    shape = event_id(*below)[:8] if below else ""
    return shape, inherited[1] + 1 if shape and shape == inherited[0] else 0


def descends(url: str, link: str) -> bool:
    folder = _folder(url)
    return link.startswith(folder) and len(_folder(link)) > len(folder)


def place(url: str) -> str:
    """The URL without its scheme and query."""
    parts = split(url)
    return parts.host + parts.path


def is_sequel(url: str, link: str) -> bool:
    """True if they differ only in their numbers, as the months of a calendar do."""
    return _DIGITS.sub("0", url) == _DIGITS.sub("0", link)


def reason(link: str, echoes: int, run: int, variants: int, limit: int) -> str | None:
    """`variants` counts the queries that the link's path has offered for itself, if this is one more."""
    if echoes >= MOST_ECHOES or split(link).path.count("/") > MOST_SEGMENTS:
        return "crawler trap: the same relative links lead one folder deeper without end"
    if variants and (len(link) > LONGEST_VARIANT or "%25252525" in link):
        return "crawler trap: the page links to itself with an ever longer query"
    if variants > limit:
        return f"crawler trap: the page links to over {limit} variants of itself (--max-variants raises this)"
    if run > limit:
        return f"crawler trap: a chain of over {limit} numbered pages (--max-variants raises this)"
    return None


def _folder(url: str) -> str:
    address = url.partition("?")[0]
    return address[: address.rindex("/") + 1]
