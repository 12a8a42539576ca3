"""A worker's side of a lease: drop it if it has expired, renew it while the work runs, answer it."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any, Literal, TypeVar

from flowstone.events.base import event_id
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.work import RENEW_EVERY, Failed, Fetch, Outcome, Renewal, Visit
from flowstone.streams.bus import Bus
from flowstone.streams.topics import Addressed

T = TypeVar("T")

log = logging.getLogger(__name__)


def has_expired(fetch: Fetch) -> bool:
    return time.time() > fetch.deadline


async def holding(bus: Bus, fetch: Fetch, work: Coroutine[Any, Any, T]) -> T | Failed:
    """An error in the work is an answer too, or the frontier would hand the URL out again and again."""
    if fetch.watched:  # Before the work, so that a URL which kills its worker at once is blamed.
        try:
            await bus.send([renewal(fetch)])
        except BaseException:
            work.close()
            raise
    task = asyncio.ensure_future(work)
    try:
        wait = min(RENEW_EVERY, (fetch.deadline - time.time()) / 2)
        while not (await asyncio.wait([task], timeout=wait))[0]:
            await bus.send([renewal(fetch)])
            wait = RENEW_EVERY
        return task.result()
    except OutageError:
        raise
    except FlowstoneError as error:
        return Failed(reason=str(error), retry=False)
    except Exception as error:
        log.exception("Failed on %r.", fetch.url)
        return Failed(reason=f"internal error: {error!r}"[:500], retry=False)
    finally:
        task.cancel()


def renewal(fetch: Fetch, handed_back: bool = False) -> Addressed:
    now = time.time()
    event = Renewal(
        id=event_id(fetch.id, now),
        crawl_id=fetch.crawl_id,
        at=now,
        key=fetch.key,
        attempt=fetch.attempt,
        handed_back=handed_back,
    )
    return Addressed(event, fetch.site)


def visit(fetch: Fetch, stage: Literal["fetch", "render"], outcome: Outcome, took: float = 0) -> Addressed:
    event = Visit(
        id=event_id(fetch.id, "visit"),
        crawl_id=fetch.crawl_id,
        at=time.time(),
        key=fetch.key,
        url=fetch.url,
        attempt=fetch.attempt,
        stage=stage,
        outcome=outcome,
        took=took,
    )
    return Addressed(event, fetch.site)
