"""Runs roles in this process, until it is cancelled or one of them meets an outage."""

import asyncio
import faulthandler
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pyarrow.fs import FileType

from flowstone.broker.probe import require_reachable
from flowstone.events.errors import FlowstoneError, InputError, OutageError
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.storage.version import stamp_storage
from flowstone.streams.bus import Bus
from flowstone.streams.cluster import Cluster
from flowstone.streams.role import Role
from flowstone.streams.stage import Context
from flowstone.worker.roles import ROLES, AgentFactory

MAX_HANDLER_SECONDS = 300


@dataclass(frozen=True)
class Worker:
    settings: Settings
    roles: Sequence[str] = ROLES
    allow_private: bool = False
    name: str | None = None
    fetches: int = 64
    tabs: int = 4
    patience: float = 0  # seconds to wait for a broker that is still starting
    metrics: tuple[str, int] | None = None  # where to serve them

    async def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        running: dict[str, Role] = {}
        if self.metrics is None:
            return await self._host(running, on_ready)
        from flowstone.worker.metrics import Monitor

        async with Monitor(self.settings, self.roles, running).serving(*self.metrics):
            return await self._host(running, on_ready)

    async def _host(self, running: dict[str, Role], on_ready: Callable[[], None]) -> None:
        storage = Storage(self.settings.storage)
        if not storage.is_local:
            await asyncio.to_thread(_require_bucket, storage)
        bodies = BodyStore(storage)
        stamp_storage(bodies.storage)
        bus = Bus(Cluster(self.settings), bodies)
        context = Context(self.settings, bus, bodies, self.allow_private)
        factory = AgentFactory(context, self.fetches, self.tabs)
        agents = {role: factory.agents(role) for role in self.roles}  # imported while the broker starts
        await self._await_broker(bus.cluster.address)

        async def host(name: str) -> None:
            role = Role(name, agents[name], context, self.name)

            def started(_: str) -> None:
                running[name] = role
                if len(running) == len(self.roles):
                    on_ready()

            try:
                await role.run(started)
            finally:
                running.pop(name, None)

        try:
            async with bus, asyncio.TaskGroup() as tasks:
                tasks.create_task(_exit_if_hung(running))
                for role in self.roles:
                    tasks.create_task(host(role))
        except ExceptionGroup as errors:
            raise _first(errors) from None

    async def _await_broker(self, address: str) -> None:
        deadline = time.monotonic() + self.patience
        while True:
            try:
                return await asyncio.to_thread(require_reachable, address, settings=self.settings)
            except FlowstoneError as error:
                if isinstance(error, InputError) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.05)


async def _exit_if_hung(running: Mapping[str, Role]) -> None:
    """Nothing can interrupt a loop in C, so a timer that needs no GIL logs the stack and exits."""
    try:
        while True:
            now = time.monotonic()
            since = min([now, *(role.handling_since for role in running.values())])
            left = max(since + MAX_HANDLER_SECONDS - now, 0.001)
            faulthandler.dump_traceback_later(left, exit=True, file=2)
            await asyncio.sleep(1)
    finally:
        faulthandler.cancel_dump_traceback_later()


def _require_bucket(storage: Storage) -> None:
    """Before the worker joins its groups, where it would take partitions that it cannot serve."""
    bucket = storage.root.partition("/")[0]
    try:
        found = storage.filesystem.get_file_info(bucket).type != FileType.NotFound
    except OSError as error:
        raise OutageError(f"Storage {storage.location} failed: {error}. Check the AWS_* variables.") from None
    if not found:
        raise OutageError(f"Storage {storage.location} failed: there is no bucket {bucket!r}.")


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
