"""Opens the sources that rules run on, URLs or saved files, and follows the links that the rules select."""

import contextlib
import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit

from flowstone.events.errors import InputError
from flowstone.events.facts import Request
from flowstone.events.seed import Options, RenderMode
from flowstone.events.work import Ref
from flowstone.extract.healing.templates import ALIKE, likeness, markup_of
from flowstone.extract.source import Source, is_json, is_readable, may_be_json, source_of
from flowstone.fetch import TierChoice
from flowstone.fetch.page import FetchError, Page
from flowstone.settings import Settings
from flowstone.settings.quantities import counted
from flowstone.urls.identity import page_url, resolve, seed_url, split, url_key
from flowstone.urls.requests import REPEATED, STOPPED, identity
from flowstone.urls.scope import Scope

if TYPE_CHECKING:
    from flowstone.extract.rules.rule import Rule
    from flowstone.extract.runner import Runner
    from flowstone.fetch.visitor import BlockingVisitor

MAX_SIBLINGS = 3
DETAILS_KEPT = 64  # for rows that share one
MAX_FILE = 32 << 20  # as for a page in a crawl

_TIERS: dict[RenderMode, TierChoice] = {"auto": "auto", "always": "browser", "never": "http"}


class Sources(contextlib.ExitStack):
    """URLs share cookies and a browser, and take a Visitor's `options`. A saved file never meets either."""

    def __init__(
        self,
        settings: Settings,
        given: Sequence[str | Path | Page],
        follow: bool = False,
        output: Path | None = None,
        base_url: str | None = None,
        render: RenderMode = "auto",
        **options: Any,
    ) -> None:
        super().__init__()
        # A slip in the last source is found before the first is fetched.
        urls = [seed_url(str(each)) for each in given if _is_url(each)]
        files = [Path(each) for each in given if not (isinstance(each, Page) or _is_url(each))]
        for file in files:
            if not file.exists():
                raise InputError(f"There is no file {file}. A URL starts with https:// or http://.")
            if file.is_dir():
                raise InputError(f"{file} is a folder. Name the pages in it, as in {file / '*.html'}.")
            if output and output.is_file() and output.samefile(file):
                raise InputError(f"-o {output} would overwrite a SOURCE.")
        if follow and not urls:
            raise InputError("--follow needs a URL as SOURCE: a saved file's links are never fetched.")
        if base_url and not files:
            raise InputError("--base-url gives a saved file its address, and no SOURCE is a file.")
        if render not in _TIERS:
            raise InputError(f"render={render!r}: choose from {', '.join(_TIERS)}.")
        self.warnings: list[str] = []
        self.missing = 0
        self._given, self._follow, self._base_url = given, follow, base_url and seed_url(base_url)
        self._tier, self._settings, self._options = _TIERS[render], settings, options
        self._read: set[str] = set()

    @cached_property
    def _visitor(self) -> "BlockingVisitor":
        from flowstone.fetch.visitor import BlockingVisitor, Visitor

        return self.enter_context(
            BlockingVisitor(Visitor(self._tier, settings=self._settings, **self._options))
        )

    def open(
        self,
        source: str | Path | Page,
        linked_from: Page | None = None,
        rules: "Sequence[Rule]" = (),
        request: Request | None = None,
    ) -> Page:
        if isinstance(source, Page):
            return source
        if _is_url(source):
            return self._visitor.visit(str(source), linked_from, rules, request)
        return _saved(Path(source), self._base_url)

    def pages_like(self, page: Page) -> list[Source]:
        """A few that it links to, at addresses of the same shape, and that are built as it is."""
        source, found = source_from(page), list[Source]()
        links = (resolve(link.attr("href") or "", source.base_url) for link in source.root.select("a[href]"))
        alike = [
            url
            for url in dict.fromkeys(map(page_url, filter(None, links)))
            if _shape(url) == _shape(page.url)
        ]
        ours = markup_of(source)
        for url in [each for each in alike if url_key(each) != url_key(page.url)][: 2 * MAX_SIBLINGS]:
            with contextlib.suppress(FetchError, InputError):
                if (
                    len(found) < MAX_SIBLINGS
                    and (other := source_from(self.open(url, page))).document is not None
                ):
                    found += [other] * (likeness(ours, markup_of(other)) >= ALIKE)
        return found

    def rows(self, runner: "Runner", max_pages: int) -> Iterator[dict[str, Any]]:
        acting = [rule.name for rule in runner.rules if rule.actions]
        if acting and self._tier == "http":
            raise InputError(
                f'The rule "{acting[0]}" has "actions", which need a browser, and render is never.'
            )
        for source in self._given:
            if _is_url(source):
                yield from self._walk(str(source), runner, max_pages)
            else:
                yield from runner.read(source_from(self.open(source)), follow=False)[0]
        yield from runner.rest()

    def _walk(self, start: str, runner: "Runner", max_pages: int) -> Iterator[dict[str, Any]]:
        """Like a crawl with rules, it keeps to the hosts of the seed's scope."""
        seed, hosts = seed_url(start), set[str]()
        asked = {
            identity(seed, r.request): r.request for r in runner.rules if r.request and r.applies_to(seed)
        }
        firsts = [Ref(url, "page", request=each) for url, each in asked.items()] or [Ref(seed, "page")]
        waiting: deque[tuple[Ref, Page | None]] = deque((ref, None) for ref in firsts)
        queued, outside = {url_key(ref.url) for ref in firsts}, set[str]()
        paged = set(queued)  # by the seed or by `next`
        details = lru_cache(maxsize=DETAILS_KEPT)(partial(self._detail, runner, hosts))
        for _ in range(max_pages):
            if not waiting:
                break
            ref, referrer = waiting.popleft()
            page = self._fetch(ref, referrer, runner, is_only=len(self._given) == len(firsts) == 1)
            if page is None or (
                referrer and url_key(page.url) in self._read
            ):  # a redirect to a page that was read
                continue
            self._read.add(url_key(page.url))
            hosts |= set() if hosts else set(Scope.of(seed, Options(), page.url).hosts)
            trail = Page(page.url, b"", private=page.private)  # the queue holds no body
            for each in (page, *(each for each in page.data if url_key(each.url) not in self._read)):
                self._read.add(url_key(each.url))
                follows = self._follow and split(page.url).host in hosts
                rows, links = runner.read(
                    source_from(each),
                    follows,
                    each.request,
                    each.headers.items(),
                    partial(details, page.private),
                )
                yield from rows
                for link in links:
                    key, is_next = url_key(link.url), link.request is not None
                    if link.refusal or (is_next and key in paged):
                        self._stop(each.url, link.refusal or REPEATED)
                    elif split(link.url).host not in hosts:
                        outside.add(link.url)
                        self.missing += is_next
                    elif key not in queued and key not in self._read:
                        queued.add(key)
                        paged |= {key} if is_next else set()
                        waiting.append((link, trail))
        if outside:
            self.warnings.append(f"{start}: {counted(len(outside), 'link')} to other hosts not followed.")
        if waiting:
            left = counted(len(waiting), "link")
            self.warnings.append(f"{start}: stopped at --max-pages {max_pages}, with {left} not followed.")
            self.missing += any(ref.request for ref, _ in waiting)

    def _fetch(self, ref: Ref, referrer: Page | None, runner: "Runner", is_only: bool = False) -> Page | None:
        """A page that rules can read, or else a warning."""
        try:
            page = self.open(ref.url, referrer, runner.rules, ref.request)
            if not page.is_html:
                source_from(page)
        except (FetchError, InputError) as error:
            if is_only and not referrer:
                raise
            status, request = getattr(error, "status", None), ref.request or Request()
            if not (request.is_guess and status in (404, 410)):
                self.warnings.append(str(error))
                self.missing += not referrer or request.page > 0 or getattr(error, "is_curable", False)
            return None
        if page.damage and page.damage.startswith(STOPPED):
            self._stop(page.url, page.damage)
        return page

    def _detail(self, runner: "Runner", hosts: set[str], is_private: bool, url: str) -> Source | None:
        if split(url).host not in hosts:
            return None
        request = next(rule.detail_request for rule in runner.rules if rule.detail)
        page = self._fetch(Ref(url, "page", request=request), Page(url, b"", private=is_private), runner)
        return source_from(page) if page else None

    def _stop(self, url: str, reason: str) -> None:
        self.warnings.append(f"{url}: {reason}.")
        self.missing += reason != REPEATED


def _shape(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    first, *rest = parts.path.strip("/").split("/")
    return parts.netloc, first if rest else "", len(rest), sorted(parse_qs(parts.query))


def _is_url(source: object) -> bool:
    return isinstance(source, str) and re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", source) is not None


def source_from(page: Page) -> Source:
    body, charset = page.content
    is_text = page.media_type.startswith("text/") or "xml" in page.media_type
    is_data = is_json(page.media_type) or (is_readable(page.media_type, len(body)) and may_be_json(body))
    if not (page.is_html or is_data or is_text):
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
    if "\0" in head and head[0] != "<":
        raise InputError(f"{path} is binary. A SOURCE is HTML or JSON, and not compressed.")
    holds_json = path.suffix.lower() == ".json" or (
        path.suffix.lower()[:4] != ".htm" and head[:1] in ("{", "[")
    )
    markup = "application/xhtml+xml" if path.suffix.lower() == ".xhtml" else "text/html"
    return Page(url, body, "application/json" if holds_json else markup, fetched_at=saved_at)
