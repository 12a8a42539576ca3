"""Facts: what happened in a crawl. They are kept for ever, and all else is derived from them."""

import re
from typing import Literal, get_args

import msgspec

from flowstone.events.base import Event, Meta
from flowstone.events.seed import CHUNK_TOKENS, Options

# How a URL was referred to: by a link, as a frame, as a stylesheet, or as any other embedded file.
Use = Literal["page", "frame", "style", "asset"]
Headers = tuple[tuple[str, str], ...]
# How a URL is asked for: impersonated HTTP, a browser, or a browser without automation marks.
Tier = Literal["http", "browser", "stealth"]
TIERS: tuple[Tier, ...] = get_args(Tier)
Verdict = Literal["good", "incomplete", "suspect"]


class CrawlStarted(Event, frozen=True, kw_only=True, tag="crawl_started"):
    """Also sent when a paused crawl resumes. `url` is the first of `urls`."""

    url: str
    urls: tuple[str, ...]
    options: Options
    round: int = 0  # counts the times that a finished crawl was continued
    meta: Meta = None

    @property
    def is_import(self) -> bool:
        return bool(re.fullmatch("import-[0-9a-f]{16}", self.crawl_id))


class CrawlPaused(Event, frozen=True, kw_only=True, tag="crawl_paused"):
    reason: str | None = None  # null when the user stopped it
    round: int = 0
    meta: Meta = None


class CrawlFetched(Event, frozen=True, kw_only=True, tag="crawl_fetched"):
    """Nothing is pending or leased. The counts say how many facts the crawl published."""

    urls: tuple[str, ...]
    options: Options
    pages: int
    assets: int
    redirects: int
    failures: int
    skipped: int = 0  # URLs that a budget left unfetched
    nofollow: int = 0  # URLs left unfetched because every link to them says so
    abandoned: bool = False
    observations: int = 0  # sent to memory as it ended
    round: int = 0
    meta: Meta = None

    @property
    def series(self) -> tuple[str, ...]:
        return self.options.series_of(self.urls)

    @property
    def derivation_id(self) -> str:
        return self.crawl_id

    @property
    def job(self) -> str:
        """Names the work that ends in one `crawl_finished`."""
        return f"{self.derivation_id}.{self.round}" if self.round else self.derivation_id


class CrawlReplayed(CrawlFetched, frozen=True, kw_only=True, tag="crawl_replayed"):
    """Every capture has been sent to be derived again, under the derivation id `replay`."""

    replay: str

    @property
    def derivation_id(self) -> str:
        return self.replay


class CrawlDeleted(Event, frozen=True, kw_only=True, tag="crawl_deleted"):
    pass


class CrawlFinished(Event, frozen=True, kw_only=True, tag="crawl_finished"):
    """The tables are complete and the archive, if any, is written."""

    state: Literal["finished", "suspect", "failed", "abandoned"]
    verdict: Verdict | None = None  # null where it failed or was abandoned
    archive_path: str | None = None
    reason: str | None = None  # why it failed, or why it is not good
    pages: int = 0
    assets: int = 0
    failures: int = 0
    curable: int = 0  # pages missing through errors that a later run may cure
    missing: int = 0  # seeds that failed, and URLs of the last good snapshot that are now failed or worse
    lost: int = 0  # captures whose bodies or events did not survive in storage
    skipped: int = 0
    nofollow: int = 0
    traps: int = 0  # places where the crawl was cut short as a crawler trap
    unrendered: int = 0  # pages kept as served, though they were meant for a browser
    damaged: int = 0  # those, and the pages with any other `damage`
    missing_assets: int = 0
    unindexed: str | None = None  # why the archive has no search index, if one was wanted
    removed: dict[str, int] = {}
    records: int = 0
    report: tuple[str, ...] = ()  # each field's fill rate, by site and rule
    warnings: tuple[str, ...] = ()
    repairs: dict[str, dict[str, str]] = {}  # by rule and field: the selector that healing found
    round: int = 0
    replay: str | None = None  # the derivation id, where a replay has ended and not the crawl
    short_since: float | None = None  # when a crawl of these seeds first fell short in this way
    # URLs that it lacks but that are not known to be gone, each with the last crawl that had it.
    # Null where they are too many for an event.
    carried: dict[str, str] | None = None
    changes: int = 0  # sent to `changes`
    meta: Meta = None

    @property
    def has_results(self) -> bool:
        return self.state in ("finished", "suspect")

    @property
    def is_good(self) -> bool:
        return self.verdict == "good" if self.verdict else self.state == "finished" and not self.curable

    @property
    def is_short(self) -> bool:
        """Whether it lacks something that the user did not choose to leave out."""
        return self.verdict == "suspect" or bool(self.curable or self.missing or self.lost)

    @property
    def job(self) -> str:
        name = self.replay or self.crawl_id
        return f"{name}.{self.round}" if self.round else name


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a rule has a URL asked for."""

    method: str = "GET"
    body: str = ""
    content_type: str = ""
    headers: Headers = ()
    origin: str = ""  # tells the rule's first request, and those after it, from another rule's
    # Of the pages that `next` led through: their number, the last one's items, and how many had none new.
    page: int = 0
    content: str = ""
    stale: int = 0
    is_guess: bool = False  # its number was counted, so a 404 is the end

    @property
    def is_special(self) -> bool:
        """Whether a browser, given only the address, would ask for something else."""
        return self.method != "GET" or bool(self.headers)


class Capture(Event, frozen=True, kw_only=True):
    """A response, before any cleaning. `sha256` names its body in the body store."""

    url: str
    referrer: str | None
    depth: int
    status: int
    headers: Headers
    media_type: str
    charset: str | None  # from the Content-Type header
    sha256: str
    bytes: int
    tier: Tier = "http"
    rulebook: str | None = None  # as in the crawl's options when it was captured
    no_digests: bool = False  # likewise
    chunk_tokens: int = CHUNK_TOKENS  # likewise
    lessons: tuple[str, ...] = ()  # those behind any choice for it that was not the default
    round: int = 0  # of the crawl. Of two events with one id, that of the later round counts.
    request: Request | None = None  # for a POST, `url` then ends in the method and a hash of the body
    meta: Meta = None


class Page(Capture, frozen=True, kw_only=True, tag="page"):
    title: str
    rendered_sha256: str | None = None  # the DOM after scripts ran, as UTF-8
    static: bool = False  # rendering changed nothing that matters, so the page is used as served
    unrendered: str | None = None  # why it is kept as served, though it was meant for a browser
    patch_sha256: str | None = None  # what its template's scripts do, to be done to the served body
    damage: str | None = None  # what a reader can reach on the live page, and not in an archive

    @property
    def is_rendered(self) -> bool:
        """Whether derivations read the rendered body."""
        return self.rendered_sha256 is not None and not self.static


class Asset(Capture, frozen=True, kw_only=True, tag="asset"):
    use: Use = "asset"


class Redirect(Event, frozen=True, kw_only=True, tag="redirect"):
    url: str
    status: int
    target: str


class Failure(Event, frozen=True, kw_only=True, tag="failure"):
    """A URL or an event that was given up on. `crawl_id` is empty where none is known."""

    url: str | None
    stage: str
    reason: str
    status: int | None = None
    referrer: str | None = None
    use: Use | None = None
    curable: bool = False  # a later run may succeed; false for what is broken on the site itself
    derivation: str | None = None  # set where deriving failed, and not fetching
    round: int = 0  # where deriving failed: that of the capture
