"""Gives a command a broker: the user's, or the home's own for as long as the command needs it."""

import contextlib
import logging
from collections.abc import Iterator

from flowstone.broker.probe import require_reachable
from flowstone.settings import Settings
from flowstone.worker.local import LocalServices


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
