"""Answers a capture with exactly one document, which counts the other events that were derived from it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from flowstone.derive.material import Material
from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.derived import Document
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Asset, Page
from flowstone.events.work import Derive
from flowstone.sanitize import answer as sanitize
from flowstone.storage.bodies import BodyError, BodyStore

log = logging.getLogger(__name__)


def answers(events: Iterable[Event], bodies: BodyStore) -> list[Event]:
    """For captures, and for a replay's work. Any other event has none."""
    answered: list[Event] = []
    for event in events:
        if isinstance(event, Derive):
            answered += answer(event.capture, event.derivation, bodies)
        elif isinstance(event, Page | Asset):
            answered += answer(event, event.crawl_id, bodies)
    return answered


def answer(capture: Page | Asset, derivation: str, bodies: BodyStore) -> list[Event]:
    material = Material(capture, derivation, bodies)
    events: list[Event] = []
    if capture.rulebook:
        from flowstone.extract.answer import extracted

        events += _attempt("extract", extracted, material)
    if not capture.no_digests:
        from flowstone.compress.answer import digested

        events += _attempt("compress", digested, material)
    # Last, because it uses the tree up.
    events += _attempt("sanitize", sanitize.cleaned, material)
    siblings = [event for event in events if not isinstance(event, Document)]
    unclean = replace(sanitize.as_captured(material), sha256=None, bytes=0)
    document = next((event for event in events if isinstance(event, Document)), unclean)
    return [*siblings, replace(document, siblings=dict(Counter(codec.tag(type(each)) for each in siblings)))]


def _attempt(stage: str, step: Callable[[Material], Iterable[Event]], material: Material) -> list[Event]:
    try:
        return list(step(material))
    except OutageError:
        raise
    except Exception as error:
        expected = isinstance(error, FlowstoneError)
        if not expected:
            log.exception("Failed on %r.", material.capture.url)
        return [
            material.failure(
                stage, f"{error if expected else repr(error)}", curable=isinstance(error, BodyError)
            )
        ]
