"""fetches -> frontier (a visit), or renders."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.work import LEASE, Captured, Failed, Fetch, Render
from flowstone.fetch import lease
from flowstone.fetch.fetcher import Fetcher
from flowstone.streams.stage import Context, Effects, Input, Stage


class FetchAgent(Stage[Fetch]):
    name = "fetch"
    topics = ("fetches",)
    accepts = (Fetch,)
    leased = True
    concurrency = 1024  # Those beyond the fetcher's own limit wait there, with their leases renewed.

    def __init__(self, context: Context, fetcher: Fetcher) -> None:
        super().__init__(context)
        self._fetcher = fetcher

    async def handle(self, inputs: Sequence[Input[Fetch]]) -> Effects:
        fetch = inputs[0].value
        if lease.has_expired(fetch):
            return Effects()
        allowed = fetch if self.context.allow_private else replace(fetch, allow_private=False)
        result = await lease.holding(self.context.bus, fetch, self._fetcher.fetch(allowed))
        if isinstance(result, Failed):
            return Effects([lease.visit(fetch, "fetch", result)])
        if not (result.needs_browser and isinstance(result.outcome, Captured)):
            return Effects([lease.visit(fetch, "fetch", result.outcome)])
        now = time.time()
        handed = replace(fetch, deadline=now + LEASE)
        render = Render(
            id=event_id(fetch.id, "render"),
            crawl_id=fetch.crawl_id,
            at=now,
            fetch=handed,
            served=result.outcome,
        )
        return Effects([lease.renewal(fetch), render])

    async def close(self) -> None:
        await self._fetcher.close()
