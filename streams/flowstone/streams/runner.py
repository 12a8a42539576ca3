"""The one wrapper that runs every stage. The order is what makes a kill harmless:

Only an input that was in the log when the worker took its partition can have been tried before. So only for
those is a note kept in the log while the handler runs, and a note that outlives its worker counts as a death.
Its inputs are then tried in smaller batches, and at last alone. Only deaths alone count against an input.

1. decode the inputs and handle them;
2. send the outputs, and wait for the broker;
3. write the table, and wait for the broker;
4. acknowledge the inputs.

An input that cannot be handled becomes a failure event, as does one that kills its worker (see `attempts`).
An outage ends `run`, with nothing acknowledged.
"""

import asyncio
import contextlib
import functools
import itertools
import logging
import math
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from aiokafka import TopicPartition

from flowstone.events.base import event_id
from flowstone.events.codec import NewerVersionError
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Failure
from flowstone.streams.bus import Outgoing
from flowstone.streams.checkpoints import Attempt
from flowstone.streams.consumer import Delivery, SafeConsumer
from flowstone.streams.finished import place
from flowstone.streams.stage import Effects, Input, Stage
from flowstone.streams.table import TableState

MAX_DEATHS = 3
SMALL_BATCH = 64  # thousands of inputs, each alone, would make one kill from outside cost minutes

LULL = 0.12  # a lingering batch goes early after this long without an input

log = logging.getLogger(__name__)


class Attempts:
    def __init__(self, stage: Stage[Any], consumer: SafeConsumer) -> None:
        self._stage, self._consumer = stage, consumer
        self._is_exempt = stage.leased or stage.isolated
        self._began: list[float] = []

    @property
    def since(self) -> float:
        return min(self._began, default=math.inf)

    def batches(self, messages: Sequence[Delivery]) -> Iterator[Sequence[Delivery]]:
        """In order. It is one batch, unless a worker died over some of them."""
        for size, group in itertools.groupby(messages, self._batch_size):
            run = list(group)
            yield from (run[start : start + size] for start in range(0, len(run), size))

    @contextlib.asynccontextmanager
    async def attempt(self, messages: Sequence[Delivery]) -> AsyncIterator[None]:
        """Around the handler. Raises FlowstoneError for an input that has had all its tries."""
        if self._is_exempt:
            yield
            return
        async with contextlib.AsyncExitStack() as stack:
            notes, deaths = self._notes(messages), None
            if len(messages) == 1 and (earlier := self._deaths(messages[0])):
                deaths = max(earlier.values())
                if deaths >= MAX_DEATHS:
                    raise FlowstoneError(f"set aside: its worker died or hung over it {deaths} times")
                await stack.enter_async_context(self._stage.context.alone)
            if notes:
                stack.push_async_exit(functools.partial(self._unmark, notes, deaths))
                await self._consumer.checkpoints.mark(notes, 0 if deaths is None else deaths + 1)
            self._began.append(began := math.inf if self._stage.waits else time.monotonic())
            stack.callback(self._began.remove, began)
            yield

    async def _unmark(
        self,
        notes: Sequence[tuple[TopicPartition, Attempt]],
        deaths: int | None,
        error: type[BaseException] | None,
        *_: object,
    ) -> None:
        """An outage or a stop is no death, and leaves the count as it was. It waits for no lost broker."""
        is_stopping = error is not None and issubclass(error, OutageError | asyncio.CancelledError)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2 if is_stopping else None):
                await self._consumer.checkpoints.mark(notes, deaths if is_stopping else None)

    def _notes(self, messages: Sequence[Delivery]) -> list[tuple[TopicPartition, Attempt]]:
        offsets: dict[Any, list[int]] = {}
        for message in messages:
            if (
                position := self._consumer.positions.get(message.tp)
            ) and message.record.offset < position.end:
                offsets.setdefault(message.tp, []).append(message.record.offset)
        return [(tp, Attempt(self._stage.name, n[0], n[-1], len(messages))) for tp, n in offsets.items()]

    def _deaths(self, message: Delivery) -> dict[Attempt, int]:
        position = self._consumer.positions.get(message.tp)
        return {
            attempt: deaths
            for attempt, deaths in (position.deaths.items() if position else ())
            if attempt.stage == self._stage.name and attempt.first <= message.record.offset <= attempt.last
        }

    def _batch_size(self, message: Delivery) -> int:
        if not (attempts := self._deaths(message)):
            return self._stage.batch
        return SMALL_BATCH if min(attempt.size for attempt in attempts) > SMALL_BATCH else 1


