"""pages, assets, replays -> documents, links, records, extractions, digests."""

from collections.abc import Sequence

from flowstone.derive.crew import Crew, hands
from flowstone.events.base import Event
from flowstone.events.derived import Removal
from flowstone.events.facts import Asset, Page
from flowstone.events.work import Derive
from flowstone.streams.stage import Context, Effects, Input, Stage


class DeriveAgent(Stage[Event]):
    name = "derive"
    topics = ("pages", "assets", "replays")
    accepts = (Page, Asset, Derive, Removal)
    batch = 32
    gather = 0.05
    concurrency = hands()

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._crew = Crew(context.bodies)

    async def handle(self, inputs: Sequence[Input[Event]]) -> Effects:
        return Effects([*await self._crew.answer([each.value for each in inputs])])

    async def close(self) -> None:
        await self._crew.close()
