"""Queues and leases: which open entry goes out next. It lives in memory, and is rebuilt from the table.

A fetch is released only when its host has a free slot, so a slow host's backlog waits here, not in a topic.
"""

import heapq
import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from flowstone.events.base import event_id
from flowstone.events.facts import Tier
from flowstone.events.work import LEASE, Fetch, Render
from flowstone.frontier import admission, captures, duplicates, lessons, sampling
from flowstone.frontier.admission import robots_key, switch
from flowstone.frontier.crawl import Crawl
from flowstone.frontier.lanes import Lanes
from flowstone.frontier.records import Entry
from flowstone.urls.identity import split
from flowstone.urls.requests import target_of
from flowstone.web import tiers
from flowstone.web.pace import MAX_PAUSE, NEVER, Pace

MAX_LEASES = 256
# A page's files go before further pages, so that a crawl cut short still has whole pages.
_URGENCY = {"robots": 0, "style": 1, "asset": 1, "frame": 1, "sitemap": 2, "page": 2}


class Ticket(NamedTuple):
    """An entry's place in a queue. Only its newest ticket is valid."""

    rank: tuple[int, int, int, int]
    crawl: Crawl
    entry: Entry


@dataclass
class Host:
    queue: list[Ticket] = field(default_factory=list)
    lanes: Lanes = field(default_factory=Lanes)
    paced_by: str = ""  # a lesson
    pace: Pace = field(default_factory=Pace)


class Hosts(dict[str, Host]):
    """Of a host that no crawl needs, the last request is remembered: the next crawl owes it a delay too."""

    def __init__(self) -> None:
        self._asked: dict[str, float] = {}

    def __missing__(self, name: str) -> Host:
        host = self[name] = Host(pace=Pace(last_request=self._asked.pop(name, NEVER)))
        return host

    def retire(self, name: str, now: float) -> None:
        self._asked[name] = self.pop(name).pace.last_request
        for old in list(itertools.takewhile(lambda each: self._asked[each] < now - MAX_PAUSE, self._asked)):
            del self._asked[old]


@dataclass
class Lease:
    crawl: Crawl
    entry: Entry
    host: Host
    released_at: float
    deadline: float
    lane: str
    renewed: bool = False


