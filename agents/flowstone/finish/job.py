"""The last step of a crawl whose tables are complete: pack it, and say how it ended."""

import contextlib
import functools
import itertools
import logging
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flowstone.archive.contents import Contents
from flowstone.archive.crawled import contents_of, damage, damaged
from flowstone.archive.pack import Packed, pack
from flowstone.events.base import Event, event_id
from flowstone.events.derived import Archive, Document, Removal
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Asset, CrawlFetched, CrawlFinished, CrawlReplayed, Failure, Page, Redirect
from flowstone.finish import removals
from flowstone.finish.verdict import BLANK, Outcome, judge
from flowstone.materialize import snapshots
from flowstone.materialize.reader import CrawlReader, standing
from flowstone.storage.bodies import CHUNK, BodyError, BodyStore
from flowstone.storage.seed_lists import seeds_of

log = logging.getLogger(__name__)


def conclude(
    fetched: CrawlFetched, reader: CrawlReader, bodies: BodyStore
) -> tuple[list[Event], CrawlFinished]:
    """The events to send, and the one that ends them."""
    job = _Job(fetched, reader, bodies)
    try:
        job.run()
    except OutageError:
        raise
    except Exception as error:
        if not isinstance(error, FlowstoneError):
            log.exception("Failed to pack %s.", fetched.crawl_id)
        job.removals = []
        job.note(state="failed", verdict=None, reason=str(error)[:2000] or repr(error))
    return [*job.events, *job.removals], replace(job.ending, at=max(time.time(), fetched.at))


class _Job:
    def __init__(self, fetched: CrawlFetched, reader: CrawlReader, bodies: BodyStore) -> None:
        self._fetched, self._reader, self._bodies = fetched, reader, bodies
        self._documents: list[Document] = []
        self._failures: list[Failure] = []
        self._known: dict[str, str] = {}
        self.events: list[Event] = []
        self.removals: list[Removal] = []
        replay = fetched.replay if isinstance(fetched, CrawlReplayed) else None
        self.ending = CrawlFinished(
            id=event_id(fetched.job, "finished"),
            crawl_id=fetched.crawl_id,
            at=fetched.at,
            state="abandoned" if fetched.abandoned and not replay else "finished",
            pages=fetched.pages,
            assets=fetched.assets,
            skipped=fetched.skipped,
            nofollow=fetched.nofollow,
            round=fetched.round,
            replay=replay,
            meta=fetched.meta,
        )

    def note(self, **fields: Any) -> None:
        self.ending = replace(self.ending, **fields)

    def run(self) -> None:
        fetched, reader = self._fetched, self._reader
        self._documents = reader.events(Document, fetched.derivation_id)
        self._failures = standing(reader.events(Failure, fetched.derivation_id), self._documents)
        settled = self._settle() if fetched.options.rulebook else []
        if self.ending.state == "abandoned":
            self._count()
            return
        if self._bodies.storage.is_local:  # A power cut leaves no other sign.
            self._set_aside_damaged(served=not self.ending.replay)
        now = self._assess()
        if not now.captured and self.ending.state == "suspect":
            return
        if not now.captured:
            raise FlowstoneError(_why_nothing(fetched, self._failures))
        if fetched.options.rulebook:
            from flowstone.finish.report import closed

            self.ending, observed = closed(self.ending, fetched, settled, reader, self._bodies)
            if self.ending.state == "failed":
                self.events += observed
                raise FlowstoneError(self.ending.reason)
            if self.ending.state == "suspect" and self._known:
                self._remove(now)
            # A maintenance page is no redesign to learn from.
            self.events += observed if self.ending.state == "finished" else []
        if not fetched.options.no_archive:
            self._pack()

    def _settle(self) -> list[Event]:
        from flowstone.finish.repairs import settled

        events = settled(self._fetched, self._reader, self._bodies)
        self.events += events
        self._failures += [each for each in events if isinstance(each, Failure)]
        return events

    def _set_aside_damaged(self, served: bool) -> None:
        is_intact = functools.cache(self._bodies.is_intact)
        lost = damaged(self._documents, is_intact)
        if served:
            spoilt = {
                each.id
                for each in (*self._reader.events(Page), *self._reader.events(Asset))
                if not all(
                    map(is_intact, filter(None, (each.sha256, getattr(each, "rendered_sha256", None))))
                )
            }
            lost |= {each.id: damage(each) for each in self._documents if each.capture_id in spoilt}
        self._documents = [
            replace(each, sha256=None) if each.id in lost else each for each in self._documents
        ]
        reported = {each.url for each in self._failures if each.derivation and each.curable}
        new = [failure for failure in lost.values() if failure.url not in reported]
        self.events += new
        self._failures += new

    def _assess(self) -> Outcome:
        now = self._count()
        if self.ending.replay:
            self._require_no_loss(now)
        else:
            self._judge(now)
        return now

    def _count(self) -> Outcome:
        fetched, documents, failures = self._fetched, self._documents, self._failures
        now = _outcome(fetched, documents, failures, self._reader, self._bodies)
        lost = len({each.url for each in failures if each.derivation and each.curable})
        if not self._reader.is_complete(fetched, fetched.derivation_id):
            lost += max(1, fetched.pages + fetched.assets - len(documents))
        self.note(
            failures=len(failures),
            curable=len(now.curable),
            lost=lost,
            traps=now.traps,
            unrendered=sum(bool(document.unrendered) for document in documents),
            damaged=sum(bool(document.unrendered or document.damage) for document in documents),
            removed=dict(sum((Counter(document.removed) for document in documents), Counter())),
        )
        return now

    def _require_no_loss(self, now: Outcome) -> None:
        """A replay's rows take the place of the earlier ones, so it needs all that those came from."""
        reader = self._reader
        had = {each.url for each in reader.events(Document, reader.shown()) if each.sha256}
        lacking = sorted(had - now.urls)
        if lacking or not reader.is_complete(self._fetched, self._fetched.derivation_id):
            why = next(
                (each.reason for each in self._failures if each.url in lacking[:1]), "its events were lost"
            )
            what = f"{len(lacking):,} captures, such as {lacking[0]}" if lacking else "some of its results"
            raise FlowstoneError(f"The replay lost {what}: {why.rstrip('.')}. The rows are left as they are.")
        if crawled := reader.ending():
            self.note(
                verdict=crawled.verdict, reason=crawled.verdict and crawled.reason, missing=crawled.missing
            )

    def _judge(self, now: Outcome) -> None:
        fetched, storage = self._fetched, self._bodies.storage
        # A crawl that began with nothing before it, as an import does, is measured against nothing.
        earlier = (
            snapshots.series(storage, fetched.series, fetched.crawl_id) if fetched.options.previous else ()
        )
        newest, candidates, history = itertools.tee(earlier, 3)
        last, baseline = next(newest, None), snapshots.baseline(candidates)
        before, since = (_outcome_of(last, self._bodies), last.ending.short_since) if last else (None, None)
        good = before if baseline is last else _outcome_of(baseline, self._bodies) if baseline else None
        found = judge(now, good, before, since)
        if self.ending.lost:
            lost = f"{self.ending.lost:,} of its captures did not survive in the storage"
            found = found._replace(verdict="incomplete", reason=lost, short_since=None)
        # A site that cannot be reached at all is a failure, and one that serves nothing is suspect.
        if not now.captured and not any(each.reason.startswith(BLANK) for each in now.failed.values()):
            return
        self._known = removals.last_known(history)
        self.note(**found._asdict(), state="suspect" if found.verdict == "suspect" else "finished")
        self._remove(now)

    def _remove(self, now: Outcome) -> None:
        assert self.ending.verdict
        self.removals, carried = removals.removals(now, self.ending.verdict, self._known, self._reader)
        self.note(carried=carried)

    def _pack(self) -> None:
        fetched, reader, bodies = self._fetched, self._reader, self._bodies
        try:
            archive, packed = _archive(fetched, self._documents, self._failures, reader, bodies)
        except BodyError:
            self._set_aside_damaged(served=False)
            self._assess()
            archive, packed = _archive(fetched, self._documents, self._failures, reader, bodies)
        self.events.append(archive)
        self.note(archive_path=archive.path, missing_assets=len(packed.missing), unindexed=packed.unindexed)


