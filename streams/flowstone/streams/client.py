"""Publishes seeds and reads topics, with no consumer group and no Faust."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Sequence
from typing import Literal

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import (
    GroupCoordinatorNotAvailableError,
    GroupLoadInProgressError,
    NotCoordinatorForGroupError,
)

from flowstone.events import codec
from flowstone.events.base import Event, event_id
from flowstone.events.errors import InputError
from flowstone.events.seed import Seed, new_crawl_id
from flowstone.events.work import Stop
from flowstone.settings import Settings
from flowstone.streams.bus import Bus, Outgoing
from flowstone.streams.checkpoints import Checkpoints, Position
from flowstone.streams.cluster import Cluster
from flowstone.streams.topics import READS, Addressed
from flowstone.urls.identity import seed_url, site_of

MAX_SEED = 250_000  # bytes; its URLs are repeated in other events

Start = Literal["beginning", "end"] | int | float  # an int is an offset, a float is a Unix time


def check_size(seed: bytes) -> None:
    if len(seed) > MAX_SEED:
        raise InputError(f"The seed has {len(seed)} bytes, over the limit of {MAX_SEED}. Split its URLs.")


class Client:
    """Use it with `async with`. `settings.broker` must be set."""

    def __init__(self, settings: Settings) -> None:
        self.cluster = Cluster(settings)

    async def __aenter__(self) -> "Client":
        self.bus = await Bus(self.cluster).__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.bus.__aexit__()

    async def publish(self, seed: Seed) -> str:
        """Returns the crawl's id. The same id again resumes a paused crawl, and otherwise does nothing."""
        crawl_id = seed.crawl_id or new_crawl_id()
        value = codec.encode(msgspec.structs.replace(seed, crawl_id=crawl_id))
        check_size(value)
        await self.bus.deliver([Outgoing("seeds", crawl_id.encode(), value)])
        return crawl_id

    async def stop(self, crawl_id: str, first_url: str, abandon: bool = False) -> None:
        now = time.time()
        stop = Stop(id=event_id(crawl_id, "stop", now), crawl_id=crawl_id, at=now, abandon=abandon)
        await self.bus.send([Addressed(stop, site_of(seed_url(first_url)))])

    async def events(
        self, topics: Sequence[str], start: Start = "beginning", follow: bool = True
    ) -> AsyncGenerator[Event, None]:
        """Typed events, at least once each. Messages that are not events are passed over."""
        async with contextlib.aclosing(self.records(topics, start, follow)) as records:
            async for record in records:
                try:
                    yield codec.decode(record.value or b"")
                except codec.NewerVersionError:
                    raise
                except InputError:
                    continue

    async def records(
        self, topics: Sequence[str], start: Start = "beginning", follow: bool = True
    ) -> AsyncGenerator[ConsumerRecord, None]:
        """Without `follow`, it ends at what the topics held when it began."""
        async with self.cluster.reader() as reader:
            partitions = self.partitions(topics)
            reader.assign(partitions)
            ends = await reader.end_offsets(partitions)
            await _seek(reader, ends, start)
            while follow or any([await reader.position(tp) < end for tp, end in ends.items()]):
                for tp, records in (await reader.getmany(timeout_ms=500)).items():
                    for record in records:
                        if follow or record.offset < ends[tp]:
                            yield record

    async def ends(self, topics: Sequence[str]) -> list[int]:
        """The next offset of each partition. While they stay the same, nothing has been sent."""
        partitions = self.partitions(topics)
        async with self.cluster.reader() as reader:
            ends = await reader.end_offsets(partitions)
        return [ends[tp] for tp in partitions]

    async def lag(self, role: str, topics: Sequence[str]) -> int:
        """How many messages of those topics the role has not finished."""
        return sum(max(0, each.end - each.start) for each in (await self.positions(role, topics)).values())

    async def caught_up(self, role: str) -> None:
        """Returns once the role has finished all that its topics hold now, however much follows."""
        positions = goal = await self.positions(role, READS[role])
        while any(positions[tp].start < then.end for tp, then in goal.items()):
            await asyncio.sleep(0.25)
            positions = await self.positions(role, READS[role])

    async def positions(self, role: str, topics: Sequence[str]) -> dict[TopicPartition, Position]:
        """Where the role goes on in each partition, also after Kafka has forgotten its offsets."""
        async with self.cluster.admin() as admin, self.cluster.reader() as reader:
            try:
                found = await admin.list_consumer_group_offsets(self.cluster.name(role))
            except (GroupCoordinatorNotAvailableError, GroupLoadInProgressError, NotCoordinatorForGroupError):
                found = {}  # A broker that has just started has no offsets to tell of yet.
            committed = {tp: found.get(tp) for tp in self.partitions(topics)}
            return await Checkpoints(self.bus, role).positions(reader, committed)

    def partitions(self, topics: Sequence[str]) -> list[TopicPartition]:
        return [
            TopicPartition(self.cluster.name(t), n) for t in topics for n in range(self.bus.partitions[t])
        ]


async def _seek(reader: AIOKafkaConsumer, ends: dict[TopicPartition, int], start: Start) -> None:
    if start == "beginning":
        offsets = await reader.beginning_offsets(list(ends))
    elif start == "end":
        offsets = ends
    elif isinstance(start, int):
        offsets = {tp: min(start, end) for tp, end in ends.items()}
    else:
        found = await reader.offsets_for_times(dict.fromkeys(ends, int(start * 1000)))
        offsets = {tp: found[tp].offset if found[tp] else end for tp, end in ends.items()}
    for tp, offset in offsets.items():
        reader.seek(tp, offset)
