"""The last step of a crawl whose tables are complete: pack it, and say how it ended."""

import logging
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from flowstone.archive import snapshots
from flowstone.archive.contents import Contents
from flowstone.archive.crawled import contents_of, damaged, standing
from flowstone.archive.pack import Packed, pack
from flowstone.events.base import Event, event_id
from flowstone.events.derived import Archive, Document
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import CrawlFetched, CrawlFinished, CrawlReplayed, Failure
from flowstone.materialize import catalog
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.writer import TableWriter
from flowstone.storage.bodies import CHUNK, BodyError, BodyStore

log = logging.getLogger(__name__)


def conclude(fetched: CrawlFetched, reader: CrawlReader, bodies: BodyStore) -> list[Event]:
    """The events to send. They are in the tables already, so whoever sees them can query at once."""
    ending = CrawlFinished(
        id=event_id(fetched.job, "finished"),
        crawl_id=fetched.crawl_id,
        at=fetched.at,
        state="abandoned" if fetched.abandoned else "finished",
        pages=fetched.pages,
        assets=fetched.assets,
        skipped=fetched.skipped,
        round=fetched.round,
        replay=fetched.replay if isinstance(fetched, CrawlReplayed) else None,
    )
    events: list[Event] = []
    try:
        documents = reader.events(Document, fetched.derivation_id)
        captured = {document.url for document in documents if document.sha256}
        failures = standing(reader.events(Failure, fetched.derivation_id), documents)
        ending = replace(
            ending,
            failures=len(failures),
            curable=sum(failure.curable and failure.use in ("page", "frame") for failure in failures),
            removed=dict(sum((Counter(document.removed) for document in documents), Counter())),
        )
        if not captured and not fetched.abandoned:
            raise FlowstoneError(_why_nothing(fetched, failures))
        if fetched.options.rulebook and not fetched.abandoned:
            from flowstone.extract.closing import closed

            ending, told = closed(ending, fetched, reader, bodies)
            events += told
        if not (fetched.abandoned or ending.replay):
            present = {document.url for document in documents}
            events += snapshots.removals(fetched, present, failures, bodies.storage)
        if not (fetched.options.no_archive or fetched.abandoned):
            try:
                archive, packed = _archive(fetched, documents, failures, reader, bodies)
            except BodyError:
                lost = damaged(documents, bodies.is_intact)
                documents = [replace(each, sha256=None) if each.id in lost else each for each in documents]
                events, failures = [*events, *lost.values()], [*failures, *lost.values()]
                pages = sum(failure.use == "page" for failure in lost.values())
                ending = replace(ending, failures=len(failures), curable=ending.curable + pages)
                archive, packed = _archive(fetched, documents, failures, reader, bodies)
            events.append(archive)
            ending = replace(ending, archive_path=archive.path, missing_assets=len(packed.missing))
            ending = replace(ending, unindexed=packed.unindexed)
    except OutageError:
        raise
    except Exception as error:
        if not isinstance(error, FlowstoneError):
            log.exception("Failed to pack %s.", fetched.crawl_id)
        ending = replace(ending, state="failed", reason=str(error)[:2000] or repr(error))
    events.append(replace(ending, at=max(time.time(), fetched.at)))
    TableWriter(bodies.storage).write([fetched, *events])
    catalog.publish(bodies.storage)  # Its workers may be stopped as soon as the crawl is finished.
    if ending.state == "finished" and not ending.replay:
        snapshots.point(bodies.storage, fetched)
    return events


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
    contents = contents_of(fetched, documents, failures, reader)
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
