"""URLs that belong together: the queries of one path, and paths that differ only in their numbers."""

import re

from flowstone.urls.identity import url_key

_DIGITS = re.compile(r"\d+")


def place(url: str) -> str:
    """The URL's key without its query or route."""
    return url_key(url).partition("#")[0].partition("?")[0]


def is_sequel(url: str, link: str) -> bool:
    """True if they differ only in their numbers, as the months of a calendar do."""
    return _DIGITS.sub("0", url) == _DIGITS.sub("0", link)


def in_series(url: str, link: str) -> bool:
    """Whether a link of the page at `url` leads to another page of its series."""
    return url_key(url) != url_key(link) and (place(url) == place(link) or is_sequel(url, link))


def parameters(url: str) -> set[str]:
    """Each "name=value" of the query that counts for the URL's identity."""
    return set(filter(None, url_key(url).partition("#")[0].partition("?")[2].split("&")))
