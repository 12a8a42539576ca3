"""pages, assets -> documents, links, records, extractions."""

import asyncio
from collections.abc import Sequence

from flowstone.derive.answer import answer
from flowstone.events.facts import Asset, Page
from flowstone.streams.stage import Effects, Input, Stage


class DeriveAgent(Stage[Page | Asset]):
    name = "derive"
    topics = ("pages", "assets")
    accepts = (Page, Asset)
    batch = 16

    async def handle(self, inputs: Sequence[Input[Page | Asset]]) -> Effects:
        return await asyncio.to_thread(self._answer, [each.value for each in inputs])

    def _answer(self, captures: Sequence[Page | Asset]) -> Effects:
        bodies = self.context.bodies
        return Effects([event for each in captures for event in answer(each, each.crawl_id, bodies)])
