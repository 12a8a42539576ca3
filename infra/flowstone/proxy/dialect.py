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
    is_for_code: bool = False  # its result goes to a program that the model wrote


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
        self.hidden: list[Json] = []  # the history's entries for those rounds
        self.carried: Json = {}  # what the next round's request takes over from this one's reply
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
    def final(self) -> list[Json]:
        """The history's entries for the last round, without the calls of `ours`."""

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

    def may_retrieve(self, request: Json) -> bool:
        choice = request.get("tool_choice")
        return (choice.get("type") if isinstance(choice, dict) else choice) in (
            None,
            "auto",
            "any",
            "required",
        )

    @abstractmethod
    def read(self, request: Json) -> Iterator[Call | Text]:
        """The history's calls, results and user's words, in order."""

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Json: ...


def is_models(entry: Json) -> bool:
    kind = entry.get("type") or ""
    return entry.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def is_signed(entry: Json) -> bool:
    """Whether it has thinking, which holds only for as long as all before it stays the same."""
    is_sealed = entry.get("encrypted_content") or entry.get("reasoning_details")
    return bool(is_sealed) or any(
        part.get("type") in ("thinking", "redacted_thinking") for part in _parts(entry)
    )


def gist(entries: list[Json], tool: str) -> tuple[str, list[str]]:
    """What any client keeps of a turn: its words, and the ids of its calls to the client's tools."""
    words, ids = list[str](), list[str]()
    for entry in filter(is_models, entries):
        content = entry.get("content")
        words += (
            [content]
            if isinstance(content, str)
            else [
                part.get("text") or ""
                for part in _parts(entry)
                if part.get("type") in ("text", "output_text")
            ]
        )
        calls = [
            part for part in (entry, *_parts(entry)) if part.get("type") == "tool_use" or "call_id" in part
        ]
        for call in (*calls, *(entry.get("tool_calls") or ())):
            if (call.get("function") or call).get("name") != tool:
                ids.append(call.get("call_id") or call.get("id", ""))
    return "".join("".join(words).split()), ids


def _parts(entry: Json) -> list[Json]:
    return content if isinstance(content := entry.get("content"), list) else []


def is_for_code(call: Json) -> bool:
    return bool((call.get("caller") or {}).get("type", "direct") != "direct")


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


def joined(earlier: Any, later: Any, name: str = "") -> Any:
    """Two rounds' usage. Clients take the input for the size of the context, so it is the last round's."""
    if isinstance(earlier, dict) and isinstance(later, dict) and not _is_input(name):
        both = {key: joined(earlier.get(key), later.get(key), key) for key in earlier | later}
        if "total_tokens" in later:
            written = "output_tokens" if "output_tokens" in later else "completion_tokens"
            both["total_tokens"] = later["total_tokens"] + (earlier.get(written) or 0)
        return both
    if _is_input(name):
        return later
    if any(all(type(value) in kinds for value in (earlier, later)) for kinds in ((int, float), (list,))):
        return earlier + later
    return earlier if later is None else later


def _is_input(name: str) -> bool:
    return any(word in name for word in ("input", "prompt", "cache"))
