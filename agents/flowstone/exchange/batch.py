"""Gathers recorded responses, one a URL, and turns them into the facts of a crawl."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import IO, Any, NamedTuple

from msgspec.structs import replace

from flowstone.events.base import Event, event_id
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Asset, CrawlFetched, CrawlStarted, Failure, Page, Redirect, Use
from flowstone.events.seed import Options
from flowstone.events.work import Captured, Failed, Fetch, Outcome, Redirected
from flowstone.storage.bodies import BodyStore
from flowstone.urls.identity import page_url, resolve, split
from flowstone.web.capture import capture

OPTIONS = Options(render="never", no_memory=True)
MAX_URL = 8192

_MERIT = {Captured: 2, Redirected: 1, Failed: 0}
_MAX_HOPS = 32


class Found(NamedTuple):
    at: float
    outcome: Outcome


class Mention(NamedTuple):
    """The first reference to a URL, in the order of the file."""

    referrer: str | None = None
    depth: int = 0
    use: Use | None = None


@dataclass
class ImportBatch:
    """`notes` tells the user what was left out."""

    bodies: BodyStore
    seeds: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    found: dict[str, Found] = field(default_factory=dict)
    mentions: dict[str, Mention] = field(default_factory=dict)

    def store(self, url: str, status: int, headers: list[tuple[str, str]], body: IO[bytes]) -> Outcome:
        """Reads a whole, decompressed 2xx body as a crawl would."""
        mention = self.mentions.setdefault(url, Mention())
        fetch = Fetch(
            id="",
            crawl_id="",
            site="",
            key="",
            at=0,
            url=url,
            purpose="style" if mention.use == "style" else "page",
            attempt=0,
            deadline=0,
            options=OPTIONS,
            referrer=url,
        )
        try:
            outcome = capture(self.bodies, fetch, url, status, headers, body).outcome
        except OutageError:
            raise
        except FlowstoneError as error:
            return Failed(reason=str(error), retry=False)
        if not isinstance(outcome, Captured):
            return outcome
        for ref in outcome.refs:
            if ref.url not in self.mentions and ref.use != "sitemap":
                self.mentions[ref.url] = Mention(url, mention.depth + (ref.use == "page"), ref.use)
        return replace(outcome, refs=())

    def add(self, url: str, at: float, outcome: Outcome) -> None:
        """A body outranks a redirect, and that an error. Among equals the latest wins."""
        if len(url) > MAX_URL or (isinstance(outcome, Failed) and _is_robots(url)):
            return
        old = self.found.get(url)
        if old is None or (_MERIT[type(outcome)], at) >= (_MERIT[type(old.outcome)], old.at):
            self.found[url] = Found(at, outcome)

    def start_urls(self) -> tuple[str, ...]:
        """Those that the file names, or else its first URL that leads to a page. Empty with no body."""
        ends = {url: end for url in self.found if (end := self._final_url(url))}
        if not ends:
            return ()
        first = min(ends, key=lambda url: (not ends[url].is_page, _is_robots(url)))
        return tuple(dict.fromkeys(self.seeds)) or (first,)

    def facts(self, crawl_id: str, options: Options, now: float) -> list[Event]:
        """From CrawlStarted to CrawlFetched. Each response keeps the time at which it was recorded."""
        urls = self.start_urls()
        facts = [self._fact(crawl_id, options, url, found) for url, found in self.found.items()]
        counts = Counter(map(type, facts))
        crawl: dict[str, Any] = {"crawl_id": crawl_id, "at": now, "urls": urls, "options": options}
        fetched = CrawlFetched(
            id=event_id(crawl_id, "fetched"),
            **crawl,
            pages=counts[Page],
            assets=counts[Asset],
            redirects=counts[Redirect],
            failures=counts[Failure],
        )
        return [CrawlStarted(id=event_id(crawl_id, "start"), url=urls[0], **crawl), *facts, fetched]

    def _final_url(self, url: str) -> Captured | None:
        for _ in range(_MAX_HOPS):
            outcome = self.found[url].outcome if url in self.found else None
            if not isinstance(outcome, Redirected):
                return outcome if isinstance(outcome, Captured) else None
            url = outcome.target
        return None

    def _fact(self, crawl_id: str, options: Options, url: str, found: Found) -> Event:
        outcome, (referrer, depth, use) = found.outcome, self.mentions.get(url, Mention())
        fields: dict[str, Any] = {"id": event_id(crawl_id, "import", url), "crawl_id": crawl_id}
        fields |= {"at": found.at, "url": url}
        if isinstance(outcome, Redirected):
            return Redirect(**fields, status=outcome.status, target=outcome.target + outcome.fragment)
        fields["referrer"] = referrer
        if isinstance(outcome, Failed):
            return Failure(**fields, stage="fetch", reason=outcome.reason, status=outcome.status, use=use)
        assert isinstance(outcome, Captured)
        names = ("status", "headers", "media_type", "charset", "sha256", "bytes")
        fields |= {name: getattr(outcome, name) for name in names}
        fields |= {"depth": depth, "rulebook": options.rulebook}
        if not outcome.is_page:
            # Data that no page embeds was asked for by name, so rules may read it.
            return Asset(**fields, use=use or ("page" if outcome.media_type.endswith("json") else "asset"))
        return Page(
            **fields,
            title=outcome.title,
            rendered_sha256=outcome.rendered_sha256,
            static=outcome.static,
            unrendered=outcome.unrendered,
        )


def web_url(text: str) -> str | None:
    url = resolve(text, text)
    return page_url(url) if url else None


def unix_time(text: str) -> float:
    """0 for a date that cannot be read."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return 0.0
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _is_robots(url: str) -> bool:
    return split(url).path == "/robots.txt"
