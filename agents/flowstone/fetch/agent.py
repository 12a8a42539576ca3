"""fetches -> frontier (a visit), or renders."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.work import LEASE, Captured, Failed, Fetch, Render
from flowstone.fetch.turns import Turns
from flowstone.streams.stage import Context, Effects, Input, Stage
from flowstone.web import lease
from flowstone.web.capture import Fetched
from flowstone.web.fetcher import Fetcher


class FetchAgent(Stage[Fetch]):
    name = "fetch"
    topics = ("fetches",)
    accepts = (Fetch,)
    leased = True
    concurrency = 1024  # Those beyond the fetcher's own limit wait there, with their leases renewed.

    def __init__(self, context: Context, fetcher: Fetcher) -> None:
        super().__init__(context)
        self._fetcher = fetcher
        self._turns = Turns()

    async def handle(self, inputs: Sequence[Input[Fetch]]) -> Effects:
        fetch = inputs[0].value
        if lease.has_expired(fetch):
            return Effects()
        allowed = fetch if self.context.allow_private else replace(fetch, allow_private=False)
        async with self._turns.turn(fetch) as may_ask:
            if not may_ask:
                return Effects([lease.renewal(fetch, handed_back=True)])
            began = time.monotonic()
            answer = await lease.holding(self.context.bus, fetch, self._fetcher.fetch(allowed))
            result = Fetched(answer) if isinstance(answer, Failed) else answer
            took = time.monotonic() - began
            if isinstance(result.outcome, Failed) and result.outcome.is_trouble:
                self._turns.trouble(fetch)
        if not (result.needs_browser and isinstance(result.outcome, Captured)):
            await self._turns.company(fetch)
            return Effects([lease.visit(fetch, "fetch", result.outcome, took)])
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
