"""crawls -> archives, memory, crawls. The handler only notes what is due, so no rebalance waits for it."""

import asyncio
import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from flowstone.events import codec
from flowstone.events.base import Event, event_id
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import CrawlDeleted, CrawlFetched, CrawlFinished, CrawlReplayed, Failure
from flowstone.events.memory import Lesson, Observation
from flowstone.finish.job import conclude
from flowstone.materialize import catalog, snapshots
from flowstone.materialize.parts import crawl_folder, own_parts
from flowstone.materialize.reader import CrawlReader
from flowstone.streams.client import Client, first
from flowstone.streams.stage import Context, Effects, Input, Stage, Write
from flowstone.streams.topics import ENDINGS
from flowstone.streams.turns import Rounds, Turns

POLL = 0.03
POLL_COST = 0.005
MEMORY_WAIT = 5
DOUBT_AFTER = 5  # seconds of waiting for rows, after which it asks whether any are still on their way
DONE = b"done"  # kept, so that an event that comes twice packs once


class FinishAgent(Stage[Event]):
    name = "archive"
    topics = ("crawls",)
    accepts = codec.PUBLIC_EVENTS
    table = "archive-table"
    batch = 500

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._due: dict[str, tuple[int, CrawlFetched]] = {}  # with the partition; until the job is started
        self._read: set[int] = set()  # the partitions whose rows have been looked through
        self._waiting: Counter[int] = Counter()  # jobs, by priority
        self._turns = Turns(3)
        self._drained = Rounds(self._drain)
        self._synced = Rounds(lambda: asyncio.to_thread(context.bodies.storage.sync))
        self._has_published = False

    def reset(self) -> None:
        self._read.clear()

    async def handle(self, inputs: Sequence[Input[Event]]) -> Effects:
        rows: dict[tuple[int, bytes], bytes] = {}
        for each in inputs:
            if isinstance(event := each.value, CrawlFinished):
                rows[each.partition, event.job.encode()] = DONE
            elif isinstance(event, CrawlFetched):
                key = each.partition, event.job.encode()
                if key not in rows and key[1] not in self.state.rows(each.partition):
                    rows[key] = codec.encode(event)
                    self._due[event.job] = each.partition, event
        return Effects(writes=[Write(*key, row) for key, row in rows.items()])

    async def run(self) -> None:
        started: set[str] = set()
        async with asyncio.TaskGroup() as jobs:
            while True:
                for fetched in self._ready():
                    if fetched.job not in started:
                        started.add(fetched.job)
                        jobs.create_task(self._counted(fetched))
                await asyncio.sleep(0.05)

    def _ready(self) -> Iterator[CrawlFetched]:
        """The jobs that have reached the table since the last call."""
        owned = set(self.state.owned())
        self._read &= owned
        for partition in owned - self._read:
            self._read.add(partition)
            for row in set(self.state.rows(partition).values()) - {DONE}:
                fetched = codec.decode(row)
                assert isinstance(fetched, CrawlFetched)
                yield fetched
        for job, (partition, fetched) in list(self._due.items()):
            if partition in owned and (stored := self.state.rows(partition).get(job.encode())):
                del self._due[job]
                if stored != DONE:
                    yield fetched

    async def _counted(self, fetched: CrawlFetched) -> None:
        self._waiting[fetched.options.priority] += 1
        await self._finish(fetched)
        self._waiting[fetched.options.priority] -= 1

    async def _finish(self, fetched: CrawlFetched) -> None:
        until = functools.partial(self._until, fetched.options.priority)
        bodies, bus = self.context.bodies, self.context.bus
        reader = CrawlReader(bodies.storage, fetched.crawl_id)
        if (fetched.round or fetched.abandoned) and fetched.derivation_id == fetched.crawl_id:
            # An earlier round's rows would pass for the new ones, and a killed import has counted nothing.
            await self._drained.next()
        else:
            await until(lambda: reader.is_complete(fetched, fetched.derivation_id))
        async with self._turns.turn(fetched.options.priority):
            if await asyncio.to_thread(_is_deleted, reader):
                return
            events, ending = await asyncio.to_thread(conclude, fetched, reader, bodies)
        await self._synced.next()
        await bus.send(events)
        await until(lambda: reader.has([fetched, *events]))
        changes: list[Event] = []
        if fetched.options.previous:
            async with self._turns.turn(fetched.options.priority):
                changes = await asyncio.to_thread(_changes, fetched, ending, events, reader)
        if changes:
            await bus.send(changes)
            await until(lambda: reader.has(changes))
        ending = replace(ending, changes=len(changes))
        observed = fetched.observations + sum(isinstance(event, Observation) for event in events)
        await _until_learned(reader, observed, POLL + self._crowding(fetched.options.priority))
        # The ending goes to the tables first, so that whoever sees it on `crawls` can query at once.
        await bus.deliver([each._replace(topic=ENDINGS) for each in bus.encode([ending])])
        await self._publish(fetched)
        await until(lambda: reader.has([ending]))
        if ending.has_results and not ending.replay:
            await asyncio.to_thread(snapshots.append, bodies.storage, fetched)
        await bus.send([ending])

    async def _publish(self, fetched: CrawlFetched) -> None:
        """The workers may be stopped at the ending. The materializer keeps up with all but replays."""
        if isinstance(fetched, CrawlReplayed) or not self._has_published:
            await asyncio.to_thread(catalog.publish, self.context.bodies.storage)
            self._has_published = True

    async def _until(self, priority: int, is_stored: Callable[[], bool]) -> None:
        """Until the tables have it, or have all that they will ever get."""

        async def polling() -> None:
            pause = POLL
            await asyncio.sleep(self._crowding(priority))
            while not await asyncio.to_thread(_unless_damaged, is_stored):
                await asyncio.sleep((pause := min(pause * 1.05, 2)) + self._crowding(priority))

        async def drained() -> None:
            await asyncio.sleep(DOUBT_AFTER)
            await self._drained.next()

        await first(polling(), drained())

    def _crowding(self, priority: int) -> float:
        """Seconds between polls that keep many jobs from spending the worker on them."""
        return min(POLL_COST * sum(count for rank, count in self._waiting.items() if rank >= priority), 2)

    async def _drain(self) -> None:
        """What is not in the tables after this will never come, as when a power cut cost the log its end."""
        log = Client(self.context.settings, self.context.bus)
        await log.caught_up("frontier", ["seeds", "frontier"])  # Not its commands, which may wait for us.
        await log.caught_up("derive")
        await log.caught_up("sink")


