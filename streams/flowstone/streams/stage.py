"""What an agent is: the topics it reads, and a handler from inputs to effects. `runner` does the rest."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, NamedTuple, Protocol, TypeVar, cast

from flowstone.events import codec
from flowstone.events.errors import InputError
from flowstone.events.work import Spilled
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.streams.bus import Bus
from flowstone.streams.topics import Output

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """What the agents of one worker share."""

    settings: Settings
    bus: Bus
    bodies: BodyStore
    allow_private: bool = False
    alone: asyncio.Lock = field(default_factory=asyncio.Lock)  # held for an input that may kill the worker


@dataclass(frozen=True, slots=True)
class Input(Generic[T]):
    value: T
    partition: int
    place: str  # topic, partition and offset
    at: float  # the message's timestamp
    offset: int = 0


class Write(NamedTuple):
    partition: int
    key: bytes
    value: bytes | None


@dataclass
class Effects:
    outputs: list[Output] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)  # stored in this order
    # Partitions and key prefixes whose rows are dead. No tombstones are written, so after a restart
    # they may reappear, and the stage must know them for dead.
    dropped: list[tuple[int, bytes]] = field(default_factory=list)


class State(Protocol):
    """The partitions of an agent's table that this worker owns. None while the group rebalances."""

    def owned(self) -> Sequence[int]: ...

    def rows(self, partition: int) -> Mapping[bytes, bytes]: ...


class Stage(ABC, Generic[T]):
    """A handler raises OutageError to stop the worker. Any other error fails only its input."""

    name: ClassVar[str]
    topics: ClassVar[tuple[str, ...]]
    accepts: ClassVar[tuple[type, ...]]
    table: ClassVar[str | None] = None
    batch: ClassVar[int] = 1
    linger: ClassVar[float] = 0  # seconds to wait for a batch to fill
    gather: ClassVar[float] = 0  # seconds between its role's polls, where a delay holds nothing up
    concurrency: ClassVar[int] = 1
    # The frontier sends leased work again if it is lost. So it is acknowledged when it starts,
    # and a long download holds up no rebalance.
    leased: ClassVar[bool] = False
    # Its handler works in child processes and limits them itself, so no death of the worker is its doing.
    isolated: ClassVar[bool] = False
    # Its handler waits for other agents, so it has no time limit, and no rebalance may wait for it.
    waits: ClassVar[bool] = False

    state: State

    def __init__(self, context: Context) -> None:
        self.context = context

    def decode(self, data: bytes) -> T:
        event = codec.decode(data)
        if isinstance(event, Spilled):
            event = codec.decode(self.context.bodies.get(event.sha256))
        if not isinstance(event, self.accepts):
            raise InputError(f"a {codec.tag(type(event))} event does not belong here")
        return cast(T, event)

    @abstractmethod
    async def handle(self, inputs: Sequence[Input[T]]) -> Effects: ...

    def instead(self, value: T, reason: str, partition: int) -> list[Output]:
        """Goes out beside the failure event of an input that was given up, so that nobody waits for it."""
        return []

    def reset(self) -> None:
        """Drops whatever is kept in memory beside the table: after a rebalance or a failed batch."""

    async def run(self) -> None:
        """Work beside the handler, for as long as the agent lives. It never writes the table."""

    async def close(self) -> None:
        pass
