"""Writes every table again from the log.

The new parts are written before the old ones go, so readers and workers may carry on, and a rebuild
that is killed loses nothing.
"""

import asyncio
import contextlib
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import parquet

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import FlowstoneError, InputError, OutageError
from flowstone.history.ledger import Ledger
from flowstone.history.removal import folders_of
from flowstone.materialize import catalog, shared, snapshots
from flowstone.materialize.compaction import Policy
from flowstone.materialize.parts import ROOT, crawl_folder
from flowstone.materialize.tables import OUTLIVE_A_CRAWL, STORED
from flowstone.materialize.writer import TableWriter, UnstorableError
from flowstone.storage.files import Storage
from flowstone.streams.client import Client
from flowstone.streams.topics import EVENTS

BATCH_EVENTS = 20_000
BATCH_BYTES = 16 << 20


@dataclass
class Rebuilt:
    crawls: int
    events: int = 0
    passed_over: int = 0  # messages that are not events, or fit no table
    strangers: int = 0  # sound parts that the log knows nothing of, which were left
    lost: int = 0  # damaged parts that the log knows nothing of, which were removed


class _Noting(Storage):
    """Parts are named by content, so a new one may have an old one's name and must not go with it."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self.written: set[str] = set()

    def write(self, name: str, data: bytes, durable: bool = True) -> None:
        super().write(name, data, durable)
        self.written.add(name)


async def rebuild(client: Client, location: str) -> Rebuilt:
    storage = _Noting(location)
    # Listed first: whatever these hold is then within the stretch of the log that is read.
    paths = (str(info.path) for info in storage.listing(ROOT, recursive=True))
    old = [path.removeprefix(storage.path("")) for path in paths if path.endswith(".parquet")]
    ledger = await Ledger.read(client)
    result = Rebuilt(len(ledger.crawls))
    known = await _copy_log(client, TableWriter(storage), ledger, result)
    known.update(folder for crawl_id in ledger.deleted for folder in folders_of(crawl_id))
    for name in set(old) - storage.written:
        if not _folders(storage, name) <= known:
            # With the wrong broker or prefix, these are the only copy within reach.
            if _is_sound(storage, name):
                result.strangers += 1
                continue
            result.lost += 1
        storage.remove(name)
        storage.remove_if_empty(posixpath.dirname(name))
    for urls, crawl_ids in (await Ledger.read(client)).series().items():
        snapshots.replace_series(storage, urls, crawl_ids)
    catalog.publish(storage)
    return result


async def _copy_log(client: Client, writer: TableWriter, ledger: Ledger, result: Rebuilt) -> set[str]:
    """Returns the folders of the crawls and types that it met."""
    batch: list[Event] = []
    met: set[tuple[str, str]] = set()
    size = 0
    async with contextlib.aclosing(client.records(EVENTS, follow=False)) as records:
        async for record in records:
            event = _event(record.value or b"")
            if event is None:
                result.passed_over += 1
            elif event.crawl_id not in ledger.deleted or type(event) in OUTLIVE_A_CRAWL:
                batch.append(event)
                met.add((codec.tag(type(event)), event.crawl_id))
                size += len(record.value)
            if len(batch) >= BATCH_EVENTS or size >= BATCH_BYTES:
                await asyncio.to_thread(_write, writer, batch, result)
                batch, size = [], 0
    await asyncio.to_thread(_write, writer, batch, result)
    return {crawl_folder(*each) for each in met}


def _folders(storage: Storage, name: str) -> set[str]:
    """Where a part's rows would be if no crawls shared one."""
    *_, tag, folder, _ = name.split("/")
    if folder != shared.FOLDER:
        return {posixpath.dirname(name)}
    try:
        return {crawl_folder(tag, crawl_id) for crawl_id in shared.crawls_in(storage, name)}
    except OutageError:
        raise
    except (FlowstoneError, FileNotFoundError):
        return set()


def _event(value: bytes) -> Event | None:
    try:
        event = codec.decode(value)
    except codec.NewerVersionError:
        raise
    except InputError:
        return None
    return event if type(event) in STORED else None


def _write(writer: TableWriter, events: Sequence[Event], result: Rebuilt) -> None:
    try:
        writer.write(events, is_crowded=result.crawls >= Policy.crowd)
        result.events += len(events)
    except UnstorableError:
        if half := len(events) // 2:
            _write(writer, events[:half], result)
            _write(writer, events[half:], result)
        else:
            result.passed_over += 1


def _is_sound(storage: Storage, name: str) -> bool:
    try:
        parquet.ParquetFile(pa.BufferReader(storage.read(name))).read(use_threads=False)
    except FileNotFoundError:
        return True  # merged into another part since the listing
    except (pa.ArrowException, OSError):
        return False
    return True
