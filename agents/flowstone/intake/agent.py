"""seeds -> frontier, rules, schedules."""

import asyncio
from collections.abc import Sequence

from flowstone.events import codec
from flowstone.events.facts import CrawlFetched
from flowstone.events.seed import Seed, crawl_id_for
from flowstone.intake import seeds
from flowstone.intake.schedules import schedule_of
from flowstone.materialize import snapshots
from flowstone.memory.reader import MemoryReader
from flowstone.storage.bodies import BodyStore
from flowstone.storage.seed_lists import seeds_of
from flowstone.streams.stage import Context, Effects, Input, Stage
from flowstone.streams.topics import Output
from flowstone.web.guard import Guard


class IntakeAgent(Stage[Seed]):
    name = "intake"
    topics = ("seeds",)
    batch = 32
    concurrency = 4

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.memory = MemoryReader(context.settings)
        self._guard = Guard()

    def decode(self, data: bytes) -> Seed:
        return codec.decode_seed(data)

    async def handle(self, inputs: Sequence[Input[Seed]]) -> Effects:
        effects = Effects()
        for found in await asyncio.gather(*map(self._admit, inputs), return_exceptions=True):
            if isinstance(found, BaseException):
                raise found
            effects.outputs += found
        return effects

    async def _admit(self, message: Input[Seed]) -> list[Output]:
        bodies = self.context.bodies
        seed, urls, last = await asyncio.to_thread(_read, message.value, bodies)
        crawl_id = seed.crawl_id or crawl_id_for(message.at, message.place, message.at)
        if seed.every:
            return [schedule_of(seed, crawl_id, message.at)]
        start = await seeds.start(seed, urls, crawl_id, message.at, self._guard, self.context.allow_private)
        start = seeds.after(last, start, seed)
        if not seed.no_memory:
            start = seeds.with_learned(start, urls, await self.memory.current())
        if not seed.rules and not any(" rule:" in key for key in start.hints):
            return [start]
        from flowstone.extract.rules.rulebook import pinned

        start, rules = await asyncio.to_thread(pinned, start, seed.rules, bodies)
        return [*rules, start]

    async def run(self) -> None:
        await self.memory.current()  # so that the first seed does not wait for the whole topic

    async def close(self) -> None:
        await self.memory.close()


def _read(seed: Seed, bodies: BodyStore) -> tuple[Seed, tuple[str, ...], CrawlFetched | None]:
    """The seed as checked, all its URLs, and the crawl that it follows."""
    seed = seeds.checked(seed, bodies.storage.location)
    return (
        seed,
        seeds_of(seed.all_urls, seed, bodies),
        snapshots.predecessor(bodies.storage, seed.series, seed),
    )
