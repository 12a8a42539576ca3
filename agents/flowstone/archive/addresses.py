"""Gives the files of a folder URLs, and finds the file for a URL as a static web server would."""

import os
import unicodedata
from collections.abc import Collection
from urllib.parse import quote, unquote_to_bytes

from flowstone.urls.identity import split

_UNESCAPED = "/!$&'()*+,=:@[]"
_ENDINGS = ("", ".html", ".css")  # as wget's --adjust-extension adds them


class Addresses:
    """`base` ends in "/". A name is a path below the folder."""

    def __init__(self, base: str, names: Collection[str]) -> None:
        self._base = base
        self._host, self._prefix = split(base).host, _decoded(split(base).path)
        self._names = names
        self._alike: dict[str, str | None] = {}  # None where several names are spelled alike
        for name in names:
            key = _loosely(name)
            self._alike[key] = None if key in self._alike else name

    def url(self, name: str) -> str:
        # A crawl takes these two for one page, but two files may differ.
        is_duplicate = name.rpartition("/")[2] == "index.htm" and f"{name}l" in self._names
        return self._base + quote(os.fsencode(name), _UNESCAPED) + ("?htm" if is_duplicate else "")

    def serve(self, url: str) -> str:
        """The URL of the file that answers, or else `url` itself."""
        if "#" in url or not url.startswith(("http://", "https://")):
            return url
        _, host, path, query = split(url)
        path = _decoded(path)
        if host != self._host or not f"{path}/".startswith(self._prefix):
            return url
        name = path[len(self._prefix) :].rstrip("/")
        stems = (name, f"{name}/index.html".lstrip("/"), f"{name}/index.htm".lstrip("/"))
        # wget keeps a query in the file's name. Otherwise it only defeats caches, as in "site.css?v=2".
        tails = (f"?{_decoded(query)}", "") if query else ("",)
        wanted = [stem + tail + ending for tail in tails for ending in _ENDINGS for stem in stems]
        exact = (each for each in wanted if each in self._names)
        alike = filter(None, map(self._alike.get, map(_loosely, wanted)))
        found = next(exact, None) or next(alike, None)
        return self.url(found) if found else url


def _loosely(name: str) -> str:
    """As Windows and macOS compare names, so a site made there may link to "Logo.PNG" as "logo.png"."""
    return unicodedata.normalize("NFC", name).lower()


def _decoded(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))
