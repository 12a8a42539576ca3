"""Sends messages and returns only when the broker has acknowledged them all."""

import asyncio
import zlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from aiokafka import AIOKafkaProducer

from flowstone.events import codec
from flowstone.events.errors import InputError
from flowstone.events.work import Spilled
from flowstone.streams.cluster import PATIENCE, Cluster
from flowstone.streams.topics import PUBLIC, Output, route

if TYPE_CHECKING:
    from flowstone.storage.bodies import BodyStore

LARGEST_MESSAGE = 900_000  # under Kafka's default of 1 MiB


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None


class Bus:
    """With a body store, a work message that is too large for Kafka travels by reference."""

    def __init__(self, cluster: Cluster, bodies: "BodyStore | None" = None) -> None:
        self.cluster = cluster
        self.partitions: dict[str, int] = {}
        self._bodies = bodies
        self._producer = AIOKafkaProducer(
            **cluster.client_options(), acks="all", max_batch_size=1 << 18, request_timeout_ms=PATIENCE * 1000
        )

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
            value = codec.encode(event)
            if len(value) > LARGEST_MESSAGE:
                if topic in PUBLIC or self._bodies is None:
                    raise InputError(f"its {codec.tag(type(event))} event is over {LARGEST_MESSAGE} bytes")
                sha256 = self._bodies.put(value)
                value = codec.encode(
                    Spilled(id=event.id, crawl_id=event.crawl_id, at=event.at, sha256=sha256)
                )
            messages.append(Outgoing(topic, None if key is None else key.encode(), value, partition))
        return messages

    async def deliver(self, messages: Sequence[Outgoing]) -> list[int]:
        """Returns their offsets. Messages for one partition are written in order."""
        if not messages:
            return []
        with self.cluster.outages():
            async with asyncio.timeout(PATIENCE):
                # send() only queues: the future that it returns is the broker's answer.
                answers = [
                    await self._producer.send(self.cluster.name(m.topic), m.value, m.key, self._partition(m))
                    for m in messages
                ]
                return [answer.offset for answer in await asyncio.gather(*answers)]

    def _partition(self, message: Outgoing) -> int:
        if message.partition is not None:
            return message.partition
        # CRC-32 is librdkafka's default too, and far cheaper in Python than Java's murmur2.
        return zlib.crc32(message.key or message.value or b"") % self.partitions[message.topic]
