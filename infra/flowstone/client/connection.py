"""Gives a command a broker: the user's, or the home's own for as long as the command needs it."""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from flowstone.broker.probe import require_reachable
from flowstone.settings import Settings
from flowstone.worker.local import LocalServices

if TYPE_CHECKING:
    from flowstone.events.base import Event
    from flowstone.streams.client import Client

BATCH = 500  # events that await one acknowledgement

T = TypeVar("T")


def services_for(settings: Settings) -> LocalServices:
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # What matters of it is raised.
    services = LocalServices(settings)
    if settings.broker and not services.is_local:
        require_reachable(settings.broker, settings=settings)
    return services


@contextlib.contextmanager
def connected(settings: Settings) -> Iterator[Settings]:
    """Starts no workers."""
    services = services_for(settings)
    if not services.is_local:
        yield settings
        return
    settings = services.hold(workers=False)
    try:
        services.wait_ready()
        yield settings
    finally:
        services.release()


def with_client(settings: Settings, job: "Callable[[Client], Awaitable[T]]") -> T:
    import asyncio  # `crawl` imports this module before it starts Kafka.

    from flowstone.streams.client import Client

    async def run(settings: Settings) -> T:
        async with Client(settings) as client:
            return await job(client)

    with connected(settings) as settings:
        return asyncio.run(run(settings))


async def send_all(client: "Client", events: "Sequence[Event]") -> None:
    for start in range(0, len(events), BATCH):
        await client.bus.send(events[start : start + BATCH])
