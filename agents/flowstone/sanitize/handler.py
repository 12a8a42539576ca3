"""A capture's script-free form, and its links, as events."""

import re
from collections.abc import Iterator, Sequence
from email.message import Message
from email.utils import collapse_rfc2231_value

from msgspec.structs import replace

from flowstone.content.capture import ParsedCapture
from flowstone.events.base import Event
from flowstone.events.derived import Document, Links
from flowstone.events.facts import Headers, Page
from flowstone.sanitize import patch
from flowstone.sanitize.clean import clean, clean_page, needs_cleaning
from flowstone.sanitize.links import directives_of

LINK_BYTES = 400_000  # in one event
MAX_TEXT = 2000


def as_captured(parsed: ParsedCapture) -> Document:
    capture = parsed.capture
    return Document(
        **parsed.envelope("document"),
        capture_id=capture.id,
        url=capture.url,
        kind="page" if isinstance(capture, Page) else "asset",
        media_type=capture.media_type,
        sha256=capture.sha256,
        bytes=capture.bytes,
        unrendered=capture.unrendered if isinstance(capture, Page) else None,
        damage=capture.damage if isinstance(capture, Page) else None,
        download_name=None if isinstance(capture, Page) else _filename(capture.headers),
        noindex=directives_of(capture.headers, None).noindex,
    )


def cleaned(parsed: ParsedCapture) -> list[Event]:
    """Uses the parsed's tree up."""
    capture, bodies, document = parsed.capture, parsed.bodies, as_captured(parsed)
    if not needs_cleaning(capture.media_type):
        if capture.charset and capture.media_type.startswith("text/"):
            # Packed as it came, so only its type can tell a reader its encoding.
            return [replace(document, media_type=f"{capture.media_type}; charset={capture.charset}")]
        return [document]
    if isinstance(capture, Page):
        asked = directives_of(capture.headers, parsed.document)
        document = replace(document, noindex=asked.noindex, nofollow=asked.nofollow)
        if capture.patch_sha256 and not patch.apply(
            parsed.document, patch.decode(bodies.get(capture.patch_sha256))
        ):
            document = replace(document, damage="its controls are not those of its template's other pages")
    result = (
        clean_page(parsed.document, capture.url, rendered=parsed.is_rendered)
        if isinstance(capture, Page)
        else clean(parsed.body, capture.url, capture.media_type, capture.charset)
    )
    if result is None:
        return [document]
    links = [
        Links(**parsed.envelope("links", number), source=capture.url, targets=targets)
        for number, targets in enumerate(_portions(result.links))
    ]
    document = replace(
        document,
        media_type=result.media_type,
        sha256=bodies.put(result.body),
        slots_sha256=bodies.put(result.slots) if result.slots else None,
        bytes=len(result.body),
        title=result.title[:MAX_TEXT],
        language=result.language[:100],
        description=result.description[:MAX_TEXT],
        icons=tuple(icon for icon in result.icons[:10] if len(icon) < MAX_TEXT),
        removed=result.removed,
    )
    return [*links, document]


def _filename(headers: Headers) -> str | None:
    message = Message()
    message["content-disposition"] = dict(headers).get("content-disposition", "")
    # Of a name in UTF-8 and its stand-in in ASCII, the first is wanted.
    names = [value for name, value in message.get_params([], "content-disposition") if name == "filename"]
    name = collapse_rfc2231_value(max(names, key=lambda value: isinstance(value, tuple), default=""))
    return re.split(r"[/\\]", name)[-1].strip()[:MAX_TEXT] or None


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
