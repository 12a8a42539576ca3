"""Runs roles in this process, until it is cancelled or one of them meets an outage."""

import asyncio
import faulthandler
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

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
from flowstone.streams.topics import READS

if TYPE_CHECKING:
    from flowstone.streams.stage import Context, Stage
    from flowstone.web.fetcher import Fetcher
    from flowstone.web.guard import Guard

ROLES = tuple(READS)

MAX_HANDLER_SECONDS = 300


def parse_roles(text: str | None) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for name in (text or "").split(",") if name.strip()))
    if unknown := [name for name in names if name not in ROLES]:
        raise InputError(f"There is no role {unknown[0]!r}. The roles are {', '.join(ROLES)}.")
    return names or ROLES


@dataclass
class AgentFactory:
    """Builds the agents of one worker. Fetch and render share cookies and the address guard."""

    context: "Context"
    fetches: int = 64
    tabs: int = 4

    def agents(self, role: str) -> Sequence["Stage[Any]"]:
        agents: Sequence[Stage[Any]] = getattr(self, f"_{role}")()
        return agents

    def _frontier(self) -> Sequence["Stage[Any]"]:
        from flowstone.frontier.agent import FrontierAgent
        from flowstone.intake.agent import IntakeAgent
        from flowstone.intake.commands import CommandAgent
        from flowstone.intake.schedules import ScheduleAgent

        intake = IntakeAgent(self.context)
        return (
            intake,
            CommandAgent(self.context),
            ScheduleAgent(self.context),
            FrontierAgent(self.context, intake.memory),
        )

    def _memory(self) -> Sequence["Stage[Any]"]:
        from flowstone.memory.agent import MemoryAgent

        return [MemoryAgent(self.context)]

    def _fetch(self) -> Sequence["Stage[Any]"]:
        from flowstone.fetch.agent import FetchAgent

        return [FetchAgent(self.context, self._fetcher)]

    def _render(self) -> Sequence["Stage[Any]"]:
        from flowstone.render.agent import RenderAgent
        from flowstone.render.renderer import Renderer

        context = self.context
        renderer = Renderer(context.settings, context.bodies, self._guard, self._fetcher, self.tabs)
        return [RenderAgent(context, renderer)]

    def _derive(self) -> Sequence["Stage[Any]"]:
        from flowstone.derive.agent import DeriveAgent

        return [DeriveAgent(self.context)]

    def _sink(self) -> Sequence["Stage[Any]"]:
        from flowstone.finish.agent import FinishAgent
        from flowstone.materialize.agent import MaterializeAgent

        return MaterializeAgent(self.context), FinishAgent(self.context)

    @cached_property
    def _guard(self) -> "Guard":
        from flowstone.web.guard import Guard

        return Guard()

    @cached_property
    def _fetcher(self) -> "Fetcher":
        from flowstone.web.fetcher import Fetcher

        return Fetcher(self.context.bodies, self._guard, self.fetches)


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
        storage = self.settings.files()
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
