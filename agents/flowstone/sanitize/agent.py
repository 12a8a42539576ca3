"""pages, assets -> documents, links."""

import asyncio
from collections.abc import Sequence

from flowstone.events.facts import Asset, Page
from flowstone.sanitize.answer import answer
from flowstone.streams.stage import Effects, Input, Stage


class SanitizeAgent(Stage[Page | Asset]):
    name = "sanitize"
    topics = ("pages", "assets")
    accepts = (Page, Asset)
    batch = 16

    async def handle(self, inputs: Sequence[Input[Page | Asset]]) -> Effects:
        return await asyncio.to_thread(self._answer, [each.value for each in inputs])

    def _answer(self, captures: Sequence[Page | Asset]) -> Effects:
        return Effects(
            [event for each in captures for event in answer(each, each.crawl_id, self.context.bodies)]
        )
