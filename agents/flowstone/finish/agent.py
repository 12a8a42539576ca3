"""crawls -> archives, crawls. The handler only notes what is due, so no rebalance waits for a pack."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import CrawlDeleted, CrawlFetched, CrawlFinished
from flowstone.events.memory import Lesson, Observation
from flowstone.finish.job import conclude
from flowstone.materialize.parts import crawl_folder, list_parts
from flowstone.materialize.reader import CrawlReader
from flowstone.streams.client import Client
from flowstone.streams.stage import Effects, Input, Stage, Write

POLL = 0.05
MEMORY_WAIT = 5
DOUBT_AFTER = 5  # seconds of waiting for rows, after which it asks whether any are still on their way
DONE = b"done"  # kept, so that an event that comes twice packs once


class FinishAgent(Stage[Event]):
    name = "archive"
    topics = ("crawls",)
    accepts = codec.PUBLIC_EVENTS
    table = "archive-table"

    async def handle(self, inputs: Sequence[Input[Event]]) -> Effects:
        event, partition = inputs[0].value, inputs[0].partition
        if isinstance(event, CrawlFinished):
            return Effects(writes=[Write(partition, event.job.encode(), DONE)])
        if isinstance(event, CrawlFetched) and event.job.encode() not in self.state.rows(partition):
            return Effects(writes=[Write(partition, event.job.encode(), codec.encode(event))])
        return Effects()

    async def run(self) -> None:
        started: set[bytes] = set()
        turns = asyncio.Semaphore(2)
        async with asyncio.TaskGroup() as jobs:
            while True:
                for partition in self.state.owned():
                    for row in set(self.state.rows(partition).values()) - started - {DONE}:
                        started.add(row)
                        jobs.create_task(self._finish(codec.decode(row), turns))
                await asyncio.sleep(2 * POLL)

    async def _finish(self, fetched: Event, turns: asyncio.Semaphore) -> None:
        assert isinstance(fetched, CrawlFetched)
        bodies = self.context.bodies
        reader = CrawlReader(bodies.storage, fetched.crawl_id)
        await self._until_stored(fetched, reader)
        if await asyncio.to_thread(_is_deleted, reader):
            return
        async with turns:
            events = await asyncio.to_thread(conclude, fetched, reader, bodies)
        observed = [event for event in events if isinstance(event, Observation)]
        await self.context.bus.send(observed)
        await _until_learned(reader, fetched.observations + len(observed))
        # Whoever sees the crawl finish finds its other events in their topics.
        await self.context.bus.send([event for event in events[:-1] if not isinstance(event, Observation)])
        await self.context.bus.send(events[-1:])

    async def _until_stored(self, fetched: CrawlFetched, reader: CrawlReader) -> None:
        """Until the tables have all of the crawl, or all that is left of it."""
        if fetched.round and fetched.derivation_id == fetched.crawl_id:
            # The earlier round's rows would pass for those that replace them.
            return await self._until_drained()
        pause, began = POLL, time.monotonic()
        drained: asyncio.Task[None] | None = None
        try:
            while not await asyncio.to_thread(_can_conclude, reader, fetched):
                if drained and drained.done():
                    return drained.result()
                if drained is None and time.monotonic() > began + DOUBT_AFTER:
                    drained = asyncio.create_task(self._until_drained())
                await asyncio.sleep(pause := min(pause * 1.05, 2))
        finally:
            if drained:
                drained.cancel()

    async def _until_drained(self) -> None:
        """What is not in the tables after this will never come, as when a power cut cost the log its end."""
        async with Client(self.context.settings) as client:
            for role in ("frontier", "derive", "sink"):
                await client.caught_up(role)


def _is_deleted(reader: CrawlReader) -> bool:
    return bool(list_parts(reader.storage, crawl_folder(codec.tag(CrawlDeleted), reader.crawl_id)))


async def _until_learned(reader: CrawlReader, count: int) -> None:
    """So that `memories` is current when a crawl ends. It is no error if no worker has that role."""
    with contextlib.suppress(TimeoutError, FlowstoneError):
        async with asyncio.timeout(MEMORY_WAIT):
            while (
                count and len({each.cause for each in await asyncio.to_thread(reader.events, Lesson)}) < count
            ):
                await asyncio.sleep(POLL)


def _can_conclude(reader: CrawlReader, fetched: CrawlFetched) -> bool:
    try:
        return reader.is_complete(fetched, fetched.derivation_id)
    except OutageError:
        raise
    except FlowstoneError:
        return True  # A damaged part: `conclude` meets it too, and fails this crawl alone.
