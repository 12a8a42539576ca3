"""Your own stage: a package registers a `Stage` under the entry point group `flowstone.stages`."""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

import msgspec

from flowstone.events.errors import InputError

GROUP = "flowstone.stages"
TOPICS = ("pages", "assets", "records", "structured", "digests", "chunks")


@dataclass(frozen=True, kw_only=True)
class Stage:
    """`handle(event, capture)` gets each event of `topics`, and gives any number of `output` objects.

    `capture` has the `body` and the parsed `document` that the event came from. The function may run more
    than once for an event, and must then give the same.
    """

    topics: tuple[str, ...]
    output: type[msgspec.Struct]
    handle: Callable[[Any, Any], Iterable[msgspec.Struct]]

    def __post_init__(self) -> None:
        if unknown := [topic for topic in self.topics if topic not in TOPICS]:
            raise InputError(f"A stage cannot read {unknown[0]!r}. Its topics are among {', '.join(TOPICS)}.")
        if not (isinstance(self.output, type) and issubclass(self.output, msgspec.Struct)):
            raise InputError("A stage's output is a msgspec.Struct class.")


@functools.cache
def installed() -> dict[str, Stage]:
    """By the entry point's name. Raises InputError for one that cannot be loaded."""
    stages = {}
    for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
        try:
            stages[point.name] = point.load()
        except Exception as error:
            raise InputError(f"The stage {point.name} ({point.value}) cannot be loaded: {error}") from error
        if not (isinstance(stages[point.name], Stage) and re.fullmatch(r"[a-z][a-z0-9_]*", point.name)):
            raise InputError(
                f"The entry point {point.name} must have a name like word_count, and give a Stage."
            )
    return stages
