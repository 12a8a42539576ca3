"""pages, assets, replays -> documents, links, records, extractions, digests."""

from collections.abc import Sequence

from flowstone.derive.handler import given_up
from flowstone.derive.pool import Pool, pool_size
from flowstone.events.base import Event
from flowstone.events.derived import Removal
from flowstone.events.facts import Asset, Page
from flowstone.events.work import Derive
from flowstone.stages import installed
from flowstone.streams.stage import Context, Effects, Input, Stage
from flowstone.streams.topics import Output


class DeriveAgent(Stage[Event]):
    name = "derive"
    topics = ("pages", "assets", "replays")
    accepts = (Page, Asset, Derive, Removal)
    batch = 32
    gather = 0.05
    concurrency = pool_size()
    isolated = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        installed()  # so that a broken stage stops the worker now, and fails no page
        self._pool = Pool(context.bodies)

    async def handle(self, inputs: Sequence[Input[Event]]) -> Effects:
        return Effects([*await self._pool.answer([each.value for each in inputs])])

    def instead(self, value: Event, reason: str, partition: int) -> list[Output]:
        return [*given_up(value, self.context.bodies, reason)]

    async def run(self) -> None:
        await self._pool.warm_up()

    async def close(self) -> None:
        await self._pool.close()
