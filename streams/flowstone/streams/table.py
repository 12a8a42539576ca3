"""A Faust table of raw bytes, kept apart by partition. Faust assigns and recovers it.

Writes go through the bus and are awaited: Faust's own only log a warning when they fail.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import faust
from faust.stores import memory
from faust.types import TP, EventT

from flowstone.events.errors import OutageError
from flowstone.streams.bus import Bus, Outgoing
from flowstone.streams.consumer import SafeConsumer
from flowstone.streams.stage import Write

DEAD_RECORDS = 1000  # how many a changelog may hold, beyond four for each row, before it is rewritten

log = logging.getLogger(__name__)


class _Store(memory.Store[bytes, bytes]):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.rows: dict[int, dict[bytes, bytes]] = defaultdict(dict)
        self.offsets: dict[int, int] = {}
        self.records: dict[int, int] = defaultdict(int)

    def apply(self, write: Write, offset: int) -> None:
        if write.value is None:
            self.rows[write.partition].pop(write.key, None)
        else:
            self.rows[write.partition][write.key] = write.value
        self.offsets[write.partition] = offset
        self.records[write.partition] += 1

    def apply_changelog_batch(self, batch: Iterable[EventT[Any]], to_key: Any, to_value: Any) -> None:
        for event in batch:
            message = event.message
            self.apply(Write(message.partition, message.key or b"", message.value), message.offset)

    def persisted_offset(self, tp: TP) -> int:
        return self.offsets.get(tp.partition, -1)

    async def on_recovery_completed(self, active_tps: set[TP], standby_tps: set[TP]) -> None:
        for partition in self.rows.keys() - {tp.partition for tp in active_tps}:
            for book in (self.rows, self.offsets, self.records):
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
        for partition, prefix in dropped:
            rows = self.rows(partition)
            self._store.rows[partition] = {k: row for k, row in rows.items() if not k.startswith(prefix)}
        for partition in {write.partition for write in writes} | {partition for partition, _ in dropped}:
            if self._store.records[partition] > 4 * len(self.rows(partition)) + DEAD_RECORDS:
                await self._shorten(partition)

    async def _append(self, writes: Sequence[Write]) -> list[int]:
        offsets = await self._bus.deliver([Outgoing(self._name, w.key, w.value, w.partition) for w in writes])
        for write, offset in zip(writes, offsets, strict=True):
            self._store.apply(write, offset)
        return offsets

    async def _shorten(self, partition: int) -> None:
        """Every start reads the whole changelog, and Kafka never compacts its newest segment."""
        start = self._store.offsets[partition] + 1
        self._store.records[partition] = 0
        await self._append([Write(partition, key, row) for key, row in self.rows(partition).items()])
        try:
            await self._bus.cluster.truncate(self._name, partition, start)
        except OutageError as error:
            log.warning("Old records stay in %s, which slows the next start. %s", self._topic, error)
