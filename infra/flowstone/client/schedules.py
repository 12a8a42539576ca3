"""Lists and ends schedules. A seed with `every` makes one."""

import time
from typing import TYPE_CHECKING, NamedTuple

from flowstone.client.connection import Connection
from flowstone.events import codec
from flowstone.events.base import event_id
from flowstone.events.errors import InputError
from flowstone.events.work import Schedule

if TYPE_CHECKING:
    from flowstone.intake.schedules import Plan


class Scheduled(NamedTuple):
    schedule_id: str
    url: str  # the first
    every: float
    keep: int | None
    last_crawl: str | None
    next_at: float  # Unix time, if the last crawl has ended by then


async def list_schedules(client: Connection) -> list[Scheduled]:
    return [
        Scheduled(name, seed.all_urls[0], seed.every or 0, seed.keep, run.crawl_id if run else None, plan.due)
        for name, plan in sorted((await _plans(client)).items())
        for _, seed, run in [plan]
    ]


async def remove_schedule(client: Connection, schedule: str) -> str:
    """Takes its id or its first URL, and gives its id. Its snapshots stay, and a crawl under way goes on."""
    from flowstone.urls.identity import seed_url

    url = seed_url(schedule) if "://" in schedule else None
    found = [
        name for name, plan in (await _plans(client)).items() if name == schedule or plan.seed.url == url
    ]
    if len(found) != 1:
        problem = "Several schedules start at" if found else "There is no schedule"
        raise InputError(f"{problem} {schedule}. `flowstone schedule list` gives their ids.")
    now = time.time()
    ended = Schedule(id=event_id(found[0], now), crawl_id="", at=now, schedule_id=found[0], seed=None)
    await (await client.log("broker")).bus.send([ended])
    return found[0]


async def _plans(client: Connection) -> "dict[str, Plan]":
    from flowstone.intake.schedules import plans
    from flowstone.streams.topics import SCHEDULES

    log = await client.log("broker")
    return plans(
        [codec.decode(each.value) async for each in log.records([SCHEDULES], follow=False) if each.value]
    )
