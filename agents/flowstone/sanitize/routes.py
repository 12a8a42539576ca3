"""Tells the hash routes of a page, each of which is a page of its own, from its ordinary anchors."""

import functools
from urllib.parse import unquote

from turbohtml import Document

from flowstone.urls.identity import route_of, url_key


class Router:
    def __init__(self, document: Document, url: str, *, rendered: bool) -> None:
        self._document = document
        self._url = url
        self._rendered = rendered or bool(route_of(url))

    def is_route(self, fragment: str) -> bool:
        """Takes one that starts with "/" or "!", from a link to this same document."""
        # href="#!" is a common way to write a button that goes nowhere.
        return fragment != "!" and self._is_scripted and unquote(fragment) not in self._anchors

    def section(self, target: str) -> str | None:
        """The anchor meant by "#/this-route?id=heading", which is how Docsify links within a page."""
        route, sign, name = target.partition("?id=")
        is_here = sign and "#" in route and url_key(route) == url_key(self._url.partition("?id=")[0])
        return f"#{name}" if is_here and unquote(name) in self._anchors else None

    @functools.cached_property
    def _is_scripted(self) -> bool:
        return self._rendered or self._document.select_one("script") is not None

    @functools.cached_property
    def _anchors(self) -> set[str | None]:
        named = self._document.select("[id], a[name]")
        return {element.attr(name) for element in named for name in ("id", "name")}
