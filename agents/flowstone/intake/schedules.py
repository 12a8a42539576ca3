"""schedules -> seeds. Starts each schedule's crawls, one after the other, and deletes its old snapshots.

A crawl's id follows from the one before it, so a seed that is sent again after a kill does nothing.
"""

import asyncio
import logging
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from flowstone.events import codec
from flowstone.events.base import Event, event_id
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.seed import Seed, crawl_id_for
from flowstone.events.work import Run, Schedule
from flowstone.history.unfinished import standing
from flowstone.intake.commands import ENDED
from flowstone.materialize import snapshots
from flowstone.storage.files import Storage
from flowstone.streams.client import Client
from flowstone.streams.stage import Context, Effects, Input, Stage, Write

LOOK_EVERY = 0.2  # seconds
LATE = 0.25  # of the interval. After a later start, the next ones count from that.
MAX_EARLIER = 10_000  # crawls that a schedule remembers as its own

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    schedule: Schedule
    seed: Seed
    run: Run | None

    @property
    def is_new(self) -> bool:
        return self.run is None or self.run.since != self.schedule.at

    @property
    def due(self) -> float:
        return self.run.at + (self.seed.every or 0) if self.run and not self.is_new else self.schedule.at


def schedule_of(seed: Seed, crawl_id: str, at: float) -> Schedule:
    """One set of URLs has one schedule."""
    name = event_id(*sorted(seed.series))[:8]
    return Schedule(id=event_id(name, at), crawl_id=crawl_id, at=at, schedule_id=name, seed=seed)


def plans(events: Iterable[Event]) -> dict[str, Plan]:
    """The schedules in force, by id."""
    schedules: dict[str, Schedule] = {}
    runs: dict[str, Run] = {}
    for event in events:
        if isinstance(event, Run):
            runs[event.schedule_id] = event
        elif isinstance(event, Schedule) and event.at >= schedules.get(event.schedule_id, event).at:
            schedules[event.schedule_id] = event
    return {name: Plan(each, each.seed, runs.get(name)) for name, each in schedules.items() if each.seed}


def outdated(storage: Storage, seed: Seed, crawl_ids: Sequence[str]) -> list[str]:
    """Crawls that failed or were suspect do not push out the snapshots, and the baseline always stays."""
    if not seed.keep:
        return []
    series = list(snapshots.series(storage, seed.series))
    sound = {each.crawl_id for each in series if each.ending.state == "finished"}
    groups = [[each for each in crawl_ids if (each in sound) == is_sound] for is_sound in (True, False)]
    kept = {each for group in groups for each in group[-seed.keep :]}
    baseline = snapshots.baseline(series)
    return [each for each in crawl_ids if each not in kept and not (baseline and each == baseline.crawl_id)]


class ScheduleAgent(Stage[Schedule | Run]):
    name = "schedule"
    topics = ("schedules",)
    accepts = (Schedule, Run)
    table = "schedule-table"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._log = Client(context.settings, context.bus)

    async def handle(self, inputs: Sequence[Input[Schedule | Run]]) -> Effects:
        event, partition = inputs[0].value, inputs[0].partition
        key = f"{event.schedule_id} {codec.tag(type(event))}".encode()
        known = self.state.rows(partition).get(key)
        is_stale = isinstance(event, Schedule) and known and codec.decode(known).at > event.at
        return Effects(writes=[] if is_stale else [Write(partition, key, codec.encode(event))])

    async def run(self) -> None:
        rows: list[bytes] = []
        tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                now = [row for each in self.state.owned() for row in self.state.rows(each).values()]
                if now != rows:
                    rows, found = now, plans(map(codec.decode, now)).values()
                    wanted = {(plan.schedule.id, plan.run.id if plan.run else ""): plan for plan in found}
                    for key in tasks.keys() - wanted:
                        tasks.pop(key).cancel()
                    for key in wanted.keys() - tasks:
                        tasks[key] = group.create_task(self._next(wanted[key]))
                await asyncio.sleep(LOOK_EVERY)

    async def _next(self, plan: Plan) -> None:
        schedule, seed, run = plan
        name, earlier = schedule.schedule_id, [*run.earlier, run.crawl_id] if run else []
        crawl_id = schedule.crawl_id if plan.is_new else crawl_id_for(plan.due, name, earlier[-1])
        if run and run.crawl_id != crawl_id:  # The same id again resumes it.
            await self._until_ended(run.crawl_id)
            earlier = await self._thinned(seed, earlier)
        while (left := plan.due - time.time()) > 0:
            await asyncio.sleep(min(left, 60))  # A machine that sleeps stops the loop's clock.
        at = time.time() if -left > LATE * (seed.every or 0) else plan.due
        await self._log.publish(replace(seed, crawl_id=crawl_id, every=None, keep=None))
        others = tuple(each for each in earlier if each != crawl_id)[-MAX_EARLIER:]
        started = Run(
            id=event_id(crawl_id, at),
            crawl_id=crawl_id,
            at=at,
            schedule_id=name,
            since=schedule.at,
            earlier=others,
        )
        await self.context.bus.send([started])

    async def _until_ended(self, crawl_id: str) -> None:
        for topic in ("seeds", "frontier"):
            await self._log.caught_up("frontier", [topic])
        if (await standing(self._log, crawl_id)).state is not None:  # or else its seed was refused
            await standing(self._log, crawl_id, until=(*ENDED, "deleted"))

    async def _thinned(self, seed: Seed, crawl_ids: list[str]) -> list[str]:
        from flowstone.history.removal import delete

        storage = self.context.bodies.storage
        try:
            for crawl_id in await asyncio.to_thread(outdated, storage, seed, crawl_ids):
                if (await standing(self._log, crawl_id)).state is not None:
                    await delete(self._log, storage, crawl_id)
                crawl_ids = [each for each in crawl_ids if each != crawl_id]
        except OutageError:
            raise
        except FlowstoneError as error:  # The next run tries again.
            log.warning("An old snapshot was not deleted: %s", error)
        return crawl_ids
