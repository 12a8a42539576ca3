"""What is published in place of a public event that is too large for Kafka.

Consumers need only Kafka, so it cannot travel by reference. Nor can it simply fail: a crawl ends only when
every fact that it counted, and each capture's document, has arrived.
"""

import itertools
from typing import Any

import msgspec

from flowstone.events import codec
from flowstone.events.base import Event, event_id
from flowstone.events.derived import Chunk, Digest, Links, Output, Record, RuleUsed, Structured
from flowstone.events.facts import Failure
from flowstone.events.memory import Lesson, Observation
from flowstone.streams.topics import MAX_MESSAGE_BYTES, route

# A part of one of these would pass for the whole, and be wrong.
WHOLE_OR_ABSENT = (Record, Structured, Digest, Chunk, Output, Links, RuleUsed, Observation, Lesson)
LENGTHS = (16384, 4096, 1024, 256, 64)  # tried in turn; the last still spares every hash, id and field


def fits(event: Event) -> bool:
    return len(codec.encode(event)) + len((route(event)[2] or "").encode()) <= MAX_MESSAGE_BYTES


def complaint(event: Event) -> str:
    return f"its {codec.tag(type(event))} event is over {MAX_MESSAGE_BYTES} bytes"


def substitutes(event: Event) -> list[Event]:
    """A failure that says what was done, and the event cut short if it may be."""
    fields = msgspec.to_builtins(event)
    shorter = (msgspec.convert(_cut(fields, length), type(event)) for length in LENGTHS)
    kept = None if isinstance(event, WHOLE_OR_ABSENT) else next(filter(fits, shorter), None)
    url = getattr(event, "url", None)
    failure = Failure(
        id=event_id(event.id, "oversized"),
        crawl_id=event.crawl_id[:64],
        at=event.at,
        url=url and url[: LENGTHS[0]],
        stage="publish",
        reason=f"{complaint(event)}, so {'its longest fields were cut' if kept else 'it was left out'}",
    )
    return [failure, kept] if kept else [failure]


def _cut(value: Any, length: int) -> Any:
    if isinstance(value, str):
        return value[:length]
    if isinstance(value, list | tuple):
        return [_cut(each, length) for each in value[:length]]
    if isinstance(value, dict):
        return {key[:length]: _cut(each, length) for key, each in itertools.islice(value.items(), length)}
    return value
