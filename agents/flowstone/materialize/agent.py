"""Every public topic but seeds -> Parquet."""

import asyncio
from collections.abc import Sequence

from flowstone.events.base import Event
from flowstone.events.codec import PUBLIC_EVENTS
from flowstone.events.derived import RuleUsed
from flowstone.materialize import catalog
from flowstone.materialize.writer import TableWriter
from flowstone.streams.stage import Effects, Input, Stage
from flowstone.streams.topics import READS


class MaterializeAgent(Stage[Event]):
    name = "materialize"
    topics = READS["sink"]
    accepts = PUBLIC_EVENTS
    batch = 5000
    linger = 1.0

    async def handle(self, inputs: Sequence[Input[Event]]) -> Effects:
        writer = TableWriter(self.context.bodies.storage)
        await asyncio.to_thread(writer.write, [each.value for each in inputs])
        if any(isinstance(each.value, RuleUsed) for each in inputs):
            await self.run()
        return Effects()

    async def run(self) -> None:
        await asyncio.to_thread(catalog.publish, self.context.bodies.storage)
