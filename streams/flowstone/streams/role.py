"""A role: a fixed set of agents in one Faust App, which is one consumer group."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, cast

import faust
import mode
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy
from faust.tables.manager import TableManager
from faust.types import StreamT

from flowstone.events.base import event_id
from flowstone.events.errors import OutageError
from flowstone.settings import Settings
from flowstone.streams.checkpoints import Checkpoints
from flowstone.streams.consumer import Poll, SafeConsumer
from flowstone.streams.runner import Runner, Tally
from flowstone.streams.security import client_security
from flowstone.streams.stage import Context, Stage
from flowstone.streams.table import PartitionedTable, TableState

SESSION_TIMEOUT = 6.0  # the shortest that a broker accepts by default


class _Tables(TableManager):
    async def on_start(self) -> None:
        """As Faust's, without its second of sleep."""
        await self._update_channels()
        await self.recovery.start()


class _Boot(BootStrategy):
    enable_kafka_producer = False  # the bus sends everything


class _App(faust.App):
    BootStrategy = _Boot

    def _create_directories(self) -> None:
        """Faust would make a data folder in the working directory."""


def _credentials(settings: Settings) -> faust.SASLCredentials | faust.SSLCredentials | None:
    options = client_security(settings)
    context = options.get("ssl_context")
    if mechanism := options.get("sasl_mechanism"):
        user, password = options["sasl_plain_username"], options["sasl_plain_password"]
        return faust.SASLCredentials(
            username=user, password=password, mechanism=mechanism, ssl_context=context
        )
    return faust.SSLCredentials(context) if context else None


class Role:
    """`member` is a name that stays the same across restarts, and spares them the session timeout."""

    def __init__(self, name: str, stages: Sequence[Stage[Any]], context: Context, member: str | None = None):
        self._name, self._stages = name, stages
        self._cluster = cluster = context.bus.cluster
        topics = sorted(topic for stage in stages for topic in stage.topics)
        self.app = _App(
            cluster.name(name),
            loop=asyncio.get_running_loop(),
            broker=[f"kafka://{address.strip()}" for address in cluster.address.split(",")],
            broker_credentials=_credentials(cluster.settings),
            store="memory://",
            key_serializer="raw",
            value_serializer="raw",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            stream_recovery_delay=0,
            stream_buffer_maxsize=1 << 20,
            # Leased work that is read again is done again, while other inputs only cost their time.
            broker_commit_interval=0.2 if any(stage.leased for stage in stages) else 1,
            broker_max_poll_records=2000,
            broker_session_timeout=SESSION_TIMEOUT,
            broker_heartbeat_interval=1,
            broker_check_crcs=True,
            # Under its old name, a member that reads more topics than before would get only the old ones.
            consumer_group_instance_id=member and f"{member}-{event_id(*topics)[:6]}",
            agent_supervisor=mode.CrashingSupervisor,
            Table=PartitionedTable,
            TableManager=_Tables,
        )
        cast(Any, self.app.transport).Consumer = SafeConsumer
        self.consumer.bus, self.consumer.checkpoints = context.bus, Checkpoints(context.bus, name)
        self.consumer.gather = max(stage.gather for stage in stages)
        self._runners = [self._add(stage, context) for stage in stages]

    @property
    def consumer(self) -> SafeConsumer:
        return cast(SafeConsumer, self.app.consumer)

    @property
    def tallies(self) -> dict[str, Tally]:
        return {stage.name: runner.tally for stage, runner in zip(self._stages, self._runners, strict=True)}

    @property
    def unfinished(self) -> int:
        return sum(runner.inbox.qsize() + runner.tally.taken for runner in self._runners)

    @property
    def handling_since(self) -> float:
        """When the oldest handler that has a time limit began, on the monotonic clock."""
        return min(runner.attempts.since for runner in self._runners)

    async def run(self, on_ready: Callable[[str], None] = lambda name: None) -> None:
        """Runs until cancelled, or raises what stopped it."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watch())
                with self._cluster.outages():
                    await self.app.start()
                for runner in self._runners:
                    tasks.create_task(runner.run())
                on_ready(self._name)
        finally:
            await self._stop()

    def _add(self, stage: Stage[Any], context: Context) -> Runner:
        table = TableState(self.app, context.bus, stage.table) if stage.table else None
        if table:
            stage.state = table
        names = [self._cluster.name(topic) for topic in stage.topics]
        topic = self.app.topic(*names, allow_empty=True)
        self.consumer.agents.update(names)

        async def agent(stream: StreamT[bytes]) -> AsyncIterator[None]:
            async for event in cast(faust.Stream[bytes], stream).noack().events():
                for delivery in cast(Poll, event.message).deliveries:
                    runner.inbox.put_nowait(delivery)
            yield

        self.app.agent(topic, name=stage.name)(agent)
        runner = Runner(stage, self.consumer, table)
        return runner

    async def _watch(self) -> None:
        with self._cluster.outages():
            while (reason := self.app.crash_reason) is None:
                await asyncio.sleep(0.5)
                self.consumer.check_group()
            if isinstance(reason, OutageError | KafkaError):
                raise reason
        raise OutageError(
            f"{self.app.conf.id} lost the broker at {self._cluster.address}: {self.app.crash_reason!r}"
        )

    async def _stop(self) -> None:
        closing = [asyncio.ensure_future(stage.close()) for stage in self._stages]
        stopping = asyncio.ensure_future(self.app.stop())
        await asyncio.wait([stopping, *closing], timeout=5)
        # Faust cannot stop cleanly once its consumer has died, and that error would hide why it died.
        expected = (asyncio.CancelledError, *([RuntimeError] if self.app.crash_reason else []))
        for task in (stopping, *closing):
            task.cancel()
            with contextlib.suppress(*expected):
                await task
