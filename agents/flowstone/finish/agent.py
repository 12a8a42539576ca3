"""crawls -> archives, memory, crawls. The handler only notes what is due, so no rebalance waits for it."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import CrawlDeleted, CrawlFetched, CrawlFinished
from flowstone.events.memory import Lesson, Observation
from flowstone.finish.job import conclude
from flowstone.materialize import catalog, snapshots
from flowstone.materialize.parts import crawl_folder, list_parts
from flowstone.materialize.reader import CrawlReader
from flowstone.streams.client import Client, first
from flowstone.streams.stage import Effects, Input, Stage, Write
from flowstone.streams.topics import ENDINGS

POLL = 0.03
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
                await asyncio.sleep(0.1)

    async def _finish(self, fetched: Event, turns: asyncio.Semaphore) -> None:
        assert isinstance(fetched, CrawlFetched)
        bodies, bus = self.context.bodies, self.context.bus
        reader = CrawlReader(bodies.storage, fetched.crawl_id)
        if (fetched.round or fetched.abandoned) and fetched.derivation_id == fetched.crawl_id:
            # An earlier round's rows would pass for the new ones, and a killed import has counted nothing.
            await self._until_drained()
        else:
            await self._until(lambda: reader.is_complete(fetched, fetched.derivation_id))
        if await asyncio.to_thread(_is_deleted, reader):
            return
        async with turns:
            events, ending = await asyncio.to_thread(conclude, fetched, reader, bodies)
        await bus.send(events)
        await self._until(lambda: reader.has([fetched, *events]))
        await _until_learned(reader, fetched.observations + sum(isinstance(e, Observation) for e in events))
        # The ending goes to the tables first, so that whoever sees it on `crawls` can query at once.
        await bus.deliver([each._replace(topic=ENDINGS) for each in bus.encode([ending])])
        await asyncio.to_thread(catalog.publish, bodies.storage)  # The workers may be stopped at the ending.
        await self._until(lambda: reader.has([ending]))
        if ending.has_results and not ending.replay:
            await asyncio.to_thread(snapshots.append, bodies.storage, fetched)
        await bus.send([ending])

    async def _until(self, is_stored: Callable[[], bool]) -> None:
        """Until the tables have it, or have all that they will ever get."""

        async def polling() -> None:
            pause = POLL
            while not await asyncio.to_thread(_unless_damaged, is_stored):
                await asyncio.sleep(pause := min(pause * 1.05, 2))

        await first(polling(), self._until_drained(DOUBT_AFTER))

    async def _until_drained(self, delay: float = 0) -> None:
        """What is not in the tables after this will never come, as when a power cut cost the log its end."""
        await asyncio.sleep(delay)
        log = Client(self.context.settings, self.context.bus)
        await log.caught_up("frontier", ["seeds", "frontier"])  # Not its commands, which may wait for us.
        await log.caught_up("derive")
        await log.caught_up("sink")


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


def _unless_damaged(is_stored: Callable[[], bool]) -> bool:
    try:
        return is_stored()
    except OutageError:
        raise
    except FlowstoneError:
        return True  # A damaged part: `conclude` meets it too, and fails this crawl alone.
