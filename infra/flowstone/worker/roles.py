"""Which agents make up each role. A worker imports only the roles that it hosts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from flowstone.events.errors import InputError
from flowstone.streams.topics import READS

if TYPE_CHECKING:
    from flowstone.streams.stage import Context, Stage
    from flowstone.web.fetcher import Fetcher
    from flowstone.web.guard import Guard

ROLES = tuple(READS)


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

        intake = IntakeAgent(self.context)
        return intake, CommandAgent(self.context), FrontierAgent(self.context, intake.memory)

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
