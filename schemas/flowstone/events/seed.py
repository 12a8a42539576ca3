"""A request to crawl, as any Kafka client may send it."""

import time
import uuid
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from flowstone.events.base import event_id

CHUNK_TOKENS = 512

CrawlId = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_-]{0,63}\Z")]
Positive = Annotated[int, Meta(ge=1, le=2**62)]
Seconds = Annotated[float, Meta(gt=0, le=1e9)]
SessionName = CrawlId
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Heal = Literal["apply", "suggest", "off"]
RenderMode = Literal["auto", "always", "never"]


class Options(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Every crawl option. Scope and budgets apply to each seed URL by itself."""

    scope_prefix: str | None = None
    exclude: tuple[str, ...] = ()
    subdomains: bool = False
    max_pages: Positive | None = None
    max_depth: Annotated[int, Meta(ge=0, le=2**31)] | None = None
    max_time: Seconds | None = None
    max_bytes: Positive | None = None
    max_variants: Positive = 1000
    priority: Annotated[int, Meta(ge=-1000, le=1000)] = 0

    concurrency: Annotated[int, Meta(ge=1, le=256)] = 8
    delay: Annotated[float, Meta(ge=0, le=86400)] | None = None  # None: none, or what memory knows
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 30
    retries: Annotated[int, Meta(ge=0, le=100)] = 3
    user_agent: Annotated[str, Meta(pattern=r"\A[ -~]{1,500}\Z")] | None = None
    no_robots: bool = False
    no_robots_tags: bool = False  # ignores nofollow and noindex, in links, meta tags and X-Robots-Tag
    no_sitemaps: bool = False
    public_only: bool = False  # refuses private addresses, even on workers that allow them
    session: SessionName | None = None
    credentials: SessionName | None = None  # Set by Flowstone: where the secrets of the seed's URLs are kept.
    render: RenderMode = "auto"
    max_file_bytes: Positive = 2 * 1024**3

    no_archive: bool = False
    no_assets: bool = False
    no_digests: bool = False
    chunk_tokens: Annotated[int, Meta(ge=64, le=8192)] = CHUNK_TOKENS
    no_index: bool = False
    no_memory: bool = False
    no_heal: bool = False
    suggest_repairs: bool = False  # find repairs and offer them, but read the pages by the rules as they are
    strict: bool = False
    meta: dict[str, Any] | None = None
    accept: bool = False  # take the result as the new snapshot, even if it is far worse than the last
    # Set when the crawl starts: the SHA-256 of the rules and fingerprints in force.
    rulebook: str | None = None
    url_list: Sha256 | None = (
        None  # Set by Flowstone: the body with the URLs, if they are too many for an event.
    )
    previous: str | None = None  # Set when the crawl starts: the last snapshot of the same seeds.

    def series_of(self, urls: tuple[str, ...]) -> tuple[str, ...]:
        """What crawls of the same seeds have in common."""
        return (self.url_list,) if self.url_list else urls

    @property
    def heal(self) -> Heal:
        return "off" if self.no_heal else "suggest" if self.suggest_repairs else "apply"


class Seed(Options, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """`url` and `urls` together make one crawl. With a `crawl_id`, sending it again is harmless."""

    url: str | None = None
    urls: tuple[str, ...] = ()
    crawl_id: CrawlId | None = None
    every: Annotated[float, Meta(ge=1, le=1e9)] | None = None  # seconds between a schedule's crawls
    keep: Positive | None = None  # of its snapshots
    extend: bool = msgspec.field(default=False, name="continue")
    rules: tuple[dict[str, Any] | str, ...] = ()  # each as in a rule file, or the text of one

    @property
    def all_urls(self) -> tuple[str, ...]:
        return self.urls if self.url is None else (self.url, *self.urls)

    @property
    def series(self) -> tuple[str, ...]:
        return self.series_of(self.all_urls)

    @property
    def options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in Options.__struct_fields__})


def crawl_id_for(at: float, *unique: object) -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(at))}-{event_id(*unique)[:6]}"


def new_crawl_id() -> str:
    return crawl_id_for(time.time(), uuid.uuid4())
