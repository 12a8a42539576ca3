"""What a role must remember of each partition, in the compacted topic `offsets`, which never expires.

Kafka forgets the offsets of a group that has had no member for a week, so each commit is copied here first.
"""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.structs import OffsetAndMetadata

from flowstone.streams.bus import Bus, Outgoing
from flowstone.streams.topics import OFFSETS


class Checkpoint(NamedTuple):
    offset: int  # the first that is unfinished
    at: int  # milliseconds; no finished record is newer


class Attempt(NamedTuple):
    """A stage is handling a batch of `size` inputs, among them these offsets. See `attempts`."""

    stage: str
    first: int
    last: int
    size: int


@dataclass
class Position:
    """Where a role goes on in one partition."""

    start: int
    end: int
    is_known: bool  # False: nothing says what was finished, so `start` is the log's
    at: int  # as in its checkpoint, or 0
    deaths: dict[Attempt, int] = field(default_factory=dict)  # the attempts that never ended


Committed = Mapping[TopicPartition, OffsetAndMetadata | None]  # the metadata is a checkpoint's `at`
_Key = tuple[str, str, int, Attempt | None]


class Checkpoints:
    def __init__(self, bus: Bus, role: str) -> None:
        self._bus, self._role = bus, role

    async def save(self, offsets: Mapping[TopicPartition, int], at: int) -> None:
        await self._bus.deliver([self._message(tp, None, Checkpoint(n, at)) for tp, n in offsets.items()])

    async def mark(self, attempts: Sequence[tuple[TopicPartition, Attempt]], deaths: int | None) -> None:
        """Notes the count that holds if this worker dies now. None removes the note."""
        await self._bus.deliver([self._message(tp, attempt, deaths) for tp, attempt in attempts])

    async def positions(
        self, reader: AIOKafkaConsumer, committed: Committed, with_deaths: bool = False
    ) -> dict[TopicPartition, Position]:
        """Kafka's own offset counts where it has one, so that a reset on purpose is obeyed."""
        partitions = list(committed)
        firsts, ends = await reader.beginning_offsets(partitions), await reader.end_offsets(partitions)
        found = {
            tp: Checkpoint(each.offset, int(each.metadata) if (each.metadata or "").isdecimal() else 0)
            for tp, each in committed.items()
            if each and each.offset >= 0
        }
        lost = [tp for tp in partitions if tp not in found and firsts[tp] < ends[tp]]
        is_behind = any(each.offset < ends[tp] for tp, each in found.items())
        checkpoints, attempts = await self._read() if lost or (is_behind and with_deaths) else ({}, {})
        found |= {tp: checkpoints[tp] for tp in lost if tp in checkpoints}
        # A log that lost its end, or was made again, has new records at offsets that were finished.
        newer = await reader.offsets_for_times({tp: each.at + 1 for tp, each in found.items() if each.at})
        positions = {}
        for tp in partitions:
            offset, at = found.get(tp, (0, 0))
            start = max(firsts[tp], min(offset, ends[tp], newer[tp].offset if newer.get(tp) else offset))
            positions[tp] = Position(start, ends[tp], tp in found or tp not in lost, at, attempts.get(tp, {}))
        return positions

    def _message(self, tp: TopicPartition, attempt: Attempt | None, value: object) -> Outgoing:
        key = msgspec.json.encode((self._role, self._bus.cluster.short(tp.topic), tp.partition, attempt))
        return Outgoing(OFFSETS, key, None if value is None else msgspec.json.encode(value), 0)

    async def _read(
        self,
    ) -> tuple[dict[TopicPartition, Checkpoint], dict[TopicPartition, dict[Attempt, int]]]:
        cluster = self._bus.cluster
        async with cluster.reader() as reader:
            records = read_all(reader, [TopicPartition(cluster.name(OFFSETS), 0)])
            latest = {record.key: record.value async for record in records}
        checkpoints: dict[TopicPartition, Checkpoint] = {}
        attempts: dict[TopicPartition, dict[Attempt, int]] = {}
        for key, value in latest.items():
            with contextlib.suppress(msgspec.DecodeError):  # a tombstone, or not ours
                role, topic, partition, attempt = msgspec.json.decode(key or b"", type=_Key)
                tp = TopicPartition(cluster.name(topic), partition)
                if role == self._role and attempt:
                    deaths = msgspec.json.decode(value or b"", type=int)
                    attempts.setdefault(tp, {})[attempt] = deaths
                elif role == self._role:
                    checkpoints[tp] = msgspec.json.decode(value or b"", type=Checkpoint)
        return checkpoints, attempts


async def read_all(
    reader: AIOKafkaConsumer, partitions: list[TopicPartition]
) -> AsyncIterator[ConsumerRecord]:
    """At least all that the partitions held at the call."""
    reader.assign(partitions)
    ends = await reader.end_offsets(partitions)
    while any([await reader.position(tp) < end for tp, end in ends.items()]):
        for records in (await reader.getmany(timeout_ms=500)).values():
            for record in records:
                yield record
