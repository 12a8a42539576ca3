"""A Faust table of raw bytes, kept apart by partition. Faust assigns and recovers it.

Writes go through the bus and are awaited: Faust's own only log a warning when they fail.

A row that is too large for one message is written as pieces, and then a record under its own key that names
them. So it changes whole or not at all, and needs no body store, whose sweep knows nothing of tables.
"""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import faust
import msgspec
from faust.stores import memory
from faust.types import TP, EventT

from flowstone.events.errors import OutageError
from flowstone.streams.bus import Bus, Outgoing
from flowstone.streams.consumer import SafeConsumer
from flowstone.streams.stage import Write
from flowstone.streams.topics import MAX_MESSAGE_BYTES

DEAD_RECORDS = 1000  # how many a changelog may hold, beyond four for each row, before it is rewritten
SPLIT = b"\xc1"  # starts no UTF-8 and no MessagePack, so no key and no row
PIECE_BYTES = MAX_MESSAGE_BYTES - 100
PIECE_WEIGHT = 50  # a piece counts as this many records, since compaction never removes one

log = logging.getLogger(__name__)


def _records(write: Write) -> list[Write]:
    """The changelog's records for one write."""
    partition, key, value = write
    if len(key) + len(value or b"") <= PIECE_BYTES:
        return [write]
    # A new name each time, or compaction could take the pieces of a row that is still in force.
    name, whole = SPLIT + os.urandom(16), msgspec.msgpack.encode((key, value))
    pieces = [
        Write(partition, name + number.to_bytes(4), whole[start : start + PIECE_BYTES])
        for number, start in enumerate(range(0, len(whole), PIECE_BYTES))
    ]
    short = key if len(key) <= PIECE_BYTES else hashlib.sha256(key).hexdigest().encode()
    return [*pieces, Write(partition, short, name)]


class _Store(memory.Store[bytes, bytes]):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.rows: dict[int, dict[bytes, bytes]] = defaultdict(dict)
        self.offsets: dict[int, int] = {}
        self.records: dict[int, int] = defaultdict(int)
        self.pieces: dict[int, dict[bytes, bytes]] = defaultdict(dict)  # of the last row that was split

    def apply(self, record: Write, offset: int) -> None:
        partition, key, value = record
        self.offsets[partition] = offset
        if key.startswith(SPLIT):
            if key.endswith(bytes(4)):
                self.pieces[partition].clear()
            self.pieces[partition][key] = value or b""
            self.records[partition] += PIECE_WEIGHT
            return
        if value and value.startswith(SPLIT):
            whole = b"".join(
                piece for name, piece in self.pieces[partition].items() if name.startswith(value)
            )
            key, value = msgspec.msgpack.decode(whole)
        if value is None:
            self.rows[partition].pop(key, None)
        else:
            self.rows[partition][key] = value
        self.records[partition] += 1

    def apply_changelog_batch(self, batch: Iterable[EventT[Any]], to_key: Any, to_value: Any) -> None:
        for event in batch:
            message = event.message
            self.apply(Write(message.partition, message.key or b"", message.value), message.offset)

    def persisted_offset(self, tp: TP) -> int:
        return self.offsets.get(tp.partition, -1)

    async def on_recovery_completed(self, active_tps: set[TP], standby_tps: set[TP]) -> None:
        for partition in self.rows.keys() - {tp.partition for tp in active_tps}:
            for book in (self.rows, self.offsets, self.records, self.pieces):
                book.pop(partition, None)


class PartitionedTable(faust.Table[bytes, bytes]):
    def _new_store(self) -> _Store:
        return _Store("memory://", self.app, self, table_name=self.name)


class TableState:
    def __init__(self, app: faust.App, bus: Bus, name: str) -> None:
        self._app, self._bus, self._name = app, bus, name
        self._topic = bus.cluster.name(name)
        changelog = app.topic(self._topic, acks=False, allow_empty=True)
        table = app.Table(name, changelog_topic=changelog, partitions=bus.partitions[name])
        self._store = cast(_Store, cast(PartitionedTable, table).data)

    def owned(self) -> Sequence[int]:
        consumer = cast(SafeConsumer, self._app.consumer)
        if not consumer.flowing:
            return []
        return [tp.partition for tp in consumer.assignment() if tp.topic == self._topic]

    def rows(self, partition: int) -> Mapping[bytes, bytes]:
        return self._store.rows[partition]

    async def write(self, writes: Sequence[Write], dropped: Sequence[tuple[int, bytes]]) -> None:
        await self._append(writes)
        for partition in {partition for partition, _ in dropped}:
            dead = tuple(prefix for each, prefix in dropped if each == partition)
            rows = self.rows(partition)
            self._store.rows[partition] = {k: row for k, row in rows.items() if not k.startswith(dead)}
        for partition in {write.partition for write in writes} | {partition for partition, _ in dropped}:
            if self._store.records[partition] > 4 * len(self.rows(partition)) + DEAD_RECORDS:
                await self._shorten(partition)

    async def _append(self, writes: Sequence[Write]) -> None:
        records = [record for write in writes for record in _records(write)]
        offsets = await self._bus.deliver(
            [Outgoing(self._name, r.key, r.value, r.partition) for r in records]
        )
        for record, offset in zip(records, offsets, strict=True):
            self._store.apply(record, offset)

    async def _shorten(self, partition: int) -> None:
        """Every start reads the whole changelog, and Kafka never compacts its newest segment."""
        start = self._store.offsets[partition] + 1
        await self._append([Write(partition, key, row) for key, row in self.rows(partition).items()])
        self._store.records[partition] = len(self.rows(partition))
        try:
            await self._bus.cluster.truncate(self._name, partition, start)
        except OutageError as error:
            log.warning("Old records stay in %s, which slows the next start. %s", self._topic, error)
