"""pages, assets, replays -> documents, links, records, extractions, digests."""

import asyncio
from collections.abc import Sequence

from flowstone.derive.answer import answer
from flowstone.events.base import Event
from flowstone.events.derived import Removal
from flowstone.events.facts import Asset, Page
from flowstone.events.work import Derive
from flowstone.streams.stage import Effects, Input, Stage


class DeriveAgent(Stage[Event]):
    name = "derive"
    topics = ("pages", "assets", "replays")
    accepts = (Page, Asset, Derive, Removal)
    batch = 32
    gather = 0.05

    async def handle(self, inputs: Sequence[Input[Event]]) -> Effects:
        return await asyncio.to_thread(self._answer, [each.value for each in inputs])

    def _answer(self, events: Sequence[Event]) -> Effects:
        effects = Effects()
        for event in events:
            if isinstance(event, Derive):
                effects.outputs += answer(event.capture, event.derivation, self.context.bodies)
            elif isinstance(event, Page | Asset):
                effects.outputs += answer(event, event.crawl_id, self.context.bodies)
        return effects
