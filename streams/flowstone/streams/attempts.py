"""Finds the input that kills its worker, though the worker cannot say which it was.

Only an input that was in the log when the worker took its partition can have been tried before. So only for
those is a note kept in the log while the handler runs, and a note that outlives its worker counts as a death.
Its inputs are then tried in smaller batches, and at last alone. Only deaths alone count against an input.
"""

import asyncio
import contextlib
import functools
import itertools
import math
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from aiokafka import TopicPartition

from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.streams.checkpoints import Attempt
from flowstone.streams.consumer import Delivery, SafeConsumer
from flowstone.streams.stage import Stage

MAX_DEATHS = 3
SMALL_BATCH = 64  # thousands of inputs, each alone, would make one kill from outside cost minutes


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