class Schedule:
    def __init__(self) -> None:
        self.hosts = Hosts()
        self.leases: dict[tuple[str, str], Lease] = {}
        self.wake_at = float("inf")  # when time alone will next let something out
        self._busy: dict[str, Host] = {}  # those with a queue
        self._valid: dict[str, dict[str, Ticket]] = defaultdict(dict)
        self._later: list[tuple[float, Ticket]] = []
        self._parked: dict[str, dict[object, list[Ticket]]] = defaultdict(lambda: defaultdict(list))
        self._serial = itertools.count()

    def collect(self, crawl: Crawl) -> None:
        """Queues the entries that the crawl has opened."""
        waiting, crawl.waiting = crawl.waiting, []
        for entry in waiting:
            if entry.state == "open" and not entry.deadline:
                # What a held page or a climb shows spares the others of its kind.
                urgency = 0 if entry.served or entry.block else _URGENCY[entry.purpose]
                # A browser's time grows with the page, so of those that are held the light ones are sampled.
                place = entry.served.bytes // sampling.LIGHT if entry.served else entry.depth
                rank = (-crawl.options.priority, urgency, place, next(self._serial))
                ticket = self._valid[crawl.id][entry.key] = Ticket(rank, crawl, entry)
                heapq.heappush(self._later, (entry.not_before, ticket))

    def unpark(self, crawl: Crawl, cause: object) -> None:
        """Requeues what waited for a robots.txt, a template's samples or the end of a pause."""
        for ticket in self._parked[crawl.id].pop(cause, ()):
            self._enqueue(ticket)

    def refill(self, crawl: Crawl, seed: int) -> None:
        """After a visit: requeues as many of a seed's parked pages as its budget has room for."""
        parked, budget, limit = (
            self._parked[crawl.id].get(seed, []),
            crawl.budgets[seed],
            crawl.options.max_pages,
        )
        room = len(parked) if limit is None else limit - budget.pages - budget.leased_pages
        while parked and room > 0:
            if self._is_valid(parked[0]):
                if not budget.has_room(parked[0].entry, crawl.options):
                    break
                room -= 1
            self._enqueue(heapq.heappop(parked))
        unread = self._parked[crawl.id].get(("sitemaps", seed), [])
        while unread and not self._is_valid(unread[0]):
            heapq.heappop(unread)
        if unread and self._has_room(crawl, unread[0].entry):
            self._enqueue(heapq.heappop(unread))

    def refill_all(self, crawl: Crawl) -> None:
        causes = [cause for cause, parked in self._parked[crawl.id].items() if parked]
        for seed in {cause[1] if isinstance(cause, tuple) else cause for cause in causes}:
            if isinstance(seed, int):
                self.refill(crawl, seed)

    def hold(self, crawl: Crawl, entry: Entry, now: float, deadline: float, lane: str | None = None) -> None:
        host, lane = self.hosts[split(entry.url).host], lane or _lease_id(crawl, entry)
        host.lanes.join(lane, now)
        if not crawl.is_free(entry):
            host.pace.requested(now)
        self.leases[crawl.id, entry.key] = Lease(
            crawl, entry, host, now, deadline, lane, renewed=entry.taken == entry.attempt
        )

    def end(self, crawl: Crawl, key: str) -> Lease | None:
        lease = self.leases.pop((crawl.id, key), None)
        if lease:
            lease.host.lanes.leave(lease.lane, lease.released_at)
            if lease.entry.is_suspect:
                self.unpark(crawl, "suspects")
        return lease

    def drop(self, crawl: Crawl, now: float) -> None:
        for crawl_id, key in list(self.leases):
            if crawl_id == crawl.id:
                self.end(crawl, key)
        self._valid.pop(crawl.id, None)
        self._parked.pop(crawl.id, None)
        for name, host in list(self.hosts.items()):
            host.queue = sorted(ticket for ticket in host.queue if ticket.crawl is not crawl)
            if not host.queue and not host.lanes.busy and host.pace.not_before <= now:
                self.hosts.retire(name, now)
                self._busy.pop(name, None)

    def release(self, now: float) -> None:
        while self._later and self._later[0][0] <= now:
            self._enqueue(heapq.heappop(self._later)[1])
        self.wake_at = self._later[0][0] if self._later else float("inf")
        self._busy = {name: host for name, host in self._busy.items() if host.queue}
        for host in sorted(self._busy.values(), key=lambda host: host.queue[0].rank):
            while host.queue and len(self.leases) < MAX_LEASES and self._advance(host, now):
                pass

    def _advance(self, host: Host, now: float) -> bool:
        """Deals with the head of a host's queue. False if it has to wait for the host."""
        ticket = host.queue[0]
        _, crawl, entry = ticket
        delay = self._clear(ticket, now) if self._is_valid(ticket) else None
        if delay is not None and (not entry.served or self._needs_browser(ticket)):
            lane = None
            if len(host.lanes.busy) >= crawl.options.concurrency:
                lane = host.lanes.with_room(now) if not delay and self._may_queue(host, ticket) else None
                if lane is None:
                    return False
            # What was asked for already owes no second delay.
            if (ready_at := host.pace.ready_at(0 if crawl.is_free(entry) else delay)) > now:
                self.wake_at = min(self.wake_at, ready_at)
                return False
            self._lease(crawl, entry, now, lane)
        heapq.heappop(host.queue)
        return True

    def _may_queue(self, host: Host, ticket: Ticket) -> bool:
        """Behind other leases: only over plain HTTP, and at a host that has never asked for less."""
        _, crawl, entry = ticket
        return (
            len(self.leases) < MAX_LEASES / 2  # the rest is for hosts with idle slots
            and len(host.lanes.busy) == crawl.options.concurrency
            and (host.pace.gap, host.pace.last_refusal) == (0, NEVER)
            and crawl.options.max_bytes is None
            and not (entry.served or entry.block or crawl.blocks.get(split(entry.url).host))
            and not lessons.hint(crawl, entry, "tier")
        )

    def _needs_browser(self, ticket: Ticket) -> bool:
        """For a held body. If not, it has been published or parked."""
        _, crawl, entry = ticket
        choice = "accept"
        if entry.template and entry.served:
            choice = sampling.choose(crawl, entry, entry.template, entry.served).action
        if entry.sample == "taken" or choice in ("render", "sample"):
            return True
        if choice == "wait":
            self._park(ticket, f"samples {split(entry.url).host}")
        else:
            captures.release(crawl, entry)
        return False

    def _clear(self, ticket: Ticket, now: float) -> float | None:
        """The delay that applies to the entry, or None if it was parked or given up."""
        _, crawl, entry = ticket
        options = crawl.options
        if crawl.record.state == "paused":
            self._park(ticket, "pause")
        elif first := duplicates.leader(crawl, entry):
            crawl.behind[first.key].append(entry)
        elif duplicates.spare_request(crawl, entry, now):
            pass
        elif not self._has_room(crawl, entry):
            self._park(ticket, ("sitemaps", entry.seed) if entry.purpose == "sitemap" else entry.seed)
        elif entry.is_suspect and crawl.totals["suspects"]:
            # One at a time, or a URL that kills its worker would take the same others with it at every try.
            self._park(ticket, "suspects")
        elif options.no_robots or entry.purpose == "robots":
            return options.delay or 0
        else:
            return self._ask_robots(ticket, now)
        return None

    def _has_room(self, crawl: Crawl, entry: Entry) -> bool:
        if entry.purpose == "sitemap" and not admission.is_needed(crawl, entry):
            return False
        return crawl.budgets[entry.seed].has_room(entry, crawl.options)

    def _ask_robots(self, ticket: Ticket, now: float) -> float | None:
        _, crawl, entry = ticket
        key = robots_key(entry.url)
        if key not in crawl.entries:
            crawl.add(Entry(key=key, url=key.partition(" ")[2], purpose="robots", seed=entry.seed))
        source = crawl.entries[key]
        if source.state == "open":
            self._park(ticket, key)
        elif source.state == "failed":
            # RFC 9309: while robots.txt cannot be read, nothing may be fetched.
            self._give_up(ticket, f"{source.text} (asking for robots.txt)", source.curable, now)
        elif not (robots := crawl.robots(source)).allows(target_of(entry.url)):
            self._give_up(ticket, "disallowed by robots.txt", False, now)
        elif robots.delay > (crawl.options.delay or 0):
            crawl.note(f"{split(entry.url).host} asks for {robots.delay:g} s between requests (Crawl-delay)")
            return robots.delay
        else:
            return crawl.options.delay or 0
        return None

    def _park(self, ticket: Ticket, cause: object) -> None:
        heapq.heappush(self._parked[ticket.crawl.id][cause], ticket)

    def _give_up(self, ticket: Ticket, reason: str, curable: bool, now: float) -> None:
        _, crawl, entry = ticket
        with crawl.changing(entry):
            if entry.spares:
                switch(entry, *entry.spares[0])
            else:
                entry.curable = curable
                crawl.report(entry, reason, now)

    def _lease(self, crawl: Crawl, entry: Entry, now: float, lane: str | None) -> None:
        del self._valid[crawl.id][entry.key]
        tier: Tier = entry.tier if crawl.may_browse(entry) else "http"
        # Files start on HTTP whatever the host, since a tab cannot stream a large one.
        if crawl.may_browse(entry) and entry.purpose not in ("asset", "style") and not entry.served:
            tier = tiers.first(crawl.blocks[split(entry.url).host], tier)
        study = None
        served, template = entry.served, entry.template
        if served and template and sampling.choose(crawl, entry, template, served).action != "render":
            study = sampling.study_of(crawl, entry, template)
        with crawl.changing(entry):
            entry.attempt += 1
            entry.deadline = now + LEASE
            entry.tier = tier = self._apply_lessons(crawl, entry, tier)
            entry.sample = "taken" if entry.served else entry.sample
        self.hold(crawl, entry, now, entry.deadline, lane)
        fetch = Fetch(
            id=_lease_id(crawl, entry),
            crawl_id=crawl.id,
            at=now,
            site=crawl.record.site,
            key=entry.key,
            url=entry.url,
            purpose=entry.purpose,
            attempt=entry.attempt,
            deadline=entry.deadline,
            options=crawl.options,
            referrer=entry.referrer,
            allow_private=crawl.is_private(entry.seed),
            tier=tier,
            earlier=None if entry.served else crawl.earlier.get(entry.url),
            lane=lane,
            request=entry.request,
            watched=entry.is_watched,
        )
        if entry.served or (tier != "http" and not fetch.is_reuse):
            render = Render(
                id=fetch.id, crawl_id=crawl.id, at=now, fetch=fetch, served=entry.served, study=study
            )
            crawl.journal.events.append(render)
        else:
            crawl.journal.events.append(fetch)

    def _apply_lessons(self, crawl: Crawl, entry: Entry, tier: Tier) -> Tier:
        """Applies what memory knows of the host. An explicit flag outranks it."""
        host = self.hosts[split(entry.url).host]
        paced = lessons.hint(crawl, entry, "pace") if crawl.options.delay is None else None
        if paced and isinstance(gap := paced.value.get("delay"), int | float) and gap > 0:
            lessons.apply(entry, paced)
            if host.paced_by != paced.lesson:
                host.paced_by = paced.lesson
                host.pace.start_at(gap)
                crawl.note(f"{split(entry.url).host}: {gap:.2g} s between requests (lesson {paced.lesson})")
        is_file = entry.purpose in ("asset", "style") and not entry.guessed
        if (
            tier != "http"
            or entry.served
            or entry.tier_lesson_failed
            or is_file
            or not crawl.may_browse(entry)
        ):
            return tier
        hint = lessons.hint(crawl, entry, "tier")
        if hint and (remembered := tiers.named(hint.value.get("tier"))):
            lessons.apply(entry, hint)
            entry.tier_lesson = hint.lesson
            crawl.note(f"{split(entry.url).host}: starting on the {remembered} tier (lesson {hint.lesson})")
            return remembered
        return tier

    def _is_valid(self, ticket: Ticket) -> bool:
        newest = self._valid.get(ticket.crawl.id, {}).get(ticket.entry.key)
        return newest is ticket and ticket.entry.state == "open"

    def _enqueue(self, ticket: Ticket) -> None:
        if self._is_valid(ticket):
            name = split(ticket.entry.url).host
            self._busy[name] = host = self.hosts[name]
            heapq.heappush(host.queue, ticket)


def _lease_id(crawl: Crawl, entry: Entry) -> str:
    return event_id(crawl.id, "fetch", entry.key, entry.attempt)
