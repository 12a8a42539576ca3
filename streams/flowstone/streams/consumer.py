"""Faust's consumer, with the parts that lose events replaced.

- Faust commits past an unacknowledged event (faust#606), and acknowledges by itself those that
  it skips in a rebalance. Here the commit stops at the first event that an agent has not finished.
- Faust feeds the agents while a table is still recovering, then empties their queues (faust#596).
  Here they get nothing until the rebalance has ended.
- A full queue blocks all of an app's agents. Here a partition with a backlog is left unread.
"""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

BACKLOG = 500  # unfinished events in one partition
POLL = 0.2


@dataclass(slots=True)
class _Unfinished:
    message: Message
    agents: int  # how many have yet to finish it


class _Thread(driver.AIOKafkaConsumerThread):
    logger = driver.logger

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        # Faust's 1.5 s long poll delays every seek, and every partition that was left out of it.
        consumer._fetch_max_wait_ms = int(POLL * 1000)
        consumer._retry_backoff_ms = 40
        return consumer

    async def rewind(self, sources: set[TP]) -> None:
        consumer, partitions = self._ensure_consumer(), [TopicPartition(*tp) for tp in sources]
        committed = await asyncio.gather(*(consumer.committed(tp) for tp in partitions))
        for tp, offset in zip(partitions, committed, strict=True):
            if offset is not None:
                consumer.seek(tp, offset)
        if fresh := [tp for tp, offset in zip(partitions, committed, strict=True) if offset is None]:
            await consumer.seek_to_beginning(*fresh)

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        try:
            await self._ensure_consumer().commit({TopicPartition(*tp): n for tp, n in offsets.items()})
        except (CommitFailedError, IllegalStateError):
            return False  # The partition moved, and its new owner reads those events again.
        return True


class SafeConsumer(driver.Consumer):
    logger = driver.logger
    _thread: _Thread

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.epoch = 0  # counts the times that the assignment was taken away
        self.on_rewind: list[Callable[[], None]] = []
        self.agents: Counter[str] = Counter()  # how many read each topic
        self._rewound = -1
        self._unfinished: dict[TP, dict[int, _Unfinished]] = defaultdict(dict)
        self._next: dict[TP, int] = {}
        self._stored: dict[TP, int] = {}
        self._busy = 0
        # A poll that overlapped a seek would swallow the first records after it.
        self._position = asyncio.Lock()
        super().__init__(*args, **kwargs)

    @property
    def flowing(self) -> bool:
        return self._rewound == self.epoch and self.flow_active and not self.app.rebalancing

    def is_current(self, message: Message) -> bool:
        """False for a message from before a rebalance, which its partition's owner will read again."""
        return self._rewound == self.epoch and self._entry(message) is not None

    def finish(self, message: Message) -> None:
        """Each agent that reads the message's topic calls this once."""
        if entry := self._entry(message):
            entry.agents -= 1
            if not entry.agents:
                del self._unfinished[message.tp][message.offset]

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """A rebalance waits for this block, so that two workers never write one partition of a table."""
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1

    def ack(self, message: Message) -> bool:
        return False

    def stop_flow(self) -> None:
        self.epoch += 1
        super().stop_flow()

    async def wait_empty(self) -> None:
        while self._busy:
            await asyncio.sleep(0.01)
        await self.force_commit()

    async def force_commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        assigned = self.assignment()
        offsets = {tp: self._first_unfinished(tp) for tp in self._next if tp in assigned}
        offsets = {tp: offset for tp, offset in offsets.items() if offset != self._stored.get(tp)}
        if not offsets or not await self._commit(offsets):
            return False
        self._stored.update(offsets)
        return True

    async def perform_seek(self) -> None:
        epoch = self.epoch
        async with self._position:
            for book in (self._unfinished, self._next, self._stored):
                book.clear()
            sources = {tp for tp in self.assignment() if not self._is_changelog_tp(tp)}
            await self._thread.call_thread(self._thread.rewind, sources)
        for callback in self.on_rewind:
            callback()
        self._rewound = epoch

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        async with self._position:
            await super().seek_wait(partitions)

    async def verify_all_partitions_active(self) -> None:
        """Faust's check reads books that this class does not keep."""

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    def _entry(self, message: Message) -> _Unfinished | None:
        entry = self._unfinished[message.tp].get(message.offset)
        return entry if entry and entry.message is message else None

    def _first_unfinished(self, tp: TP) -> int:
        return next(iter(self._unfinished[tp]), self._next[tp])

    def _may_read(self, tp: TP) -> bool:
        return self._is_changelog_tp(tp) or (self.flowing and len(self._unfinished[tp]) < BACKLOG)

    async def _drain_messages(self, fetcher: Any) -> None:
        while not (self.should_stop or fetcher.should_stop):
            async with self._position:
                epoch = self.epoch
                wanted = {tp for tp in self._get_active_partitions() if self._may_read(tp)}
                polled = await self._getmany(wanted, POLL) if wanted and self.flow_active else None
            if polled is None:
                await asyncio.sleep(0.02 if self.app.rebalancing else POLL)
                continue
            for partition, records in polled.items():
                await self._hand_over(TP(*partition), records, epoch)

    async def _hand_over(self, tp: TP, records: list[Any], epoch: int) -> None:
        is_source = not self._is_changelog_tp(tp)
        for record in records:
            if epoch != self.epoch:
                return
            message = self._to_message(tp, record)
            if is_source:
                self._unfinished[tp][record.offset] = _Unfinished(message, self.agents[tp.topic])
                self._next[tp] = record.offset + 1
            await self.callback(message)