def _changes(
    fetched: CrawlFetched, ending: CrawlFinished, sent: list[Event], reader: CrawlReader
) -> list[Event]:
    from flowstone.finish.feed import announced  # Only this needs DuckDB.

    try:
        return list(announced(fetched, ending, sent, reader))
    except OutageError:
        raise
    except FlowstoneError as error:
        unique, reason = event_id(fetched.job, "changes"), f"Its changes were not sent. {error}"
        return [
            Failure(
                id=unique, crawl_id=fetched.crawl_id, at=fetched.at, url=None, stage="changes", reason=reason
            )
        ]


def _is_deleted(reader: CrawlReader) -> bool:
    return bool(own_parts(reader.storage, crawl_folder(codec.tag(CrawlDeleted), reader.crawl_id)))


async def _until_learned(reader: CrawlReader, count: int, pause: float) -> None:
    """So that `memories` is current when a crawl ends. It is no error if no worker has that role."""
    with contextlib.suppress(TimeoutError, FlowstoneError):
        async with asyncio.timeout(MEMORY_WAIT):
            while (
                count and len({each.cause for each in await asyncio.to_thread(reader.events, Lesson)}) < count
            ):
                await asyncio.sleep(pause)


def _unless_damaged(is_stored: Callable[[], bool]) -> bool:
    try:
        return is_stored()
    except OutageError:
        raise
    except FlowstoneError:
        return True  # A damaged part: `conclude` meets it too, and fails this crawl alone.
