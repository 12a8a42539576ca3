"""The process that `up` leaves behind: restarts the broker and workers until their hold is gone."""

import logging
import sys
import time

from flowstone.events.errors import FlowstoneError
from flowstone.settings import Settings
from flowstone.worker.local import LocalServices

POLL = 0.5
# A command that waits for a crawl must see a death first: it alone can tell the user of one that repeats.
MIN_BACKOFF = 1.0
MAX_BACKOFF = 60.0
STABLE = 60.0  # seconds without a death, after which the backoff starts over

log = logging.getLogger("supervisor")


def next_backoff(previous: float, uptime: float) -> float:
    return MIN_BACKOFF if uptime >= STABLE else min(max(previous * 2, MIN_BACKOFF), MAX_BACKOFF)


def supervise(services: LocalServices, name: str) -> None:
    backoff, restarted = 0.0, time.monotonic()
    while services.is_held(name):
        if dead := services.dead():
            backoff = next_backoff(backoff, time.monotonic() - restarted)
            for daemon in dead:
                log.warning(
                    "%s has stopped; restarting in %g s: %s", daemon.name, backoff, daemon.last_line()
                )
            time.sleep(backoff)
            try:
                services.revive(name)
            except FlowstoneError as error:  # A full disk, say, which may not last.
                log.warning("%s", error)
            restarted = time.monotonic()
        time.sleep(POLL)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    supervise(LocalServices(Settings.load()), sys.argv[1])