@dataclass
class Tally:
    handled: int = 0
    failed: int = 0
    seconds: float = 0
    taken: int = 0  # from the inbox, and not yet done with


class Runner:
    def __init__(self, stage: Stage[Any], consumer: SafeConsumer, table: TableState | None) -> None:
        self.inbox: asyncio.Queue[Delivery] = asyncio.Queue()  # bounded by the consumer's backlog
        self._stage, self._consumer, self._table = stage, consumer, table
        self._bus = stage.context.bus
        self.tally = Tally()
        self.attempts = Attempts(stage, consumer)
        consumer.on_rewind.append(stage.reset)

    async def run(self) -> None:
        slots = asyncio.Semaphore(self._stage.concurrency)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._stage.run())
            while True:
                await slots.acquire()
                task = tasks.create_task(self._process(await self._take()))
                task.add_done_callback(lambda _: slots.release())

    async def _take(self) -> list[Delivery]:
        stage, inbox = self._stage, self.inbox
        messages = [await inbox.get()]
        deadline = time.monotonic() + stage.linger
        while len(messages) < stage.batch:
            if inbox.empty():
                await asyncio.sleep(LULL if time.monotonic() < deadline else 0)
            if inbox.empty():
                break
            messages.append(inbox.get_nowait())
        return messages

    async def _process(self, taken: list[Delivery]) -> None:
        messages = [message for message in taken if self._consumer.is_current(message)]
        if not messages:
            return
        began = time.monotonic()
        self.tally.taken += len(messages)
        if self._stage.leased:
            self._acknowledge(messages)
            await self._apply(messages)
        else:
            with contextlib.nullcontext() if self._stage.waits else self._consumer.busy():
                for batch in self.attempts.batches(messages):
                    await self._apply(batch)
                    self._acknowledge(batch)
        self.tally.taken -= len(messages)
        self.tally.handled += len(messages)
        self.tally.seconds += time.monotonic() - began

    async def _apply(self, messages: Sequence[Delivery]) -> None:
        try:
            async with self.attempts.attempt(messages):
                inputs = [self._decode(message) for message in messages]
                effects = await self._stage.handle(inputs)
            outputs = self._bus.encode(effects.outputs)
        except (Exception, asyncio.CancelledError) as error:
            if _stops_worker(error):
                raise
            self._stage.reset()
            if len(messages) > 1:
                middle = len(messages) // 2
                await self._apply(messages[:middle])
                await self._apply(messages[middle:])
                return
            self.tally.failed += 1
            effects = self._give_up(messages[0], error)
            outputs = self._bus.encode(effects.outputs)
        await self._store(outputs, effects)

    async def _store(self, outputs: Sequence[Outgoing], effects: Effects) -> None:
        await self._bus.deliver(outputs)
        if self._table:
            await self._table.write(effects.writes, effects.dropped)

    def _acknowledge(self, messages: Sequence[Delivery]) -> None:
        for message in messages:
            self._consumer.finish(message)

    def _decode(self, message: Delivery) -> Input[Any]:
        record = message.record
        value = self._stage.decode(record.value or b"")
        return Input(value, record.partition, place(record), record.timestamp / 1000, record.offset)

    def _give_up(self, message: Delivery, error: BaseException) -> Effects:
        expected = isinstance(error, FlowstoneError)
        reason = f"{error if expected else repr(error)}"[:1000] + f" ({place(message.record)})"
        reason = reason.encode(errors="replace").decode()  # JSON cannot hold half a surrogate pair
        log.warning("%s: %s", self._stage.name, reason, exc_info=None if expected else error)
        try:
            value = self._decode(message).value
        except Exception as again:
            if _stops_worker(again):
                raise
            value = None
        # A failure that cannot be stored must not beget another of its kind.
        known = None if isinstance(value, Failure) else value
        failure = Failure(
            id=event_id(self._stage.name, place(message.record), message.record.timestamp / 1000),
            crawl_id=str(getattr(known, "crawl_id", None) or "")[:64],
            at=time.time(),
            url=getattr(known, "url", None) if hasattr(known, "id") else None,
            stage=self._stage.name,
            reason=reason,
        )
        instead = [] if value is None else self._stage.instead(value, reason, message.record.partition)
        return Effects([failure, *instead])


def _stops_worker(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_stops_worker, error.exceptions))
    if isinstance(error, asyncio.CancelledError):
        # One that a library let escape would leave its input unfinished, and so block every commit.
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return isinstance(error, OutageError | NewerVersionError)
