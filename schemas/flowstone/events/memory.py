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


class Lesson(Event, frozen=True, kw_only=True, tag="lesson"):
    """A lesson as it stands after the observation `cause`, whose crawl and time this event has."""

    lesson_id: str
    room: Room
    site: str
    subject: str
    cause: str
    value: dict[str, Any] = {}
    origin: Literal["learned", "set"] = "learned"
    state: Literal["active", "off", "replaced", "forgotten"] = "active"
    score: float = 0.0
    uses: int = 0
    failures: int = 0  # in a row
    count: int = 0  # how often it was observed
    replaces: str | None = None
    tags: tuple[str, ...] = ()
    url: str | None = None
    created: float = 0.0
    updated: float = 0.0
    retry: float | None = None  # when one that is off is tried again
    expires: float | None = None  # unless it is observed before then
    revision: int = 0  # the offset of `cause`, which orders the events of one site


class Alert(Event, frozen=True, kw_only=True, tag="alert"):
    """A lesson failed too often in a row, and is off until `retry`."""

    lesson_id: str
    room: Room
    site: str
    subject: str
    cause: str
    failures: int
    retry: float
    url: str | None = None
