"""Sends messages and returns only when the broker has acknowledged them all."""

import asyncio
import zlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from aiokafka import AIOKafkaProducer

from flowstone.events import codec
from flowstone.events.errors import InputError
from flowstone.events.work import Spilled
from flowstone.streams import oversized
from flowstone.streams.cluster import TIMEOUT, Cluster, forbid_auto_creation
from flowstone.streams.topics import MAX_MESSAGE_BYTES, PUBLIC, Output, route

if TYPE_CHECKING:
    from flowstone.storage.bodies import BodyStore


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None

    @property
    def size(self) -> int:
        return len(self.key or b"") + len(self.value or b"")


class Bus:
    """With a body store, as in a worker, no event is too large: see `oversized` for the public ones."""

    def __init__(self, cluster: Cluster, bodies: "BodyStore | None" = None) -> None:
        self.cluster = cluster
        self.partitions: dict[str, int] = {}
        self._bodies = bodies
        self._producer = AIOKafkaProducer(
            **cluster.client_options(), acks="all", max_batch_size=1 << 18, request_timeout_ms=TIMEOUT * 1000
        )
        forbid_auto_creation(self._producer)

    async def __aenter__(self) -> "Bus":
        try:
            self.partitions = await self.cluster.declare()
            with self.cluster.outages():
                await self._producer.start()
        except BaseException:
            await self._producer.stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        # What is still unsent was never reported as sent, so a dead broker is not waited for.
        stopping = asyncio.ensure_future(self._producer.stop())
        await asyncio.wait([stopping], timeout=2)
        stopping.cancel()

    async def send(self, outputs: Iterable[Output]) -> None:
        await self.deliver(self.encode(outputs))

    def encode(self, outputs: Iterable[Output]) -> list[Outgoing]:
        messages = []
        for output in outputs:
            event, topic, key, partition = route(output)
            message = Outgoing(topic, None if key is None else key.encode(), codec.encode(event), partition)
            if message.size <= MAX_MESSAGE_BYTES:
                messages.append(message)
            elif self._bodies is None:
                raise InputError(oversized.complaint(event))
            elif topic in PUBLIC:
                messages += self.encode(oversized.substitutes(event))
            else:
                sha256 = self._bodies.put(message.value or b"")
                spilled = Spilled(id=event.id, crawl_id=event.crawl_id, at=event.at, sha256=sha256)
                messages.append(message._replace(value=codec.encode(spilled)))
        return messages

    async def deliver(self, messages: Sequence[Outgoing]) -> list[int]:
        """Returns their offsets. Messages for one partition are written in order."""
        if not messages:
            return []
        with self.cluster.outages():
            async with asyncio.timeout(TIMEOUT):
                # send() only queues: the future that it returns is the broker's answer.
                answers = [
                    await self._producer.send(self.cluster.name(m.topic), m.value, m.key, self._partition(m))
                    for m in messages
                ]
                return [answer.offset for answer in await asyncio.gather(*answers)]

    def partition_of(self, topic: str, key: bytes) -> int:
        # CRC-32 is librdkafka's default too, and far cheaper in Python than Java's murmur2.
        return zlib.crc32(key) % self.partitions[topic]

    def _partition(self, message: Outgoing) -> int:
        if message.partition is not None:
            return message.partition
        return self.partition_of(message.topic, message.key or message.value or b"")
