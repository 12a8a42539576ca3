"""What crawls and users tell memory. Every lesson is a fold of these."""

from typing import Any, Literal

from flowstone.events.base import Event

Room = Literal["requests", "structures", "exceptions", "relations"]


class Observation(Event, frozen=True, kw_only=True, tag="observation"):
    """`subject` says what about the site it concerns. `lesson` is the one that succeeded or failed."""

    room: Room
    site: str
    subject: str
    outcome: Literal["learned", "success", "failure", "set", "forget"]
    value: dict[str, Any] = {}
    lesson: str | None = None
    count: int = 1
    url: str | None = None  # an example
    tags: tuple[str, ...] = ()
