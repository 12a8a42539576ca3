"""frontier -> fetches, crawls, pages, assets, redirects, failures, progress."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from flowstone.events.work import Captured, Failed, Hint, Tick, Visit
from flowstone.frontier import records
from flowstone.frontier.machine import HEARTBEAT, Frontier, Message, tick
from flowstone.materialize import snapshots
from flowstone.memory.palace import Palace
from flowstone.memory.reader import MemoryReader
from flowstone.storage.seed_lists import seeds_of
from flowstone.streams.stage import Context, Effects, Input, Stage, Write
from flowstone.streams.topics import Addressed, Output
from flowstone.urls.identity import site_name


class FrontierAgent(Stage[Message]):
    name = "frontier"
    topics = ("frontier",)
    accepts = get_args(Message)
    table = "frontier-table"
    batch = 200

    def __init__(self, context: Context, memory: MemoryReader) -> None:
        super().__init__(context)
        self._memory = memory
        self._earlier = functools.partial(snapshots.captures, context.bodies.storage)
        self._seeds = functools.partial(seeds_of, bodies=context.bodies)
        self._frontiers: dict[int, Frontier] = {}
        self._ticked: dict[int, float] = {}  # partitions with a tick on its way
        self._changed = asyncio.Event()

    def reset(self) -> None:
        self._frontiers.clear()

    async def handle(self, inputs: Sequence[Input[Message]]) -> Effects:
        values = [await self._with_similar_site(message.value) for message in inputs]
        now, effects = time.time(), Effects()
        for message, value in zip(inputs, values, strict=True):
            if message.partition not in self._frontiers:
                self._frontiers[message.partition] = Frontier(
                    self.state.rows(message.partition), now, self._earlier, self._seeds
                )
            if isinstance(message.value, Tick):
                self._ticked.pop(message.partition, None)
            self._frontiers[message.partition].handle(value, now)
        for partition in {message.partition for message in inputs}:
            journal = self._frontiers[partition].settle(now)
            effects.outputs += journal.events
            effects.writes += [Write(partition, key, row) for key, row in journal.rows]
            effects.dropped += [(partition, records.row_key(crawl_id, "")) for crawl_id in journal.finished]
        self._changed.set()
        return effects

    def instead(self, value: Message, reason: str, partition: int) -> list[Output]:
        """Or the visit's lease would run out, and the URL be fetched again for ever."""
        if not isinstance(value, Visit) or isinstance(value.outcome, Failed):
            return []
        return [Addressed(replace(value, outcome=Failed(reason=reason, retry=False)), partition=partition)]

    async def run(self) -> None:
        """A table cannot be written from a timer, so time reaches the frontier as tick events."""
        while True:
            self._changed.clear()
            now = time.time()
            wakes = {partition: self._wake_at(partition) for partition in self.state.owned()}
            due = [partition for partition, at in wakes.items() if at <= now]
            self._ticked |= dict.fromkeys(due, now)
            await self.context.bus.send([Addressed(tick(n, now), partition=n) for n in due])
            with contextlib.suppress(TimeoutError):
                wake_at = min((at for at in wakes.values() if at > now), default=float("inf"))
                async with asyncio.timeout(min(wake_at - time.time(), HEARTBEAT)):
                    await self._changed.wait()

    async def _with_similar_site(self, message: Message) -> Message:
        """Only a site's first page tells which sites it is like."""
        if not (
            isinstance(message, Visit) and isinstance(message.outcome, Captured) and message.outcome.tags
        ):
            return message
        palace = await self._memory.current()
        return replace(
            message, similar_site=_similar_site(message.outcome.tags, message.url, palace, message.at)
        )

    def _wake_at(self, partition: int) -> float:
        if partition in self._ticked:
            return self._ticked[partition] + 4 * HEARTBEAT
        frontier = self._frontiers.get(partition)
        return frontier.wake_at if frontier else 0


def _similar_site(tags: tuple[str, ...], url: str, palace: Palace, now: float) -> Hint | None:
    """With caution: none unless every site like this one was static."""
    alike = [
        each for each in palace.similar(tags, site_name(url), now) if each.value.get("static") is not None
    ]
    if alike and all(lesson.value.get("static") for lesson in alike):
        return Hint(alike[0].lesson_id, alike[0].value)
    return None
