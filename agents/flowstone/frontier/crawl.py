"""The books of one crawl. Every change to an entry passes through here, and lands in the journal."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from flowstone.events.base import Event, event_id
from flowstone.events.facts import CrawlFetched, Failure, Redirect
from flowstone.events.seed import Options
from flowstone.events.work import NOT_A_FILE, Captured, Progress, Study
from flowstone.frontier import records
from flowstone.frontier.originals import Originals
from flowstone.frontier.records import Entry, Record
from flowstone.urls.identity import plain_escapes, site_name, split
from flowstone.urls.scope import Scope
from flowstone.urls.series import place
from flowstone.web.robots import Robots

MAX_NOTES = 20
NOFOLLOW = "nofollow "  # opens the key of an entry that only notes a link which was left

Earlier = Callable[[str], Mapping[str, Captured]]  # gives the captures of a snapshot, by URL
Seeds = Callable[[tuple[str, ...], Options], tuple[str, ...]]  # gives all URLs of a seed, also of a list


@dataclass
class Budget:
    pages: int = 0
    bytes: int = 0
    leased_pages: int = 0
    held: int = 0
    open: int = 0
    open_files: int = 0
    open_pages: int = 0
    sitemaps: int = 0
    open_sitemaps: int = 0
    leased_sitemaps: int = 0
    deeply_nested: int = 0
    open_depths: Counter[int] = field(default_factory=Counter)  # of the open entries that may hold links

    def count(self, entry: Entry, sign: int) -> None:
        """Adds an entry to the totals, or with -1 takes it out."""
        self.bytes += sign * entry.bytes
        self.pages += sign * (entry.state == "page" and entry.purpose == "page")
        self.sitemaps += sign * (entry.purpose == "sitemap")
        self.deeply_nested += sign * entry.is_deeply_nested
        if entry.state != "open":
            return
        self.open += sign
        self.open_files += sign * (entry.purpose not in ("page", "sitemap"))
        self.leased_pages += sign * bool((entry.deadline or entry.served) and entry.purpose == "page")
        self.open_pages += sign * (entry.purpose == "page")
        if entry.purpose == "sitemap":
            self.open_sitemaps += sign
            self.leased_sitemaps += sign * bool(entry.deadline)
        self.held += sign * bool(entry.served)
        if entry.purpose in ("page", "sitemap", "frame"):
            self.open_depths[entry.depth] += sign
            if not self.open_depths[entry.depth]:
                del self.open_depths[entry.depth]

    def pending(self, options: Options) -> int:
        """Open entries that the budget still has room for."""
        if self.out_of_bytes(options):
            return self.held
        return max(self.open_files, self.held) if self.out_of_pages(options) else self.open

    def out_of_pages(self, options: Options) -> bool:
        return options.max_pages is not None and self.pages >= options.max_pages

    def out_of_bytes(self, options: Options) -> bool:
        return options.max_bytes is not None and self.bytes >= options.max_bytes

    def has_room(self, entry: Entry, options: Options) -> bool:
        if entry.purpose == "robots" or entry.served:
            return True  # Other seeds may be waiting for the one, and the other is paid for.
        if self.out_of_bytes(options):
            return False
        if entry.purpose not in ("page", "sitemap"):
            return True
        if options.max_pages is not None and self.pages + self.leased_pages >= options.max_pages:
            return False
        # Under a depth limit, a page waits until no link or redirect can still prove it shallower.
        return options.max_depth is None or entry.depth <= min(self.open_depths)


@dataclass
class Journal:
    """What a batch of inputs caused. Any prefix of `rows` is a state that its inputs can be replayed on."""

    events: list[Event] = field(default_factory=list)
    rows: list[tuple[bytes, bytes]] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)

    def take(self) -> "Journal":
        taken = Journal(self.events, self.rows, self.finished)
        self.events, self.rows, self.finished = [], [], []
        return taken


class Crawl:
    def __init__(
        self, crawl_id: str, record: Record, journal: Journal, earlier: Earlier, seeds: Seeds
    ) -> None:
        self.id, self.record, self.journal = crawl_id, record, journal
        self.earlier = earlier(record.options.previous) if record.options.previous else {}
        self.entries: dict[str, Entry] = {}
        self.budgets: dict[int, Budget] = defaultdict(Budget)
        self.totals: Counter[str] = Counter()
        # See traps.py. The first three are by place.
        self.variants: Counter[str] = Counter()
        self.series: Counter[str] = Counter()
        self.cross_links: Counter[str] = Counter()
        self.copies: Counter[str] = Counter()  # by content
        self.contents: set[str] = set()
        self.passages: set[int] = set()
        self.originals = Originals()
        self.templates: dict[str, Counter[str]] = defaultdict(Counter)
        self.studies: dict[str, Study] = {}  # by template
        self.samples: dict[str, Counter[str]] = defaultdict(Counter)  # by host
        self.hint_keys = {hint.lesson: key for key, hint in record.hints.items()}
        self.blocks: dict[str, Counter[str]] = defaultdict(Counter)  # by host
        self.waiting: list[Entry] = []  # opened, and not yet in a host's queue
        self.behind: dict[str, list[Entry]] = defaultdict(list)  # by the key of the entry that they wait for
        self.notes: dict[str, None] = {}
        self.urls = seeds(record.urls, record.options)
        self._final_urls = dict(record.final_urls)
        self._private = {split(url).host for url in record.private}
        self._seeds_on = Counter(site_name(url) for url in self.urls)
        self._open: dict[int, Budget] = {}  # of the seeds that have open entries
        self.set_options(record.options)

    @property
    def options(self) -> Options:
        return self.record.options

    def set_options(self, options: Options) -> None:
        self.record.options = options
        self.scopes = [Scope.of(url, options, self._final_urls.get(n)) for n, url in enumerate(self.urls)]
        self._robots: dict[str, Robots] = {}
        self._seed_at: dict[str, int] = {}  # by host and folder
        for seed, scope in enumerate(self.scopes):
            self._set_scope(seed, scope)

    def move_scope(self, seed: int, final_url: str) -> Scope | None:
        """For a seed that redirects. Gives its scope, if that has changed."""
        scope = Scope.of(self.urls[seed], self.options, final_url)
        if scope == self.scopes[seed]:
            return None
        self._final_urls[seed] = final_url
        self._set_scope(seed, scope)
        return scope

    def _set_scope(self, seed: int, scope: Scope) -> None:
        self.scopes[seed] = scope
        for host in scope.hosts:
            self._seed_at.setdefault(host + scope.prefix, seed)

    def seeds_over(self, url: str) -> Iterator[int]:
        """Seeds whose folder holds the URL, widest first, found without a look at every seed."""
        _, folder, path, _ = split(url)
        for segment in plain_escapes(path).split("/"):
            folder += f"{segment}/"
            if (seed := self._seed_at.get(folder)) is not None:
                yield seed

    def is_free(self, entry: Entry) -> bool:
        """Whether it takes no request: its body is held, or the crawl had it before it was continued."""
        return bool(entry.served) or self.is_reused(entry)

    def is_reused(self, entry: Entry) -> bool:
        return self.options.previous == self.id and entry.url in self.earlier

    def may_browse(self, entry: Entry) -> bool:
        """Whether a browser may be the one to ask for it."""
        return self.options.render != "never" and not (entry.request and entry.request.is_special)

    def shares_host(self, seed: int) -> bool:
        return self._seeds_on[site_name(self.urls[seed])] > 1

    def is_private(self, seed: int) -> bool:
        return split(self.urls[seed]).host in self._private and not self.options.public_only

    def save(self) -> None:
        self.journal.rows.append((records.row_key(self.id), records.encode(self.record)))

    def load(self, entry: Entry) -> None:
        self.entries[entry.key] = entry
        self._count(entry, 1)
        if entry.is_variant:
            self.variants[place(entry.url)] += 1
        if entry.chain > 1 and ("?" in entry.url or "#" in entry.url):
            self.series[place(entry.url)] += 1
        if entry.copy_of:
            self.copies[entry.copy_of] += 1
        if entry.state == "open" and not entry.deadline:
            self.waiting.append(entry)

    def add(self, entry: Entry) -> None:
        entry.round = self.record.round
        self.load(entry)
        self._write(entry)

    @contextlib.contextmanager
    def changing(self, entry: Entry) -> Iterator[None]:
        self._count(entry, -1)
        yield
        self._count(entry, 1)
        self._write(entry)
        if entry.state == "open" and not entry.deadline:
            self.waiting.append(entry)
        elif entry.state != "open":
            self.waiting += self.behind.pop(entry.key, ())

    def redirect(self, entry: Entry, status: int, target: str, at: float) -> None:
        """Publishes where the entry's URL leads, once. Call it inside `changing`."""
        if entry.url not in entry.redirected:
            entry.redirected += (entry.url,)
            name = event_id(self.id, "redirect", entry.url)
            self.journal.events.append(
                Redirect(id=name, crawl_id=self.id, at=at, url=entry.url, status=status, target=target)
            )

    def report(
        self, entry: Entry, reason: str, at: float, stage: str = "fetch", status: int | None = None
    ) -> None:
        """Gives an entry up. Call it inside `changing`, or before `add`."""
        entry.state, entry.text, entry.deadline, entry.served = "failed", reason, 0, None
        if entry.guessed or entry.reported or entry.purpose == "robots":
            return
        if entry.is_linked and reason.startswith(NOT_A_FILE):
            return  # A page about the file, which is out of scope.
        if entry.duplicate_of and not (entry.is_seed or entry.curable) and 400 <= (status or 0) < 500:
            return  # A link with a slash too many or too few, which leads to its duplicate in the archive.
        entry.reported = True
        self.journal.events.append(
            Failure(
                id=event_id(self.id, "failure", entry.key),
                crawl_id=self.id,
                at=at,
                url=entry.url,
                stage=stage,
                reason=reason,
                status=status,
                referrer=entry.referrer,
                use=None if entry.purpose == "sitemap" else entry.purpose,
                curable=entry.curable,
            )
        )

    def robots(self, entry: Entry) -> Robots:
        if entry.key not in self._robots:
            self._robots[entry.key] = Robots(entry.text, self.options.user_agent)
        return self._robots[entry.key]

    def note(self, text: str) -> None:
        if len(self.notes) < MAX_NOTES:
            self.notes[text] = None

    def out_of_time(self, now: float) -> bool:
        return self.options.max_time is not None and now >= self.record.since + self.options.max_time

    def is_exhausted(self) -> bool:
        return not self.totals["leased"] and not any(b.pending(self.options) for b in self._open.values())

    def progress(self, now: float) -> Progress:
        return Progress(
            id=event_id(self.id, "progress", now),
            crawl_id=self.id,
            at=now,
            pages=self.totals["page"],
            assets=self.totals["asset"],
            failures=self.totals["reported"],
            pending=sum(budget.pending(self.options) for budget in self._open.values()),
            bytes=self.totals["bytes"],
            notes=tuple(self.notes),
        )

    def summary(self, now: float, abandoned: bool, observations: int) -> CrawlFetched:
        left = (key.removeprefix(NOFOLLOW) for key in self.entries if key.startswith(NOFOLLOW))
        return CrawlFetched(
            id=event_id(self.id, "fetched", self.record.round),
            crawl_id=self.id,
            at=now,
            urls=self.record.urls,
            options=self.options,
            pages=self.totals["page"],
            assets=self.totals["asset"],
            redirects=self.totals["redirects"],
            failures=self.totals["reported"],
            skipped=sum(map(_skipped, self.entries.values())),
            nofollow=sum(key not in self.entries for key in left),
            abandoned=abandoned,
            observations=observations,
            round=self.record.round,
            meta=self.options.meta,
        )

    def _write(self, entry: Entry) -> None:
        self.journal.rows.append((records.row_key(self.id, entry.key), records.encode(entry)))

    def _index(self, entry: Entry) -> None:
        self.passages.update(entry.passages)
        if entry.state in ("page", "redirect"):
            self.originals.add(entry)
        if entry.state == "page":
            self.contents.add(entry.content)
            if entry.cross_links:
                self.cross_links[place(entry.url)] += 1

    def _count(self, entry: Entry, sign: int) -> None:
        (budget := self.budgets[entry.seed]).count(entry, sign)
        if budget.open:
            self._open[entry.seed] = budget
        else:
            self._open.pop(entry.seed, None)
        if sign > 0 and entry.fingerprint:
            self._index(entry)
        if entry.study and entry.study.samples > self.studies.get(entry.template, Study()).samples:
            self.studies[entry.template] = entry.study
        self.totals[entry.state] += sign
        self.totals["leased"] += sign * bool(entry.deadline)
        self.totals["suspects"] += sign * bool(entry.deadline and entry.is_suspect)
        self.totals["reported"] += sign * entry.reported
        self.totals["redirects"] += sign * len(entry.redirected)
        self.totals["bytes"] += sign * entry.bytes
        if entry.sample and (entry.sample != "taken" or entry.state == "open"):
            self.templates[entry.template][entry.sample] += sign
            self.samples[split(entry.url).host].update(
                {entry.sample: sign, "surprise": sign * entry.surprise}
            )
        elif entry.template and entry.state == "page":
            self.templates[entry.template]["served"] += sign
        if entry.block:
            blocks = self.blocks[split(entry.url).host]
            if entry.state == "failed":
                blocks["lost"] += sign * (not entry.guessed)
                blocks["lost pages"] += sign * (entry.purpose == "page")
            elif entry.state != "open" and entry.tier != "http":
                blocks[entry.tier] += sign


def _skipped(entry: Entry) -> int:
    """The URLs that an entry leaves unfetched. A sitemap that was never read stands for one."""
    return entry.unread or int(entry.state == "open" and not entry.guessed and entry.purpose != "robots")
