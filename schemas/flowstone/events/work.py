"""Messages between the frontier and its workers. They are not for consumers, and they expire."""

from typing import Any, Literal

import msgspec

from flowstone.events.base import Event
from flowstone.events.facts import Asset, Headers, Page, Request, Tier, Use
from flowstone.events.seed import Options, Seed

Purpose = Literal["page", "frame", "style", "asset", "robots", "sitemap"]
# Who asks that a link be left: the link itself, or the page for all its links.
Nofollow = Literal["", "link", "page"]

NOT_A_FILE = "a web page came instead of"  # opens the reason for such a failure


class Ref(msgspec.Struct, frozen=True, array_like=True):
    """An absolute http(s) URL, with no fragment, that a body refers to."""

    url: str
    use: Use | Literal["sitemap"]
    followed: bool = False  # a rule's `follow` chose it
    nofollow: Nofollow = ""
    is_download: bool = False  # its link says so
    request: Request | None = None
    refusal: str = ""  # why a rule does not go on to it


class Hint(msgspec.Struct, frozen=True):
    """A lesson, as a crawl is given it. It is `proven` if a crawl learned it, and not a user."""

    lesson: str
    value: dict[str, Any]
    proven: bool = False


class Study(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a template's samples have shown. For features, see content/template.py."""

    samples: int = 0
    patch: str | None = None  # the hash of what its scripts do to every page
    watched: tuple[str, ...] = ()  # the features that its scripts look for
    plain: tuple[str, ...] = ()  # of those, the ones that a page can have and do without a browser
    drawn: tuple[str, ...] = ()  # and the ones that it cannot

    def unknown(self, features: tuple[str, ...]) -> set[str]:
        """Those that scripts may act on, and that no sample had."""
        watched = set(self.watched)
        return {each for each in features if each in watched or each[0] == "!"}.difference(
            self.plain, self.drawn
        )


class Fetch(Event, frozen=True, kw_only=True, tag="fetch"):
    """A lease on one URL. It is void after `deadline`, unless renewed."""

    site: str  # the key that leads back to the crawl's frontier
    key: str
    url: str
    purpose: Purpose
    attempt: int
    deadline: float
    options: Options
    referrer: str | None = None
    allow_private: bool = False
    tier: Tier = "http"
    earlier: "Captured | None" = None  # from the last snapshot
    lane: str | None = None  # the id of an earlier fetch, behind which this one waits for its turn
    request: Request | None = None
    watched: bool = False  # an earlier lease went unanswered, so the worker renews this one before it starts

    @property
    def is_reuse(self) -> bool:
        """A crawl that is continued asks for nothing that it has."""
        return self.earlier is not None and self.options.previous == self.crawl_id


class Captured(msgspec.Struct, frozen=True, kw_only=True, tag_field="outcome", tag="captured"):
    """A whole 2xx body, already in the body store."""

    status: int
    headers: Headers
    media_type: str
    charset: str | None
    sha256: str
    bytes: int
    is_page: bool
    title: str = ""
    rendered_sha256: str | None = None
    refs: tuple[Ref, ...] = ()
    template: str = ""  # set where only a browser can tell whether the page's scripts matter
    features: tuple[str, ...] = ()  # likewise
    study: Study | None = None  # of its template, once this page has been a sample
    tags: tuple[str, ...] = ()  # of a seed's page: what its site is made with
    guided: bool = False  # its links are only those that a rule follows
    static: bool = False  # see facts.Page
    unrendered: str | None = None  # likewise, as are the next two
    patch_sha256: str | None = None
    damage: str | None = None
    # See sanitize/fingerprints.py.
    fingerprint: str = ""  # of the page as served
    rendered_fingerprint: str = ""
    passages: tuple[int, ...] = ()  # only of a page that links to others of its series
    loaded: "dict[str, Captured]" = {}  # by URL: files of the page that the browser had already
    data: "dict[str, Captured]" = {}  # likewise: the JSON that its scripts fetched, and that a rule matches


class Redirected(msgspec.Struct, frozen=True, kw_only=True, tag_field="outcome", tag="redirected"):
    status: int
    target: str
    fragment: str = ""  # with its "#"


class Listed(msgspec.Struct, frozen=True, kw_only=True, tag_field="outcome", tag="listed"):
    """The text of a robots.txt (empty where there is none), or the URLs in a sitemap."""

    text: str = ""
    refs: tuple[Ref, ...] = ()


class Failed(msgspec.Struct, frozen=True, kw_only=True, tag_field="outcome", tag="failed"):
    reason: str
    retry: bool
    status: int | None = None
    retry_after: float | None = None  # seconds
    # challenge: a block or challenge page. forbidden: a plain 403. session: it is missing or has ended.
    block: Literal["challenge", "forbidden", "session"] | None = msgspec.field(default=None, name="wall")
    curable: bool = False  # a later crawl may succeed, though another try now would not
    refs: tuple[Ref, ...] = ()  # of a page that is blank but for its navigation
    quote: str = ""  # the start of an error's body, for a caller that waits for it

    @property
    def is_trouble(self) -> bool:
        """Whether it says something of the host, as a 404 does not."""
        return self.retry or self.block is not None


LEASE = 10.0  # seconds from a release or a renewal
RENEW_EVERY = 3.0

Outcome = Captured | Redirected | Listed | Failed


class Visit(Event, frozen=True, kw_only=True, tag="visit"):
    key: str
    url: str
    attempt: int
    stage: Literal["fetch", "render"]
    outcome: Outcome
    took: float = 0  # seconds, for an answer over plain HTTP
    similar_site: Hint | None = msgspec.field(default=None, name="kin")  # added by the frontier's agent


class Renewal(Event, frozen=True, kw_only=True, tag="renewal"):
    key: str
    attempt: int
    handed_back: bool = False  # its turn did not come, and nothing was asked


class Render(Event, frozen=True, kw_only=True, tag="render"):
    """A URL that needs a browser, with its lease. Without `served`, the browser fetches it too."""

    fetch: Fetch
    served: Captured | None
    study: Study | None = None  # of its template so far, where the page is a sample


class Start(Event, frozen=True, kw_only=True, tag="start"):
    """A checked seed. `private` has a URL of each host whose seeds may reach private addresses."""

    site: str
    urls: tuple[str, ...]
    private: tuple[str, ...] = ()
    refused: dict[str, str] = {}  # a URL of each such host, and the reason
    hints: dict[str, Hint] = {}  # by "SITE SUBJECT"
    requests: tuple[tuple[Request, tuple[int, ...]], ...] = ()  # of rules, with the numbers of their seeds
    notes: tuple[str, ...] = ()
    round: int = 0
    options: Options


class Derive(Event, frozen=True, kw_only=True, tag="derive"):
    """A capture that a replay wants derived again."""

    derivation: str
    capture: Page | Asset


class Stop(Event, frozen=True, kw_only=True, tag="stop"):
    abandon: bool = False


class Tick(Event, frozen=True, kw_only=True, tag="tick"):
    pass


class Spilled(Event, frozen=True, kw_only=True, tag="spilled"):
    """Stands for a message too large for Kafka, which waits in the body store."""

    sha256: str


class Progress(Event, frozen=True, kw_only=True, tag="progress"):
    pages: int
    assets: int
    failures: int
    pending: int
    bytes: int
    notes: tuple[str, ...] = ()


class Schedule(Event, frozen=True, kw_only=True, tag="schedule"):
    """`crawl_id` is for its first crawl. With no `seed`, it ends the schedule."""

    schedule_id: str
    seed: Seed | None


class Run(Event, frozen=True, kw_only=True, tag="run"):
    """A schedule's newest crawl. The next is due one interval after `at`."""

    schedule_id: str
    since: float  # when the schedule was last set
    earlier: tuple[str, ...] = ()  # its other crawls that are still there, oldest first
