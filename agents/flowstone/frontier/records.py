"""What the frontier's table holds: a record for each crawl, and an entry for each of its URLs.

Rows outlive a release, so a renamed field keeps its stored name.
"""

from typing import Literal

import msgspec

from flowstone.events.facts import Request, Tier
from flowstone.events.seed import Options
from flowstone.events.work import Captured, Failed, Hint, Purpose, Study


class Record(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A finished crawl keeps only its state, so that its seed, sent again, does nothing."""

    state: Literal["running", "paused", "finished"]
    site: str = ""
    urls: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    options: Options = Options()
    round: int = 0
    since: float = 0  # the last start, resume or pause
    final_urls: dict[int, str] = msgspec.field(default={}, name="landings")  # where a seed's redirects led
    # See learned.py. The first two are by "SITE SUBJECT".
    hints: dict[str, Hint] = {}
    streaks: dict[str, int] = {}
    tags: dict[str, tuple[str, ...]] = {}


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    key: str
    url: str
    purpose: Purpose = "page"
    round: int = 0  # The rows of a finished round are dropped, but may reappear.
    seed: int = 0
    depth: int = 0
    referrer: str | None = None
    is_seed: bool = False
    final_url: str = ""  # that moved its scope, for a seed of a list: those would not fit the record
    guessed: bool = False  # nothing links to it, so its absence is no failure
    is_linked: bool = False  # a file outside the scope that a page links to. It may prove to be a page.
    followed: bool = False  # by a rule, which frees it from the seed's folder and the trap limits
    request: Request | None = None
    hops: int = 0  # redirects that led here
    nesting: int = 0  # frames, sheets or sitemaps that led here

    # See traps.py.
    lineage: tuple[str, int] = ("", 0)
    run: int = 0  # pages with nothing new in the numbered chain that led here
    chain: int = 0  # links in a row within its series
    is_variant: bool = False  # another query of its path led here, and had nothing new
    copy_of: str = ""  # the content of the page that led here, if the crawl had that already
    passages: tuple[int, ...] = ()  # those that it was the first to bring
    cross_links: bool = False

    # See duplicates.py.
    duplicate_of: str = msgspec.field(default="", name="twin_of")  # the key shared with another spelling
    scripted: bool = False  # only a script links to it
    fingerprint: str = ""
    rendered_fingerprint: str = ""
    compared: tuple[str, ...] = ()  # the parameters that set it apart from a page that it was compared with

    unread: int = 0  # URLs in a sitemap that a page budget had no room for

    state: Literal["open", "page", "asset", "redirect", "failed", "done"] = "open"
    attempt: int = 0  # the last one released
    answered: int = 0  # the last one answered
    errors: int = 0
    lost: int = 0  # the blame for leases that went unanswered
    taken: int = 0  # the last watched attempt that a worker is known to have started
    not_before: float = 0
    deadline: float = 0  # of its lease, if it has one

    # Other spellings and uses of the same key: tried in turn if this one fails.
    spares: tuple[tuple[str, Purpose], ...] = ()
    tried: tuple[tuple[str, Purpose], ...] = ()
    redirected: tuple[str, ...] = ()  # the spellings that were published as redirects
    target: str = ""  # the key that it redirects to
    reopened: bool = False
    reported: bool = False  # a failure was published
    bytes: int = 0
    text: str = ""  # of a robots.txt, or the reason for a failure
    curable: bool = False

    # See web/tiers.py.
    tier: Tier = "http"
    block: Failed | None = msgspec.field(default=None, name="wall")  # the last that it met

    # See captures.py and sampling.py.
    served: Captured | None = None
    served_at: float = 0
    template: str = ""
    sample: Literal["", "taken", "same", "changed", "void", "apart"] = ""
    study: Study | None = None  # as this sample left it
    surprise: bool = False  # memory had called it static, and it was not

    # See learned.py and lessons.py.
    lessons: tuple[str, ...] = ()
    trouble: str = ""  # the subject of its first failure
    tier_lesson: str | None = msgspec.field(default=None, name="advised")  # behind its current attempt
    tier_lesson_failed: bool = msgspec.field(default=False, name="unadvised")

    def answer(self, attempt: int) -> None:
        self.answered, self.attempt, self.deadline = attempt, max(self.attempt, attempt), 0
        self.lost = 0

    @property
    def is_watched(self) -> bool:
        """Whether the lease before its current one went unanswered."""
        return self.attempt > self.answered + 1

    @property
    def is_suspect(self) -> bool:
        """Whether it may be what kills workers, or only have been beside such a URL."""
        return self.lost >= 2

    @property
    def content(self) -> str:
        return self.rendered_fingerprint or self.fingerprint

    @property
    def is_deeply_nested(self) -> bool:
        """Deeper than a sitemap index's sitemaps, or than the sheets of a page's frames."""
        return self.purpose != "asset" and self.nesting >= (2 if self.purpose == "sitemap" else 3)


encode = msgspec.msgpack.Encoder().encode
decode_record = msgspec.msgpack.Decoder(Record).decode
decode_entry = msgspec.msgpack.Decoder(Entry).decode


def row_key(crawl_id: str, key: str | None = None) -> bytes:
    return (crawl_id if key is None else f"{crawl_id} {key}").encode()
