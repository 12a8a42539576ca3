"""seeds -> frontier, rules."""

import asyncio
from collections.abc import Sequence

from flowstone.events import codec
from flowstone.events.seed import Seed, crawl_id_for
from flowstone.intake import seeds
from flowstone.materialize import snapshots
from flowstone.memory.reader import MemoryReader
from flowstone.storage.seed_lists import seeds_of
from flowstone.streams.stage import Context, Effects, Input, Stage
from flowstone.web.guard import Guard


class IntakeAgent(Stage[Seed]):
    name = "intake"
    topics = ("seeds",)
    concurrency = 16

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.memory = MemoryReader(context.settings)
        self._guard = Guard()

    def decode(self, data: bytes) -> Seed:
        return codec.decode_seed(data)

    async def handle(self, inputs: Sequence[Input[Seed]]) -> Effects:
        effects = Effects()
        storage = self.context.bodies.storage
        for message in inputs:
            seed = await asyncio.to_thread(seeds.checked, message.value, storage.location)
            crawl_id = seed.crawl_id or crawl_id_for(message.at, message.place, message.at)
            urls = await asyncio.to_thread(seeds_of, seed.all_urls, seed, self.context.bodies)
            start = await seeds.start(
                seed, urls, crawl_id, message.at, self._guard, self.context.allow_private
            )
            last = await asyncio.to_thread(snapshots.predecessor, storage, seed.series, seed)
            start = seeds.after(last, start, seed)
            if not seed.no_memory:
                start = seeds.with_learned(start, urls, await self.memory.current())
            if seed.rules or any(" rule:" in key for key in start.hints):
                from flowstone.extract.rules.rulebook import pinned

                start, rules = await asyncio.to_thread(pinned, start, seed.rules, self.context.bodies)
                effects.outputs += rules
            effects.outputs.append(start)
        return effects

    async def run(self) -> None:
        await self.memory.current()  # so that the first seed does not wait for the whole topic

    async def close(self) -> None:
        await self.memory.close()
