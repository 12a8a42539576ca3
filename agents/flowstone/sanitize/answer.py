"""Answers a capture with exactly one document, if only to say that it could not be cleaned."""

import logging
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from flowstone.events.base import Event, event_id
from flowstone.events.derived import Document, Links
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Asset, Failure, Page
from flowstone.sanitize.clean import clean, needs_cleaning
from flowstone.storage.bodies import BodyStore

LINK_BYTES = 400_000  # in one event
LONGEST_TEXT = 2000

log = logging.getLogger(__name__)


def answer(capture: Page | Asset, derivation: str, bodies: BodyStore) -> list[Event]:
    document = Document(
        id=event_id(derivation, "document", capture.id),
        crawl_id=capture.crawl_id,
        at=capture.at,
        derivation=derivation,
        capture_id=capture.id,
        url=capture.url,
        kind="page" if isinstance(capture, Page) else "asset",
        media_type=capture.media_type,
        sha256=capture.sha256,
        bytes=capture.bytes,
    )
    if not needs_cleaning(capture.media_type):
        if capture.charset and capture.media_type.startswith("text/"):
            # Packed as it came, so only its type can tell a reader its encoding.
            return [replace(document, media_type=f"{capture.media_type}; charset={capture.charset}")]
        return [document]
    try:
        return _cleaned(capture, document, bodies)
    except OutageError:
        raise
    except Exception as error:
        expected = isinstance(error, FlowstoneError)
        if not expected:
            log.exception("Failed on %r.", capture.url)
        failure = Failure(
            id=event_id(document.id, "failure"),
            crawl_id=capture.crawl_id,
            at=capture.at,
            url=capture.url,
            stage="sanitize",
            reason=f"{error if expected else repr(error)}"[:LONGEST_TEXT],
            referrer=capture.referrer,
        )
        return [failure, replace(document, sha256=None, bytes=0)]


def _cleaned(capture: Page | Asset, document: Document, bodies: BodyStore) -> list[Event]:
    rendered = capture.rendered_sha256 if isinstance(capture, Page) and capture.is_drawn else None
    body = bodies.get(rendered or capture.sha256)
    charset = "utf-8" if rendered else capture.charset
    result = clean(body, capture.url, capture.media_type, charset, rendered=bool(rendered))
    if result is None:
        return [document]
    links = [
        Links(
            id=event_id(document.id, "links", number),
            crawl_id=capture.crawl_id,
            at=capture.at,
            derivation=document.derivation,
            source=capture.url,
            targets=targets,
        )
        for number, targets in enumerate(_portions(result.links))
    ]
    cleaned = replace(
        document,
        media_type=result.media_type,
        sha256=bodies.put(result.body),
        slots_sha256=bodies.put(result.slots) if result.slots else None,
        bytes=len(result.body),
        title=result.title[:LONGEST_TEXT],
        language=result.language[:100],
        description=result.description[:LONGEST_TEXT],
        icons=tuple(icon for icon in result.icons[:10] if len(icon) < LONGEST_TEXT),
        removed=result.removed,
        siblings={"links": len(links)} if links else {},
    )
    return [*links, cleaned]


def _portions(urls: Sequence[str]) -> Iterator[tuple[str, ...]]:
    portion: list[str] = []
    size = 0
    for url in urls:
        if size + len(url) > LINK_BYTES and portion:
            yield tuple(portion)
            portion, size = [], 0
        if len(url) <= LINK_BYTES:
            portion.append(url)
            size += len(url) + 3
    if portion:
        yield tuple(portion)
