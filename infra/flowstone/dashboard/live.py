"""All that needs the broker: progress, lag, and sending a seed. It may come and go at any time."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from aiokafka.errors import KafkaError

from flowstone.events.errors import FlowstoneError
from flowstone.events.seed import Seed
from flowstone.events.work import Progress
from flowstone.settings import Settings
from flowstone.streams.client import Client
from flowstone.streams.topics import READS

WINDOW = 15.0  # seconds over which a rate is taken
TIMEOUT = 8.0

FindBroker = Callable[[], Settings | None]


async def read_live(find_broker: FindBroker) -> dict[str, Any]:
    reports: dict[str, list[Progress]] = {}
    try:
        async with _client(find_broker) as client:
            async for event in client.events(["progress"], time.time() - WINDOW, follow=False):
                if isinstance(event, Progress):
                    reports.setdefault(event.crawl_id, []).append(event)
            now = time.time()
            lags = await asyncio.gather(*(client.lag(role, topics) for role, topics in READS.items()))
    except FlowstoneError as error:
        return {"down": str(error), "lag": {}, "progress": {}}
    progress = {crawl_id: summarize(events, now) for crawl_id, events in reports.items()}
    return {"down": None, "lag": dict(zip(READS, lags, strict=True)), "progress": progress}


def summarize(reports: Sequence[Progress], now: float) -> dict[str, float]:
    """The rate is taken up to now, so that of a stalled crawl falls."""
    first, last = min(reports, key=lambda report: report.at), max(reports, key=lambda report: report.at)
    counts = {name: getattr(last, name) for name in ("pages", "assets", "failures", "pending")}
    return counts | {"rate": (last.pages - first.pages) / max(now - first.at, last.at - first.at, 1)}


async def publish(find_broker: FindBroker, seed: Seed) -> str:
    async with _client(find_broker) as client:
        return await client.publish(seed)


@contextlib.asynccontextmanager
async def _client(find_broker: FindBroker) -> AsyncIterator[Client]:
    settings = await asyncio.to_thread(find_broker)
    if settings is None:
        raise FlowstoneError("The broker is not running. Start it with `flowstone up`.")
    try:
        async with asyncio.timeout(TIMEOUT), Client(settings) as client:
            yield client
    except (KafkaError, OSError) as error:
        raise FlowstoneError(f"The broker at {settings.broker} does not answer.") from error
