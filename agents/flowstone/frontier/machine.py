"""The frontier of one partition: inputs in, a journal out. No I/O, and the caller supplies the time."""

from collections.abc import Mapping

from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.facts import CrawlPaused, CrawlStarted
from flowstone.events.work import LEASE, RENEW_EVERY, Failed, Renewal, Start, Stop, Tick, Visit
from flowstone.frontier import admission, captures, lessons, records, visits
from flowstone.frontier.crawl import Crawl, Earlier, Journal, Seeds
from flowstone.frontier.records import Entry, Record
from flowstone.frontier.schedule import Lease, Schedule
from flowstone.urls.identity import split
from flowstone.web import retries

Message = Start | Stop | Tick | Visit | Renewal

HEARTBEAT = 0.5
MAX_BLAME = 10  # for lost leases: 1 for each, or 2 where a worker had started it with no other suspect
CALM = 10  # seconds without a refusal, after which a remembered pace counts as working again


class Frontier:
    def __init__(
        self,
        rows: Mapping[bytes, bytes],
        now: float,
        earlier: Earlier = lambda _: {},
        seeds: Seeds = lambda urls, _: urls,
    ) -> None:
        self._earlier, self._seeds = earlier, seeds
        self.crawls: dict[str, Crawl] = {}
        self._finished: dict[str, int] = {}  # with their last round
        self._journal = Journal()
        self._schedule = Schedule()
        self._last_visit = self._last_tick = 0.0
        self._reported: dict[str, object] = {}
        self._load(rows, now)

    @property
    def wake_at(self) -> float:
        """When it next needs a tick."""
        if all(crawl.record.state == "paused" for crawl in self.crawls.values()):
            return float("inf")
        return min(self._schedule.wake_at, self._last_tick + HEARTBEAT)

    def handle(self, message: Message, now: float) -> None:
        crawl = self.crawls.get(message.crawl_id)
        match message:
            case Tick():
                self._tick(message, now)
            case Start() if crawl is None:
                self._start(message)
            case Start() if crawl and message.at > crawl.record.since:
                self._resume(crawl, message)
            case Stop(abandon=True) if crawl:
                self._finish(crawl, now, abandoned=True)
            case Stop() if crawl:
                self._pause(crawl, message)
            case Visit() if crawl:
                self._visit(crawl, visits.bounded(message), now)
            case Renewal():
                lease = self._schedule.leases.get((message.crawl_id, message.key))
                if lease and lease.entry.attempt == message.attempt:
                    lease.deadline, lease.renewed = max(lease.deadline, message.at + LEASE), True
                    if message.handed_back:
                        self._take_back(lease, now, blame=False)
                    elif lease.entry.is_watched and lease.entry.taken != message.attempt:
                        with lease.crawl.changing(lease.entry):  # The URL may kill this process too.
                            lease.entry.taken = message.attempt

    def settle(self, now: float) -> Journal:
        """Releases what may go, ends the crawls that are done, and hands over the journal."""
        while True:
            for crawl in self.crawls.values():
                self._schedule.collect(crawl)
            self._schedule.release(now)
            if not any(crawl.waiting for crawl in self.crawls.values()):
                break
        for crawl in list(self.crawls.values()):
            if crawl.record.state == "running" and crawl.is_exhausted():
                self._finish(crawl, now)
        return self._journal.take()

    def _load(self, rows: Mapping[bytes, bytes], now: float) -> None:
        for key, row in rows.items():
            if b" " not in key:
                record = records.decode_record(row)
                if record.state == "finished":
                    self._finished[key.decode()] = record.round
                else:
                    self.crawls[key.decode()] = Crawl(
                        key.decode(), record, self._journal, self._earlier, self._seeds
                    )
        stale = set()
        for key, row in rows.items():
            crawl_id, is_entry, _ = key.decode().partition(" ")
            if is_entry and (crawl := self.crawls.get(crawl_id)):
                if (entry := records.decode_entry(row)).round != crawl.record.round:
                    continue
                crawl.load(entry)
                if entry.final_url:
                    crawl.move_scope(entry.seed, entry.final_url)
                if entry.deadline:
                    # Renewals are not stored: a worker that is still at it gets time to send the next.
                    deadline = max(entry.deadline, now + RENEW_EVERY + 1)
                    self._schedule.hold(crawl, entry, entry.deadline - LEASE, deadline)
            elif is_entry and crawl_id in self._finished:
                stale.add(crawl_id)
        self._journal.finished += stale

    def _start(self, start: Start) -> None:
        if start.round <= self._finished.get(start.crawl_id, -1):
            return
        self._finished.pop(start.crawl_id, None)
        record = Record(
            state="running",
            site=start.site,
            urls=start.urls,
            private=start.private,
            options=start.options,
            round=start.round,
            since=start.at,
            hints=dict(start.hints),
        )
        crawl = self.crawls[start.crawl_id] = Crawl(
            start.crawl_id, record, self._journal, self._earlier, self._seeds
        )
        self._announce(crawl, start)
        admission.plant(crawl, start)
        crawl.save()

    def _resume(self, crawl: Crawl, start: Start) -> None:
        was_paused = crawl.record.state == "paused"
        options = replace(start.options, previous=crawl.options.previous)
        if options != crawl.options:
            crawl.set_options(options)
            crawl.record.hints = {} if start.options.no_memory else crawl.record.hints
            admission.reconsider(crawl)
        elif not was_paused:
            return
        crawl.record.state, crawl.record.since = "running", start.at
        self._announce(crawl, start)
        # The workers that held a paused crawl's leases have most likely been stopped.
        for lease in [
            lease for lease in self._schedule.leases.values() if lease.crawl is crawl and was_paused
        ]:
            self._take_back(lease, start.at, blame=False)
        self._schedule.unpark(crawl, "pause")
        crawl.save()

    def _pause(self, crawl: Crawl, cause: Stop | Visit, reason: str | None = None) -> None:
        if crawl.record.state == "running" and cause.at >= crawl.record.since:
            crawl.record.state, crawl.record.since = "paused", cause.at
            crawl.save()
            paused = CrawlPaused(
                id=cause.id,
                crawl_id=crawl.id,
                at=cause.at,
                reason=reason,
                round=crawl.record.round,
                meta=crawl.options.meta,
            )
            self._journal.events.append(paused)

    def _announce(self, crawl: Crawl, start: Start) -> None:
        urls = crawl.record.urls
        for note in start.notes:
            crawl.note(note)
        self._journal.events.append(
            CrawlStarted(
                id=start.id,
                crawl_id=crawl.id,
                at=start.at,
                url=urls[0],
                urls=urls,
                options=crawl.options,
                round=crawl.record.round,
                meta=crawl.options.meta,
            )
        )

    def _visit(self, crawl: Crawl, visit: Visit, now: float) -> None:
        self._last_visit = now
        entry = crawl.entries.get(visit.key)
        if not entry or entry.state != "open" or visit.attempt <= entry.answered or visit.url != entry.url:
            return
        lease = self._schedule.end(crawl, entry.key)
        name = split(entry.url).host
        pace = self._schedule.hosts[name].pace
        self._schedule.hosts[name].lanes.note(visit, was_held=bool(entry.served))
        if isinstance(visit.outcome, Failed) and retries.is_refusal(visit.outcome):
            rounds = pace.last_refusal
            pace.refused(visit.outcome.retry_after, lease.released_at if lease else 0, now)
            if pace.last_refusal != rounds and crawl.options.delay is None:
                lessons.judge(crawl, entry, "pace", False, visit.at)
            crawl.note(f"{name} asked us to slow down (HTTP {visit.outcome.status})")
        else:
            pace.served(lease.released_at if lease else now, now)
            if crawl.record.streaks and now > pace.last_refusal + CALM:
                lessons.judge(crawl, entry, "pace", True, visit.at)
        if isinstance(visit.outcome, Failed) and visit.outcome.block == "session":
            self._pause(crawl, visit, visit.outcome.reason)
        visits.accept(crawl, entry, visit)
        self._unblock(crawl, entry)

    def _unblock(self, crawl: Crawl, entry: Entry) -> None:
        if entry.purpose == "robots" and entry.state != "open":
            self._schedule.unpark(crawl, entry.key)
        if entry.sample:
            self._schedule.unpark(crawl, f"samples {split(entry.url).host}")
        self._schedule.refill(crawl, entry.seed)

    def _tick(self, tick: Tick, now: float) -> None:
        # The tick's own time: every visit sent before it has been read, however far behind we are.
        for lease in [lease for lease in self._schedule.leases.values() if lease.deadline < tick.at]:
            self._take_back(lease, now, blame=lease.renewed or self._last_visit > lease.released_at)
        if now < self._last_tick + HEARTBEAT / 2:
            return
        self._last_tick = now
        for crawl in [crawl for crawl in self.crawls.values() if crawl.record.state == "running"]:
            # An entry that was given up without a visit may have left room for a parked one.
            self._schedule.refill_all(crawl)
            if crawl.out_of_time(tick.at):
                self._finish(crawl, now)
            elif self._reported.get(crawl.id) != (totals := (dict(crawl.totals), len(crawl.notes))):
                self._reported[crawl.id] = totals
                self._journal.events.append(crawl.progress(now))

    def _take_back(self, lease: Lease, now: float, blame: bool) -> None:
        """`blame` is for a lease that went unanswered though workers were there: it may kill them."""
        crawl, entry = lease.crawl, lease.entry
        self._schedule.end(crawl, entry.key)
        lease.host.lanes.doubt()
        with crawl.changing(entry):
            entry.deadline = 0
            entry.lost += blame * (2 if entry.is_suspect and lease.renewed else 1)
            if entry.lost >= MAX_BLAME:
                entry.curable = True
                crawl.report(entry, f"no worker finished it in {entry.attempt - entry.answered} tries", now)
        self._unblock(crawl, entry)

    def _finish(self, crawl: Crawl, now: float, abandoned: bool = False) -> None:
        # Out of time: a page as served is better than none.
        for entry in [e for e in crawl.entries.values() if e.served and e.state == "open" and e.template]:
            captures.release_early(crawl, entry)
        paces = {name: host.pace for name, host in self._schedule.hosts.items()}
        observed = [] if crawl.options.no_memory else lessons.observations(crawl, paces, now)
        self._journal.events += [*observed, crawl.progress(now), crawl.summary(now, abandoned, len(observed))]
        self._journal.finished.append(crawl.id)
        crawl.record = Record(state="finished", round=crawl.record.round)
        crawl.save()
        self._schedule.drop(crawl, now)
        self._finished[crawl.id] = crawl.record.round
        self._reported.pop(crawl.id, None)
        del self.crawls[crawl.id]


def tick(partition: int, now: float) -> Tick:
    return Tick(id=event_id("tick", partition, now), crawl_id="", at=now)
