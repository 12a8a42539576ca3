"""fetches -> frontier (a visit), or renders."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.work import LEASE, Captured, Failed, Fetch, Render
from flowstone.fetch.robots import SharedRobots
from flowstone.streams.stage import Context, Effects, Input, Stage
from flowstone.urls.identity import split
from flowstone.web import lease
from flowstone.web.capture import Fetched
from flowstone.web.fetcher import Fetcher

MAX_WAIT = 1.0  # seconds behind another request, after which a lease is handed back
MAX_HOLD = 0.15  # of an answer
WARY = 2.0  # seconds after trouble with a host, in which the frontier learns of it


@dataclass
class _Lane:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    leases: int = 0


class Turns:
    def __init__(self) -> None:
        self._lanes: dict[str, _Lane] = {}
        self._troubled: set[str] = set()
        self._flush = asyncio.Event()

    @contextlib.asynccontextmanager
    async def turn(self, fetch: Fetch) -> AsyncIterator[bool]:
        """False if the lease has to be handed back unasked."""
        lane = self._lanes.setdefault(name := fetch.lane or fetch.id, _Lane())
        lane.leases += 1
        has_turn, latest = False, min(MAX_WAIT, fetch.deadline - time.time())
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(latest if lane.leases > 1 else None):
                    has_turn = await lane.lock.acquire()
            yield has_turn and not (fetch.lane and self._troubled and _host(fetch) in self._troubled)
        finally:
            if has_turn:
                lane.lock.release()
            lane.leases -= 1
            if not lane.leases:
                del self._lanes[name]

    def trouble(self, fetch: Fetch) -> None:
        """Call it within the turn. What waits in any of the host's lanes is then not asked for."""
        if (host := _host(fetch)) not in self._troubled:
            self._troubled.add(host)
            asyncio.get_running_loop().call_later(WARY, self._troubled.discard, host)

    async def company(self, fetch: Fetch) -> None:
        """Holds an answer while its lane has work left, until some lane needs more."""
        lane = self._lanes.get(fetch.lane or fetch.id)
        if lane and lane.leases > 1 and not self._troubled:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(MAX_HOLD):
                    await self._flush.wait()
                    return
        flush, self._flush = self._flush, asyncio.Event()
        flush.set()


def _host(fetch: Fetch) -> str:
    return split(fetch.url).host if fetch.url.startswith(("http://", "https://")) else ""


class FetchAgent(Stage[Fetch]):
    name = "fetch"
    topics = ("fetches",)
    accepts = (Fetch,)
    leased = True
    concurrency = 1024  # Those beyond the fetcher's own limit wait there, with their leases renewed.

    def __init__(self, context: Context, fetcher: Fetcher) -> None:
        super().__init__(context)
        self._fetcher = fetcher
        self._robots = SharedRobots(fetcher.fetch)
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
            answer = await lease.holding(self.context.bus, fetch, self._robots.fetch(allowed))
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
