"""Runs the user's own stages on a capture, and on what was derived from it."""

from collections.abc import Sequence
from typing import Any

import msgspec

from flowstone.content.capture import ParsedCapture
from flowstone.events.base import Event
from flowstone.events.derived import Chunk, Digest, Output, Record, Structured
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Asset, Page
from flowstone.stages import installed

_TOPICS = {
    Page: "pages",
    Asset: "assets",
    Record: "records",
    Structured: "structured",
    Digest: "digests",
    Chunk: "chunks",
}


def outputs(parsed: ParsedCapture, events: Sequence[Event], *late: str) -> list[Event]:
    """A stage that raises gives a failure for this capture, and none of its outputs.

    `late` names a rule whose rows waited for the crawl's end.
    """
    found: list[Event] = []
    for name, stage in installed().items():
        own = ParsedCapture(parsed.capture, parsed.derivation, parsed.bodies)  # It may change the tree.
        inputs = (
            event
            for event in (events if late else (parsed.capture, *events))
            if _TOPICS.get(type(event)) in stage.topics
        )
        try:
            made = [_checked(each, stage.output) for event in inputs for each in stage.handle(event, own)]
        except OutageError:
            raise
        except Exception as error:
            found.append(parsed.failure("derive", f"the stage {name} raised {error!r}", name, *late))
            continue
        shared: dict[str, Any] = {"url": parsed.capture.url, "stage": name, "meta": parsed.capture.meta}
        found += (
            Output(**parsed.envelope("output", name, position, *late) | shared, position=position, data=data)
            for position, data in enumerate(made)
        )
    return found


def _checked(made: object, kind: type[msgspec.Struct]) -> dict[str, object]:
    if not isinstance(made, kind):
        raise FlowstoneError(f"it gave a {type(made).__name__}, and its output is {kind.__name__}")
    return msgspec.json.decode(msgspec.json.encode(msgspec.structs.asdict(made)), type=dict[str, object])
