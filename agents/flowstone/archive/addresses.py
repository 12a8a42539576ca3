"""Gives the files of a folder URLs, and finds the file for a URL as a static web server would."""

import os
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

    def url(self, name: str) -> str:
        # A crawl takes these two for one page, but two files may differ.
        is_twin = name.rpartition("/")[2] == "index.htm" and f"{name}l" in self._names
        return self._base + quote(os.fsencode(name), _UNESCAPED) + ("?htm" if is_twin else "")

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
        for tail in (f"?{_decoded(query)}", "") if query else ("",):
            for ending in _ENDINGS:
                for stem in stems:
                    if (found := stem + tail + ending) in self._names:
                        return self.url(found)
        return url


def _decoded(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))
