"""renders -> frontier (a visit)."""

from collections.abc import Sequence

from msgspec.structs import replace

from flowstone.events.work import Render
from flowstone.render.renderer import Renderer
from flowstone.streams.stage import Context, Effects, Input, Stage
from flowstone.web import lease


class RenderAgent(Stage[Render]):
    name = "render"
    topics = ("renders",)
    accepts = (Render,)
    leased = True
    concurrency = 1024  # Those without a tab wait in the renderer, with their leases renewed.

    def __init__(self, context: Context, renderer: Renderer) -> None:
        super().__init__(context)
        self._renderer = renderer

    async def handle(self, inputs: Sequence[Input[Render]]) -> Effects:
        job = inputs[0].value
        if lease.has_expired(job.fetch):
            return Effects()
        if not self.context.allow_private:
            job = replace(job, fetch=replace(job.fetch, allow_private=False))
        outcome = await lease.holding(self.context.bus, job.fetch, self._renderer.render(job))
        return Effects([lease.visit(job.fetch, "render", outcome)])

    async def close(self) -> None:
        await self._renderer.close()
