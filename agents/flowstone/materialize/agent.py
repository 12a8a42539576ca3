"""Every topic of events -> Parquet, which is compacted beside the handler."""

import asyncio
import itertools
import time
from collections.abc import Sequence

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.codec import PUBLIC_EVENTS
from flowstone.events.derived import Removal, RuleUsed
from flowstone.events.facts import CrawlDeleted, CrawlReplayed
from flowstone.materialize import catalog, shared
from flowstone.materialize.compaction import Compactor
from flowstone.materialize.parts import crawl_folder
from flowstone.materialize.writer import TableWriter
from flowstone.streams.stage import Context, Effects, Input, Stage
from flowstone.streams.topics import READS

FIRST_ROUND = 5  # seconds: after a crawl's start, yet within the life of most workers that `crawl` starts
BETWEEN_ROUNDS = 30
ROUNDS_PER_SCAN = 20  # the others look only where this worker wrote
CROWD = 16  # crawls with events in the last CROWD_SECONDS, from which the small ones share parts
CROWD_SECONDS = 10


class MaterializeAgent(Stage[Event]):
    name = "materialize"
    topics = READS["sink"]
    accepts = PUBLIC_EVENTS
    batch = 5000
    linger = 2.0
    gather = 0.08

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._written: set[tuple[type[Event], str]] = set()
        self._seen: dict[str, float] = {}  # when each crawl last had an event
        self._rules: set[tuple[str, str]] = set()  # those that the catalog has
        self._publishing, self._has_catalog = asyncio.Lock(), False

    async def handle(self, inputs: Sequence[Input[Event]]) -> Effects:
        # These rows may end a crawl, and whoever hears of that may open the catalog at once.
        await self._publish(only_first=True)
        writer = TableWriter(self.context.bodies.storage)
        events = [each.value for each in inputs]
        # A deletion's removals would bring the crawl's URLs back to the disk.
        kept = [event for event in events if not (isinstance(event, Removal) and event.deleted)]
        await asyncio.to_thread(writer.write, kept, self._is_crowded(events))
        self._written.update((type(event), event.crawl_id) for event in events)
        if any(isinstance(event, CrawlReplayed | CrawlDeleted) for event in events):
            self._rules.clear()  # A version of a rule may no longer count towards its view's types.
        rules = {(event.name, str(event.columns)) for event in events if isinstance(event, RuleUsed)}
        if rules - self._rules:
            await self._publish()
            self._rules |= rules
        return Effects()

    def _is_crowded(self, events: list[Event]) -> bool:
        now = time.monotonic()
        self._seen = {crawl_id: at for crawl_id, at in self._seen.items() if at > now - CROWD_SECONDS}
        self._seen |= {event.crawl_id: now for event in events}
        return len(self._seen) >= CROWD

    async def run(self) -> None:
        await self._publish(only_first=True)
        await asyncio.sleep(FIRST_ROUND)
        compactor = Compactor(self.context.bodies.storage)
        try:
            for turn in itertools.count():
                written, self._written = self._written, set()
                recent = [crawl_folder(codec.tag(kind), crawl_id) for kind, crawl_id in written]
                recent += {shared.folder_of(codec.tag(kind)) for kind, _ in written}
                folders = recent if turn % ROUNDS_PER_SCAN else compactor.folders()
                if await asyncio.to_thread(compactor.compact, folders):
                    await self._publish()
                await asyncio.sleep(BETWEEN_ROUNDS)
        finally:
            compactor.stopping.set()

    async def _publish(self, *, only_first: bool = False) -> None:
        async with self._publishing:
            if not (only_first and self._has_catalog):
                await asyncio.to_thread(catalog.publish, self.context.bodies.storage)
                self._has_catalog = True
