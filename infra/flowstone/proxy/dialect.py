"""What the proxy must know of an API: how to read its history, and how to join its replies. No I/O.

One request of the client's is a turn. It takes several rounds upstream when the model calls the retrieve
tool, and a `Turn` makes those look like one reply in which that tool was never called.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flowstone.proxy.splice import Json, Path


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    arguments: Json


@dataclass(frozen=True, slots=True)
class Text:
    path: Path
    text: str
    call_id: str | None = None  # of the call that this is a result of; None for a user's words


class Turn(ABC):
    """Its methods give back the very object that they were given when nothing in it has to change."""

    def __init__(self, tool: str) -> None:
        self.tool = tool
        self.rounds = 0
        self.first_id = self.last_id = ""
        self.usage: Any = None  # of the rounds before this one
        self.begin(last=False)

    def begin(self, last: bool) -> None:
        self.last = last
        self.ours: list[Call] = []
        self.theirs: list[str] = []  # the ids of this round's calls to the client's tools
        self.said: list[Json] = []  # this round's output, as the next request must repeat it
        self.stopped = self.again = False
        self.places: dict[int, int | None] = {}  # the client's index for each upstream one; None if hidden

    def stop(self, waits: bool) -> None:
        """`waits` is whether the model stopped to wait for results, and was not cut off."""
        self.stopped = True
        self.again = waits and bool(self.ours) and not self.theirs and not self.last

    @property
    def untouched(self) -> bool:
        return not self.rounds and not self.ours

    @abstractmethod
    def whole(self, reply: Json) -> Json:
        """Takes a round that is not streamed, and gives the turn so far."""

    @abstractmethod
    def event(self, event: Json) -> list[Json]:
        """Takes an event of a streamed round, and gives those that the client gets now."""

    @abstractmethod
    def follow_up(self, answers: list[str]) -> list[Json]:
        """The history's new entries: this round, and an answer to each of `ours`."""

    @abstractmethod
    def failure(self, error: Json) -> Json:
        """The event that ends the stream, for a provider's error object."""


class Dialect(ABC):
    history = "messages"
    no_tool: object = "none"
    turn: type[Turn]

    def suits(self, request: Json) -> bool:
        """Whether the proxy could answer a call of its tool in this request."""
        return isinstance(request.get(self.history), list)

    @abstractmethod
    def read(self, request: Json) -> Iterator[Call | Text]:
        """The history's calls, results and user's words, in order."""

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Json: ...


def texts(content: object, path: Path, call_id: str | None = None) -> Iterator[Text]:
    """Content is a string or a list of parts, in all three APIs."""
    if isinstance(content, str):
        yield Text(path, content, call_id)
    elif isinstance(content, list):
        for number, part in enumerate(content):
            if part.get("type") in ("text", "input_text"):
                yield Text((*path, number, "text"), part["text"], call_id)


def arguments_of(written: object) -> Json:
    """A model may write anything there."""
    try:
        value = json.loads(written) if isinstance(written, str) else written
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def summed(earlier: Any, later: Any) -> Any:
    """Two usage objects as one."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return {key: summed(earlier.get(key), later.get(key)) for key in earlier | later}
    if any(all(type(value) in kinds for value in (earlier, later)) for kinds in ((int, float), (list,))):
        return earlier + later
    return earlier if later is None else later
