"""What a player needs beyond the responses as served.

The library that pywb uses for it is under the AGPL, so the tests compare the two.

A crawl keeps no scripts, so a page that they drew would replay empty. It fetches one spelling of each URL,
so links to the others would lead nowhere. And a player tells URLs apart by neither fragment nor case.
"""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import quote, quote_from_bytes, unquote_to_bytes

import msgspec

from flowstone.archive.contents import Catalog, Contents
from flowstone.events.derived import Document
from flowstone.events.facts import Asset, Page, Redirect
from flowstone.exchange.stored import StoredCrawl
from flowstone.sanitize.slots import Table
from flowstone.urls.identity import route_of, split, without_fragment

_UNESCAPED = "!\"$&'()*+,/:;<=>?@[\\]^`{|}"
_PATH_SESSIONS = (
    re.compile(r"(.*/)\((?:[a-z]\([0-9a-z]{24}\))+\)/([^?]+\.aspx.*)"),
    re.compile(r"(.*/)\([0-9a-z]{24}\)/([^?]+\.aspx.*)"),
)
_QUERY_SESSIONS = tuple(
    re.compile(f"(.*){parameter}(?:&(.*))?")
    for parameter in (
        "jsessionid=[0-9a-z]{32}",
        "phpsessid=[0-9a-z]{32}",
        "sid=[0-9a-z]{32}",
        "aspsessionid[a-z]{8}=[a-z]{24}",
        "cfid=[^&]+&cftoken=[^&]+",
    )
)


def search_key(url: str) -> str:
    parts = split(without_fragment(url))
    port = parts.host.rpartition(parts.hostname)[2].removeprefix("]")
    name = re.sub(r"^www\d*\.", "", parts.hostname.replace("..", ".").strip("."))
    path = _without(_PATH_SESSIONS, _flattened(_respelled(parts.path)))
    query = _without(_QUERY_SESSIONS, _respelled(parts.query))
    query = "&".join(sorted(query.split("&"), key=lambda pair: pair.split("=", 1)))
    host = ",".join(reversed(name.split(".")))
    return f"{host}{port}){path.removesuffix('/') or '/'}{'?' if query else ''}{query}"


def _respelled(text: str) -> str:
    data = text.encode()
    while (plain := unquote_to_bytes(data)) != data:
        data = plain
    return quote_from_bytes(data, _UNESCAPED).lower()


def _flattened(path: str) -> str:
    """Dot segments can be back once escapes are undone."""
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == ".." and kept:
            kept.pop()
        elif segment != ".":
            kept.append(segment)
    return "/" + "/".join([*filter(None, kept[:-1]), *kept[-1:]])


def _without(sessions: tuple[re.Pattern[str], ...], text: str) -> str:
    for session in sessions:
        if found := session.fullmatch(text):
            text = found[1] + (found[2] or "")
    return text


class Shown(NamedTuple):
    """Where and when a player finds a capture."""

    capture: Page | Asset
    url: str
    second: int
    rendered: Document | None  # the script-free form, which stands in for what was served

    @property
    def is_as_served(self) -> bool:
        return not self.rendered and (self.url, self.second) == (self.capture.url, int(self.capture.at))


def address(url: str) -> str:
    """A hash route moves into the query, as search engines once had it."""
    base, route = without_fragment(url), route_of(url)
    return f"{base}{'&' if '?' in base else '?'}_escaped_fragment_={quote(route[1:])}" if route else base


class Playback:
    def __init__(self, crawl: StoredCrawl, responses: list[Page | Asset | Redirect]) -> None:
        self._crawl = crawl
        captures = {each.id: each for each in responses if not isinstance(each, Redirect)}
        self._redirects = {each.url: each.target for each in responses if isinstance(each, Redirect)}
        self._documents = {
            each.capture_id: each
            for each in crawl.reader.events(Document, crawl.derivation)
            if each.capture_id in captures
            and each.sha256
            and crawl.has(each.url, each.sha256, each.slots_sha256)
        }
        self._catalog = Catalog(Contents(crawl.seeds, 0, self._documents.values(), self._redirects))
        self.shown = {each.capture.id: each for each in self._place(captures.values())}

    def find(self, url: str) -> Shown | None:
        item = self._catalog.find(url)
        return self.shown[item.document.capture_id] if item else None

    def body(self, shown: Shown) -> Iterable[bytes]:
        bodies = self._crawl.bodies
        if not (shown.rendered and shown.rendered.sha256):
            return bodies.chunks(shown.capture.sha256)
        return self._with_routes(bodies.get(shown.rendered.sha256), self._slots(shown.rendered))

    def aliases(self) -> Iterator[tuple[str, Shown]]:
        """The URLs that are linked or redirected to, and were captured under another spelling."""
        named = {*self._crawl.seeds, *self._redirects.values()}
        for document in self._documents.values():
            named.update(target.url for target in self._slots(document).targets)
        known = {*self._redirects, *(each.url for each in self.shown.values())}
        for url in sorted(set(map(without_fragment, named)) - known):
            if shown := self.find(url):
                yield url, shown

    def _place(self, captures: Iterable[Page | Asset]) -> Iterator[Shown]:
        """Of two bodies under one key, such as /Page and /page, pywb can choose only by their time."""
        latest: dict[str, tuple[int, str]] = {}
        for capture in captures:
            url, second = address(capture.url), int(capture.at)
            is_rendered = isinstance(capture, Page) and capture.is_rendered
            rendered = self._documents.get(capture.id) if is_rendered else None
            key, content = search_key(url), (rendered and rendered.sha256) or capture.sha256
            if key in latest:
                second = max(second, latest[key][0] + (content != latest[key][1]))
            latest[key] = second, content
            yield Shown(capture, url, second, rendered)

    def _slots(self, document: Document) -> Table:
        if not document.slots_sha256:
            return Table([], [], [])
        return msgspec.msgpack.decode(self._crawl.bodies.get(document.slots_sha256), type=Table)

    def _with_routes(self, body: bytes, slots: Table) -> Iterator[bytes]:
        done, edges = 0, accumulate(slots.lengths)
        for number, start, end in zip(slots.numbers, edges, edges, strict=True):
            url = slots.targets[number].url
            if route_of(url) and (shown := self.find(url)):
                yield body[done:start] + html.escape(shown.url).encode()
                done = end
        yield body[done:]
