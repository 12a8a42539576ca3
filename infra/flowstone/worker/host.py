"""Runs roles in this process, until it is cancelled or one of them meets an outage."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flowstone.broker.probe import require_reachable
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.streams.bus import Bus
from flowstone.streams.cluster import Cluster
from flowstone.streams.role import Role
from flowstone.streams.stage import Context
from flowstone.worker.roles import ROLES, Cast


@dataclass(frozen=True)
class Worker:
    settings: Settings
    roles: Sequence[str] = ROLES
    allow_private: bool = False
    name: str | None = None
    fetches: int = 64
    tabs: int = 4
    patience: float = 0  # seconds to wait for a broker that is still starting

    async def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        bodies = BodyStore(Storage(self.settings.storage))
        bus = Bus(Cluster(self.settings), bodies)
        context = Context(self.settings, bus, bodies, self.allow_private)
        cast = Cast(context, self.fetches, self.tabs)
        agents = {role: cast.agents(role) for role in self.roles}  # imported while the broker starts
        await self._await_broker(bus.cluster.address)
        starting = set(self.roles)

        def started(role: str) -> None:
            starting.discard(role)
            if not starting:
                on_ready()

        try:
            async with bus, asyncio.TaskGroup() as tasks:
                for role in self.roles:
                    tasks.create_task(Role(role, agents[role], context, self.name).run(started))
        except ExceptionGroup as errors:
            raise _first(errors) from None

    async def _await_broker(self, address: str) -> None:
        deadline = time.monotonic() + self.patience
        while True:
            try:
                return await asyncio.to_thread(require_reachable, address)
            except FlowstoneError as error:
                if isinstance(error, InputError) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.05)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