def _why_nothing(fetched: CrawlFetched, failures: list[Failure]) -> str:
    if not failures:
        return f"Nothing was captured from {fetched.urls[0]}."
    first = min(failures, key=lambda failure: (failure.url != fetched.urls[0], failure.at))
    return f"Nothing was captured: {first.url}: {first.reason}."


def _archive(
    fetched: CrawlFetched,
    documents: list[Document],
    failures: list[Failure],
    reader: CrawlReader,
    bodies: BodyStore,
) -> tuple[Archive, Packed]:
    contents = contents_of(fetched, documents, failures, reader, bodies)
    # The suffix keeps ids that differ only in case apart on a file system that does not.
    name = f"archives/{fetched.job}-{event_id(fetched.job)[:4]}.zim"
    packed = _store(contents, bodies, name)
    archive = Archive(
        id=event_id(fetched.job, "archive"),
        crawl_id=fetched.crawl_id,
        at=max(time.time(), fetched.at),
        derivation=fetched.derivation_id,
        url=fetched.urls[0],
        path=bodies.storage.address(name),
        sha256=packed.sha256,
        bytes=packed.bytes,
        entries=packed.entries,
        meta=fetched.meta,
    )
    return archive, packed


def _store(contents: Contents, bodies: BodyStore, name: str) -> Packed:
    storage = bodies.storage
    if storage.is_local:
        target = Path(storage.path(name))
        target.parent.mkdir(exist_ok=True)
        return pack(contents, bodies, target)
    with tempfile.TemporaryDirectory() as folder:
        packed = pack(contents, bodies, target := Path(folder, "archive.zim"))
        with target.open("rb") as source, storage.create(name) as copy:
            shutil.copyfileobj(source, copy, CHUNK)
        return packed


def _outcome_of(snapshot: snapshots.Snapshot, bodies: BodyStore) -> Outcome:
    reader, shown = snapshot.reader, snapshot.reader.shown()
    documents = reader.events(Document, shown)
    return _outcome(
        snapshot.fetched, documents, standing(reader.events(Failure, shown), documents), reader, bodies
    )


def _outcome(
    fetched: CrawlFetched,
    documents: list[Document],
    failures: list[Failure],
    reader: CrawlReader,
    bodies: BodyStore,
) -> Outcome:
    with contextlib.suppress(BodyError):  # An old crawl's list may have been pruned.
        fetched = replace(fetched, urls=seeds_of(fetched.urls, fetched.options, bodies))
    redirects = {redirect.url: redirect.target for redirect in reader.events(Redirect)}
    return Outcome(fetched, snapshots.reach(fetched, reader), documents, failures, redirects)
