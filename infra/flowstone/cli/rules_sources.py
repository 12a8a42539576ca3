"""Turns a SOURCE on the command line, a URL or a saved file, into a page."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from flowstone.events.errors import InputError
from flowstone.events.seed import RenderMode
from flowstone.extract.source import Source, is_json, source_of
from flowstone.fetch import TierChoice
from flowstone.fetch.page import Page
from flowstone.urls.identity import page_url, seed_url

if TYPE_CHECKING:
    from flowstone.fetch.visitor import Visitor

MAX_FILE = 32 << 20  # as for a page in a crawl

_TIERS: dict[RenderMode, TierChoice] = {"auto": "auto", "always": "browser", "never": "http"}


def is_url(source: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", source) is not None


def check_sources(
    sources: Sequence[str], base_url: str | None, follow: bool = False, output: Path | None = None
) -> None:
    """A slip in the last source is found before the first is fetched."""
    for source in sources:
        if is_url(source):
            seed_url(source)
        elif not Path(source).exists():
            raise InputError(f"There is no file {source}. A URL starts with https:// or http://.")
        elif Path(source).is_dir():
            raise InputError(f"{source} is a folder. Name the pages in it, as in {Path(source, '*.html')}.")
        elif output and output.is_file() and output.samefile(source):
            raise InputError(f"-o {output} would overwrite a SOURCE.")
    if follow and not any(map(is_url, sources)):
        raise InputError("--follow needs a URL as SOURCE: a saved file's links are never fetched.")
    if base_url and all(map(is_url, sources)):
        raise InputError("--base-url gives a saved file its address, and no SOURCE is a file.")


class Sources:
    """Opens sources one at a time. URLs share cookies and a browser; a saved file never meets either."""

    def __init__(
        self,
        base_url: str | None = None,
        render: RenderMode = "auto",
        session: str | None = None,
        robots: bool = True,
        timeout: float = 30,
        delay: float = 0,
    ) -> None:
        self._base_url = page_url(seed_url(base_url)) if base_url else None
        self._tier, self._session, self._robots = _TIERS[render], session, robots
        self._timeout, self._delay = timeout, delay
        self._runner = asyncio.Runner()
        self._visitor: Visitor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._visitor:
            with self._runner:
                self._runner.run(self._visitor.close())

    def open(self, source: str, linked_from: Page | None = None) -> Page:
        if not is_url(source):
            return _saved(Path(source), self._base_url)
        if self._visitor is None:
            from flowstone.fetch.visitor import Visitor

            self._visitor = Visitor(
                self._tier,
                session=self._session,
                robots=self._robots,
                timeout=self._timeout,
                delay=self._delay,
            )
        return self._runner.run(self._visitor.visit(source, linked_from=linked_from))


def one_page(
    source: str, base_url: str | None, render: RenderMode, session: str | None, robots: bool
) -> Page:
    check_sources([source], base_url)
    with Sources(base_url, render, session, robots) as sources:
        return sources.open(source)


def source_from(page: Page) -> Source:
    body, charset = page.content
    if not (
        page.is_html
        or is_json(page.media_type)
        or page.media_type.startswith("text/")
        or "xml" in page.media_type
    ):
        raise InputError(f"{page.url} is {page.media_type}. Rules read HTML and JSON.")
    source = source_of(body, page.url, page.media_type, charset, page.fetched_at)
    if source.root is None:
        page.json()  # raises, with the place of the fault
    return source


def _saved(path: Path, base_url: str | None) -> Page:
    try:
        with path.open("rb") as file:
            body = file.read(MAX_FILE + 1)
        saved_at = path.stat().st_mtime
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(body) > MAX_FILE:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE >> 20} MiB for a page.")
    if not body:
        raise InputError(f"{path} is empty.")
    url = base_url or path.absolute().as_uri()
    head = Page(url, body[:1024], "text/plain").text.lstrip()
    if "\0" in head:
        raise InputError(f"{path} is binary. A SOURCE is HTML or JSON, and not compressed.")
    holds_json = path.suffix.lower() == ".json" or (
        path.suffix.lower()[:4] != ".htm" and head[:1] in ("{", "[")
    )
    markup = "application/xhtml+xml" if path.suffix.lower() == ".xhtml" else "text/html"
    return Page(url, body, "application/json" if holds_json else markup, fetched_at=saved_at)
