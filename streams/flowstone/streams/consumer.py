"""Faust's consumer, with the parts that lose events or time replaced.

- Faust commits past an unacknowledged event (faust#606), and acknowledges by itself those that
  it skips in a rebalance. Here the commit stops at the first event that an agent has not finished.
- Faust feeds the agents while a table is still recovering, then empties their queues (faust#596).
  Here they get nothing until the rebalance has ended.
- A full queue blocks all of an app's agents. Here a partition with a backlog is left unread.
- Faust reads in a thread and hands over one event in every other turn of the loop, and each turn may wait
  for the GIL. Here that thread only keeps the group and recovers tables, and an agent gets a poll at once.
- With no committed offset, Faust reads all history again. Here a checkpoint says where to go on.
"""

import asyncio
import contextlib
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from flowstone.streams.bus import Bus
from flowstone.streams.checkpoints import Checkpoints, Committed, Position
from flowstone.streams.cluster import forbid_auto_creation
from flowstone.streams.finished import Finished

BACKLOG = 1000  # unfinished events in one partition
POLL = 0.5
RECOVERY_POLL = 0.2
POLL_RECORDS = 400


@dataclass(slots=True, eq=False)
class Delivery:
    record: ConsumerRecord
    tp: TP
    agents: int  # how many have yet to finish it


class Poll(Message):
    """What one partition gave, as the one message that Faust routes to the topic's agents."""

    __slots__ = ("deliveries",)
    deliveries: list[Delivery]


class _Thread(driver.AIOKafkaConsumerThread):
    logger = driver.logger

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        # Faust's 1.5 s long poll delays every seek, and every partition that was left out of it.
        consumer._fetch_max_wait_ms = int(RECOVERY_POLL * 1000)
        consumer._retry_backoff_ms = 40
        consumer._max_poll_interval_ms = math.inf  # It is polled only in a recovery.
        forbid_auto_creation(consumer)
        return consumer

    def refusal(self) -> Exception | None:
        """Why the group was given up. aiokafka keeps that for the next poll, which would never come."""
        coordinator = self._consumer and self._consumer._coordinator
        return getattr(coordinator, "_pending_exception", None)

    async def rest(self, sources: set[TP]) -> Committed:
        """Stops fetching, and gives the committed offsets."""
        consumer, partitions = self._ensure_consumer(), [TopicPartition(*tp) for tp in sources]
        consumer.pause(*consumer.assignment())
        committed = await consumer._coordinator.fetch_committed_offsets(partitions)
        return {tp: committed.get(tp) for tp in partitions}

    async def _seek_wait(self, consumer: Any, partitions: Mapping[TP, int]) -> None:
        consumer.resume(*(TopicPartition(*tp) for tp in partitions))
        await super()._seek_wait(consumer, partitions)

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        at = str(cast(SafeConsumer, self.consumer).newest)
        try:
            await self._ensure_consumer().commit({TopicPartition(*tp): (n, at) for tp, n in offsets.items()})
        except (CommitFailedError, IllegalStateError):
            return False  # The partition moved, and its new owner reads those events again.
        return True


