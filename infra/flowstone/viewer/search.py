"""The viewer's own routes, and the box that leads to them. No sockets. Safe to share between threads."""

import codecs
import contextlib
import itertools
import json
import re
from functools import cached_property
from urllib.parse import parse_qsl

from flowstone.viewer import markup
from flowstone.viewer.fulltext import FullText, Hits, text_of
from flowstone.viewer.index import snippet
from flowstone.viewer.markup import MAX_QUERY, PAGE_SIZE, Found, Link, Result
from flowstone.viewer.replies import Reply, address, notice, page_policy
from flowstone.viewer.titles import Titles
from flowstone.zim.reader import Entry, Reader
from flowstone.zim.source import ZimError

MAX_SUGGESTIONS = 10
MAX_TITLES_IN_BOX = 2000

_PAGE_NUMBER = re.compile(r"[1-9][0-9]{0,5}")
_OWN_POLICY = re.compile(rb"(<meta\s[^<>]{0,2000}?http-equiv=[\"']?)c(?=ontent-security-policy)", re.I)
_CONTROLS = re.compile(r"[\0-\x1f\x7f]")


class Search:
    """Reads nothing until it is asked."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def answer(self, target: str) -> Reply | None:
        """None for an address that is the archive's to answer."""
        path, _, rest = target.partition("?")
        if not path.startswith("/_flowstone") or path not in (f"{self._root}search", f"{self._root}suggest"):
            return None
        fields = dict(parse_qsl(rest))
        query, page = " ".join(_CONTROLS.sub(" ", fields.get("q", "")).split()), fields.get("page", "1")
        if len(query) > MAX_QUERY:
            return notice(400, f"A query has at most {MAX_QUERY} characters.")
        if not _PAGE_NUMBER.fullmatch(page):
            return notice(400, "The page must be a number from 1 to 999999.")
        return self._suggestions(query) if path.endswith("suggest") else self._results(query, int(page))

    def with_box(self, reply: Reply, host: str) -> Reply:
        """Added after a page's last byte, where it moves nothing and needs no parsing."""
        if reply.status not in (200, 404) or not reply.headers["Content-Type"].startswith("text/html"):
            return reply
        chunks = iter(reply.chunks)
        # A page's own policy, which ours all have, would stop the box. The header does its work.
        first = _OWN_POLICY.sub(rb"\1x", next(chunks, b""))
        is_wide = "utf-16" in reply.headers["Content-Type"].lower()
        box = b"" if is_wide or first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else self._box
        # A policy has no way to name an IPv6 host, which only a tunnel would use.
        action = "'self'" if host.startswith("[") else f"{host}{self._root}search"
        headers = {**reply.headers, "Content-Security-Policy": page_policy(action), "Accept-Ranges": "none"}
        return Reply(reply.status, headers, reply.size + len(box), itertools.chain([first], chunks, [box]))

    @cached_property
    def _root(self) -> str:
        name = "_flowstone"
        while self._reader.has_folder(name):
            name += "_"
        return f"/{name}/"

    @cached_property
    def _titles(self) -> Titles:
        return Titles(self._reader)

    @cached_property
    def _full_text(self) -> FullText:
        return FullText(self._reader, self._titles)

    @cached_property
    def _box(self) -> bytes:
        """An archive's page runs no script, not even ours: the browser suggests from a list in the box."""
        titles: list[str] = []
        with contextlib.suppress(ZimError):  # a damaged listing must not take every page with it
            if len(self._titles) <= MAX_TITLES_IN_BOX:
                titles = [entry.title[:MAX_QUERY] for entry in self._titles]
        return markup.search_box(f"{self._root}search", dict.fromkeys(titles))

    def _suggestions(self, query: str) -> Reply:
        entries, complete = self._titles.suggest(query, MAX_SUGGESTIONS)
        links = [self._link(entry)._asdict() for entry in entries]
        body = json.dumps({"suggestions": links, "complete": complete}).encode()
        return Reply(200, {"Content-Type": "application/json"}, len(body), [body])

    def _results(self, query: str, page: int) -> Reply:
        hits = self._full_text.find(query, (page - 1) * PAGE_SIZE, PAGE_SIZE) if query else Hits([], 0, [])
        titles = self._titles.suggest(query if page == 1 else "", MAX_SUGGESTIONS // 2).entries
        results = [self._result(entry, query) for entry in hits.entries]
        found = Found(query, page, hits.total, [self._link(entry) for entry in titles], results, hits.notes)
        body = markup.results_page(f"{self._root}search", self._name(), found)
        headers = {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": markup.results_policy(),
        }
        return Reply(200, headers, len(body), [body])

    def _name(self) -> str:
        with contextlib.suppress(ZimError):
            if title := self._reader.metadata("Title"):
                return title.decode(errors="replace")
        return self._reader.source.path.name

    def _result(self, entry: Entry, query: str) -> Result:
        try:
            passage = snippet(text_of(self._reader, entry, is_main=True), query, "all")
            if not any(is_hit for _, is_hit in passage):
                passage = snippet(text_of(self._reader, entry), query, "all")
        except ZimError:
            passage = [("This page is damaged.", False)]
        return Result(self._link(entry), self._reader.link_path(entry), passage)

    def _link(self, entry: Entry) -> Link:
        return Link(entry.title, address(self._reader, entry))
