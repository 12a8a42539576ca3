"""Publishes seeds and reads topics, with no consumer group and no Faust."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncGenerator, Awaitable, Iterable, Sequence
from typing import Any, Literal, TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import (
    GroupCoordinatorNotAvailableError,
    GroupLoadInProgressError,
    NotCoordinatorForGroupError,
)

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import InputError
from flowstone.events.seed import Seed, new_crawl_id
from flowstone.settings import Settings
from flowstone.streams.bus import Bus, Outgoing
from flowstone.streams.checkpoints import Checkpoints, Position
from flowstone.streams.cluster import Cluster
from flowstone.streams.topics import BY_CRAWL, READS

BATCH = 500  # events that await one acknowledgement

Offsets = dict[TopicPartition, int]
Start = Literal["beginning", "end"] | int | float | Offsets  # an int is an offset, a float is a Unix time
T = TypeVar("T")


async def first(job: Awaitable[T], *rivals: Awaitable[object]) -> T | None:
    """The job's result, or None if a rival ends before it. The others are cancelled."""
    main = asyncio.ensure_future(job)
    tasks: list[asyncio.Future[Any]] = [main, *map(asyncio.ensure_future, rivals)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if main in done:
            return main.result()
        done.pop().result()
        return None
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)  # A reader whose broker is gone would take a minute to close.


class Client:
    """Use it with `async with`, or give it an open bus. `settings.broker` must be set."""

    def __init__(self, settings: Settings, bus: Bus | None = None) -> None:
        self.cluster = Cluster(settings)
        self.bus = bus or Bus(self.cluster)

    async def __aenter__(self) -> "Client":
        await self.bus.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.bus.__aexit__()

    async def publish(self, seed: Seed) -> str:
        """Returns the crawl's id. The same id again resumes a paused crawl, and otherwise does nothing."""
        crawl_id = seed.crawl_id or new_crawl_id()
        value = codec.encode(msgspec.structs.replace(seed, crawl_id=crawl_id))
        await self.bus.deliver([Outgoing("seeds", crawl_id.encode(), value)])
        return crawl_id

    async def send_all(self, events: Iterable[Event]) -> None:
        """In order, with the last one sent only when all the others are in the log."""
        events, held = iter(events), list[Event]()
        while batch := await asyncio.to_thread(list, itertools.islice(events, BATCH)):
            await self.bus.send([*held, *batch[:-1]])
            held = batch[-1:]
        await self.bus.send(held)

    async def events(
        self,
        topics: Sequence[str],
        start: Start = "beginning",
        follow: bool = True,
        crawl_id: str | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Typed events, at least once each. Messages that are not events are passed over."""
        key = crawl_id if set(topics) <= BY_CRAWL else None
        async with contextlib.aclosing(self.records(topics, start, follow, key)) as records:
            async for record in records:
                try:
                    event = codec.decode(record.value or b"")
                except codec.NewerVersionError:
                    raise
                except InputError:
                    continue
                if crawl_id in (None, event.crawl_id):
                    yield event

    async def records(
        self, topics: Sequence[str], start: Start = "beginning", follow: bool = True, key: str | None = None
    ) -> AsyncGenerator[ConsumerRecord, None]:
        """Without `follow`, it ends at what the topics held when it began. A key picks its partition."""
        async with self.cluster.reader() as reader:
            partitions = self.partitions(topics, key)
            reader.assign(partitions)
            ends = await reader.end_offsets(partitions)
            await _seek(reader, ends, start)
            while follow or any([await reader.position(tp) < end for tp, end in ends.items()]):
                for tp, records in (await reader.getmany(timeout_ms=500)).items():
                    for record in records:
                        if follow or record.offset < ends[tp]:
                            yield record

    async def ends(self, topics: Sequence[str]) -> Offsets:
        """The next offset of each partition. While they stay the same, nothing has been sent."""
        async with self.cluster.reader() as reader:
            return dict(await reader.end_offsets(self.partitions(topics)))

    async def lag(self, role: str, topics: Sequence[str]) -> int:
        """How many messages of those topics the role has not finished."""
        return sum(max(0, each.end - each.start) for each in (await self.positions(role, topics)).values())

    async def caught_up(self, role: str, topics: Sequence[str] = ()) -> None:
        """Returns once the role has finished all that those topics hold now, however much follows."""
        positions = goal = await self.positions(role, topics or READS[role])
        while any(positions[tp].start < then.end for tp, then in goal.items()):
            await asyncio.sleep(0.2)
            positions = await self.positions(role, topics or READS[role])

    async def positions(self, role: str, topics: Sequence[str]) -> dict[TopicPartition, Position]:
        """Where the role goes on in each partition, also after Kafka has forgotten its offsets."""
        async with self.cluster.admin() as admin, self.cluster.reader() as reader:
            try:
                found = await admin.list_consumer_group_offsets(self.cluster.name(role))
            except (GroupCoordinatorNotAvailableError, GroupLoadInProgressError, NotCoordinatorForGroupError):
                found = {}  # A broker that has just started has no offsets to tell of yet.
            committed = {tp: found.get(tp) for tp in self.partitions(topics)}
            return await Checkpoints(self.bus, role).positions(reader, committed)

    def partitions(self, topics: Sequence[str], key: str | None = None) -> list[TopicPartition]:
        return [
            TopicPartition(self.cluster.name(topic), n)
            for topic in topics
            for n in range(self.bus.partitions[topic])
            if key is None or n == self.bus.partition_of(topic, key.encode())
        ]


async def _seek(reader: AIOKafkaConsumer, ends: dict[TopicPartition, int], start: Start) -> None:
    if start == "beginning":
        offsets = await reader.beginning_offsets(list(ends))
    elif start == "end":
        offsets = ends
    elif isinstance(start, dict):
        offsets = {tp: min(start.get(tp, 0), end) for tp, end in ends.items()}
    elif isinstance(start, int):
        offsets = {tp: min(start, end) for tp, end in ends.items()}
    else:
        found = await reader.offsets_for_times(dict.fromkeys(ends, int(start * 1000)))
        offsets = {tp: found[tp].offset if found[tp] else end for tp, end in ends.items()}
    for tp, offset in offsets.items():
        reader.seek(tp, offset)
