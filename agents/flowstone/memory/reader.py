"""A worker's own copy of the palace, folded from the `memory` topic with no consumer group."""

import asyncio
import contextlib

from aiokafka import AIOKafkaConsumer, TopicPartition

from flowstone.events import codec
from flowstone.events.errors import InputError
from flowstone.events.memory import Observation
from flowstone.memory.palace import Palace
from flowstone.settings import Settings
from flowstone.streams.cluster import TIMEOUT, Cluster
from flowstone.streams.turns import Rounds


class MemoryReader:
    def __init__(self, settings: Settings) -> None:
        self._cluster = Cluster(settings)
        self._palace = Palace()
        self._rounds = Rounds(self._catch_up)
        self._stack = contextlib.AsyncExitStack()
        self._consumer: AIOKafkaConsumer | None = None

    async def current(self) -> Palace:
        """With all that the topic held at the call. It is the same object each time."""
        await self._rounds.next()
        return self._palace

    async def _catch_up(self) -> None:
        consumer = self._consumer = self._consumer or await self._open()
        partitions = list(consumer.assignment())
        with self._cluster.outages():
            ends = await consumer.end_offsets(partitions)
            while True:
                async with asyncio.timeout(TIMEOUT):
                    behind = [tp for tp in partitions if await consumer.position(tp) < ends[tp]]
                    if not behind:
                        return
                    await self._read(consumer, behind)

    async def close(self) -> None:
        await self._stack.aclose()
        self._consumer, self._palace = None, Palace()

    async def _open(self) -> AIOKafkaConsumer:
        count = (await self._cluster.declare())["memory"]
        consumer = await self._stack.enter_async_context(self._cluster.reader())
        partitions = [TopicPartition(self._cluster.name("memory"), n) for n in range(count)]
        consumer.assign(partitions)
        consumer.pause(*partitions)
        return consumer

    async def _read(self, consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        # Paused between reads: an idle fetch would hold up the next question on its connection.
        consumer.resume(*partitions)
        try:
            batches = await consumer.getmany(timeout_ms=500, max_records=2000)
        finally:
            consumer.pause(*partitions)
        for records in batches.values():
            for record in records:
                try:
                    event = codec.decode(record.value or b"")
                except codec.NewerVersionError:
                    raise
                except InputError:
                    continue  # The memory agent reports it.
                if isinstance(event, Observation):
                    self._palace.fold(event)
