"""Answers a capture with exactly one document, which counts the other events that were derived from it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from flowstone.content.capture import ParsedCapture
from flowstone.derive import stages
from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.derived import Document
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Asset, Page
from flowstone.events.work import Derive
from flowstone.extract.data.handler import described
from flowstone.sanitize import handler as sanitize
from flowstone.storage.bodies import BodyError, BodyStore
from flowstone.streams import oversized

log = logging.getLogger(__name__)


def answers(events: Iterable[Event], bodies: BodyStore) -> list[Event]:
    """For captures, and for a replay's work. Any other event has none."""
    return [each for event in events if (job := job_of(event)) for each in answer(*job, bodies)]


def job_of(event: Event) -> tuple[Page | Asset, str] | None:
    """The capture that an event wants derived, and the derivation's id."""
    if isinstance(event, Derive):
        return event.capture, event.derivation
    return (event, event.crawl_id) if isinstance(event, Page | Asset) else None


def given_up(event: Event, bodies: BodyStore, reason: str) -> list[Event]:
    """The answer to a capture that cannot be derived at all."""
    if not (job := job_of(event)):
        return []
    parsed = ParsedCapture(*job, bodies)
    return _with_document(parsed, [parsed.failure("derive", reason)])


def answer(capture: Page | Asset, derivation: str, bodies: BodyStore) -> list[Event]:
    parsed = ParsedCapture(capture, derivation, bodies)
    events: list[Event] = []
    if capture.rulebook:
        from flowstone.extract.handler import extracted

        events += _attempt("extract", extracted, parsed)
    events += _attempt("structured", described, parsed)
    if not capture.no_digests:
        from flowstone.compress.handler import digested

        events += _attempt("compress", digested, parsed)
    events += stages.outputs(parsed, events)
    # Last, because it uses the tree up.
    events += _attempt("sanitize", sanitize.cleaned, parsed)
    return _with_document(parsed, events)


def _with_document(parsed: ParsedCapture, events: list[Event]) -> list[Event]:
    # What the bus would leave out is replaced here, before the document promises it to the sink.
    siblings = [
        parsed.failure("derive", f"{oversized.complaint(event)}, so it was left out", event.id)
        if isinstance(event, oversized.WHOLE_OR_ABSENT) and not oversized.fits(event)
        else event
        for event in events
        if not isinstance(event, Document)
    ]
    unclean = replace(sanitize.as_captured(parsed), sha256=None, bytes=0)
    document = next((event for event in events if isinstance(event, Document)), unclean)
    return [*siblings, replace(document, siblings=dict(Counter(codec.tag(type(each)) for each in siblings)))]


def _attempt(
    stage: str, step: Callable[[ParsedCapture], Iterable[Event]], parsed: ParsedCapture
) -> list[Event]:
    try:
        return list(step(parsed))
    except OutageError:
        raise
    except Exception as error:
        expected = isinstance(error, FlowstoneError)
        if not expected:
            log.exception("Failed on %r.", parsed.capture.url)
        return [
            parsed.failure(
                stage, f"{error if expected else repr(error)}", curable=isinstance(error, BodyError)
            )
        ]