class SafeConsumer(driver.Consumer):
    logger = driver.logger
    bus: Bus
    checkpoints: Checkpoints
    gather: float = 0  # seconds between polls that find events, so that each finds more
    _thread: _Thread

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.epoch = 0  # counts the times that the assignment was taken away
        self.on_rewind: list[Callable[[], None]] = []
        self.agents: Counter[str] = Counter()  # how many read each topic
        self.positions: dict[TopicPartition, Position] = {}  # as they were when it took its partitions
        self.newest = 0  # milliseconds: no finished record is newer, even if its sender's clock is ahead
        self._rewound = -1
        self._starts: Committed = {}
        self._unfinished: dict[TP, dict[int, Delivery]] = defaultdict(dict)
        self._next: dict[TP, int] = {}
        self._stored: dict[TP, int] = {}
        self._busy = 0
        # A poll that overlapped a seek would swallow the first records after it.
        self._position = asyncio.Lock()
        super().__init__(*args, **kwargs)

    @property
    def flowing(self) -> bool:
        return self._rewound == self.epoch and self.flow_active and not self.app.rebalancing

    def check_group(self) -> None:
        if error := self._thread.refusal():
            raise error

    def is_current(self, delivery: Delivery) -> bool:
        """False for an event from before a rebalance, which its partition's owner will read again."""
        return self._rewound == self.epoch and self._is_open(delivery)

    def finish(self, delivery: Delivery) -> None:
        """Each agent that reads the event's topic calls this once."""
        if self._is_open(delivery):
            delivery.agents -= 1
            if not delivery.agents:
                del self._unfinished[delivery.tp][delivery.record.offset]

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
        offsets = {tp: offset for tp, offset in offsets.items() if self._may_commit(tp, offset)}
        if not offsets:
            return False
        starts, self.newest = self._starts, max(self.newest, int(time.time() * 1000))
        await self.checkpoints.save({TopicPartition(*tp): n for tp, n in offsets.items()}, self.newest)
        if self._starts is not starts or not await self._commit(offsets):
            return False
        self._stored.update(offsets)
        return True

    async def perform_seek(self) -> None:
        epoch = self.epoch
        async with self._position:
            self._rewound = -1
            for book in (self._unfinished, self._next, self._stored):
                book.clear()
            sources = {tp for tp in self.assignment() if not self._is_changelog_tp(tp)}
            self._starts = await self._thread.call_thread(self._thread.rest, sources)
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

    def _is_open(self, delivery: Delivery) -> bool:
        return self._unfinished[delivery.tp].get(delivery.record.offset) is delivery

    def _first_unfinished(self, tp: TP) -> int:
        return next(iter(self._unfinished[tp]), self._next[tp])

    def _may_commit(self, tp: TP, offset: int) -> bool:
        """A commit amid unknown history would make the next worker take all the rest for unfinished."""
        position = self.positions[TopicPartition(*tp)]
        return position.is_known or offset >= position.end

    async def _drain_messages(self, fetcher: Any) -> None:
        def is_stopping() -> bool:
            return bool(self.should_stop or fetcher.should_stop)

        while not is_stopping():
            if self.flowing and self._starts:
                await self._read_sources(is_stopping)
            elif not await self._read_changelogs():
                await asyncio.sleep(POLL if self.flowing else 0.02)

    async def _read_changelogs(self) -> bool:
        async with self._position:
            epoch = self.epoch
            wanted = {tp for tp in self._get_active_partitions() if self._is_changelog_tp(tp)}
            if not wanted or not self.flow_active or self._rewound == epoch:
                return False
            with self.bus.cluster.outages():
                polled = await self._getmany(wanted, RECOVERY_POLL)
        for partition, records in polled.items():
            for record in records:
                if epoch == self.epoch:
                    await self.callback(self._to_message(TP(*partition), record))
        return True

    async def _read_sources(self, is_stopping: Callable[[], bool]) -> None:
        """Until the next rebalance."""
        starts, epoch = self._starts, self.epoch

        def is_ours() -> bool:
            return self._rewound == self.epoch == epoch and self._starts is starts and not is_stopping()

        async with self.bus.cluster.reader(POLL) as reader:
            positions = await self.checkpoints.positions(reader, starts, with_deaths=True)
            finished = Finished(self.bus)
            if not all(position.is_known for position in positions.values()):
                await finished.load()
            passed = [(tp, a) for tp, each in positions.items() for a in each.deaths if a.last < each.start]
            await self.checkpoints.mark(passed, None)
            if not is_ours():
                return
            self.positions = positions
            self.newest = max(self.newest, *(position.at for position in positions.values()))
            reader.assign(list(starts))
            for tp, position in positions.items():
                position.is_known |= not finished
                reader.seek(tp, position.start)
                self._next[TP(*tp)] = position.start  # so that an idle partition gets a checkpoint too
            while is_ours():
                wanted = [tp for tp in starts if len(self._unfinished[TP(*tp)]) < BACKLOG]
                if not wanted:
                    await asyncio.sleep(0.05)
                    continue
                wait = POLL if len(wanted) == len(starts) else 0.05
                polled = await reader.getmany(*wanted, timeout_ms=wait * 1000, max_records=POLL_RECORDS)
                for tp, records in polled.items():
                    if is_ours():
                        await self.callback(self._opened(TP(*tp), records, finished))
                if self.gather and 0 < sum(map(len, polled.values())) < POLL_RECORDS:
                    await asyncio.sleep(self.gather)

    def _opened(self, tp: TP, records: list[ConsumerRecord], finished: Finished) -> Poll:
        last, generation = records[-1].offset, self.app.consumer_generation_id
        self.newest = max(self.newest, *(record.timestamp for record in records))
        if not (position := self.positions[TopicPartition(*tp)]).is_known:
            records = [each for each in records if each.offset >= position.end or not finished.holds(each)]
        poll = Poll(*tp, last, 0, 0, None, None, b"", None, tp=tp, generation_id=generation)
        poll.deliveries = [Delivery(record, tp, self.agents[tp.topic]) for record in records]
        self._unfinished[tp].update((each.record.offset, each) for each in poll.deliveries)
        self._next[tp] = last + 1
        return poll
