"""The compress step: a page's main content, or a file's text, as digest and chunk events."""

import bisect
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from flowstone.compress import chunks, tokens
from flowstone.compress.html.byline import Byline, author_of, byline_of, date_of, language_of
from flowstone.compress.html.content import content_of, office_content
from flowstone.compress.options import Options
from flowstone.compress.router import route
from flowstone.content import office
from flowstone.content.capture import ParsedCapture
from flowstone.content.encoding import decode
from flowstone.events.base import Event, event_id
from flowstone.events.derived import Chunk, Digest
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import Asset, Page
from flowstone.urls.identity import split as split_url

MAX_FILE = 16_000_000
MAX_TITLE = 2000
MAX_ANCHOR = 500

_TEXT_ENDINGS = ("json", "javascript", "typescript", "yaml", "toml", "x-python-code", "x-sh")

# In characters. JSON can take six bytes for one, and an event has 900,000.
MAX_LENGTH = 120_000


class _Read(NamedTuple):
    kind: str
    title: str
    markdown: str
    tokens_before: int
    byline: Byline
    anchors: Sequence[tuple[str, str | None]] = ()
    scanned: int = 0


def digested(parsed: ParsedCapture) -> list[Event]:
    if (read := _read(parsed)) is None:
        return []
    capture, parts = parsed.capture, split(read.markdown)
    shared = {
        "url": capture.url,
        "title": read.title[:MAX_TITLE],
        "meta": capture.meta,
        **read.byline._asdict(),
    }
    events: list[Event] = [
        Digest(
            **parsed.envelope("digest", number) | shared,
            kind=read.kind,
            sha256=parsed.sha256,
            content_sha256=_hash(read.markdown),
            markdown=part,
            part=number,
            parts=len(parts),
            tokens_before=0 if number else read.tokens_before,
            tokens_after=tokens.count_paragraphs(part),
        )
        for number, part in enumerate(parts)
    ]
    if read.scanned:
        events.append(
            parsed.failure("compress", f"its digest lacks {read.scanned:,} scanned pages, which have no text")
        )
    is_embedded = isinstance(capture, Asset) and capture.use != "page" and read.kind not in ("pdf", "docx")
    pieces = [] if is_embedded else list(chunks.pieces(read.markdown, read.anchors, capture.chunk_tokens))
    return events + [
        Chunk(
            **parsed.envelope("chunk", number) | shared,
            chunk_id=event_id(capture.url, piece.name),
            position=number,
            chunks=len(pieces),
            headings=piece.headings,
            anchor=piece.anchor and piece.anchor[:MAX_ANCHOR],
            markdown=piece.markdown,
            tokens=piece.tokens,
            content_sha256=_hash(piece.markdown),
        )
        for number, piece in enumerate(pieces)
    ]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _read(parsed: ParsedCapture) -> _Read | None:
    capture = parsed.capture
    header = dict(capture.headers).get("content-language", "")
    if isinstance(capture, Page):
        content, byline = content_of(parsed.document, capture.url), byline_of(parsed.document, header)
        return _Read(
            "html", capture.title, content.markdown, tokens.estimate(parsed.body), byline, content.anchors
        )
    if kind := office.kind_of(capture.media_type, capture.url):
        if capture.bytes > office.MAX_FILE:
            raise FlowstoneError(f"it has no digest, being over {office.MAX_FILE >> 20} MiB")
        body = parsed.body
        try:
            found = office.read(body, kind)
        except FlowstoneError as error:
            raise FlowstoneError(f"it has no digest: {error}") from None
        content = office_content(found)
        byline = Byline(author_of(found.author), date_of(found.date), language_of(found.language or header))
        return _Read(
            kind,
            content.title,
            content.markdown,
            tokens.count(content.markdown),
            byline,
            content.anchors,
            found.scanned,
        )
    if not _is_text(capture):
        return None
    if capture.bytes > MAX_FILE:
        raise FlowstoneError(f"it has no digest, being over {MAX_FILE:,} bytes")
    text = decode(parsed.body, capture.charset, capture.media_type)
    markdown, kind = route(text, Options(name=split_url(capture.url).path, lossless=True), parsed.sha256)
    return _Read(kind, "", markdown, tokens.count(text), Byline(language=language_of(header)))


def _is_text(asset: Asset) -> bool:
    media_type = asset.media_type
    return media_type != "text/css" and (media_type.startswith("text/") or media_type.endswith(_TEXT_ENDINGS))


def split(markdown: str, longest: int = MAX_LENGTH) -> list[str]:
    """Into parts that each fit in an event: at the last heading that fits, else a paragraph, line or word."""
    headings = chunks.headings_in(markdown) if len(markdown) > longest else []
    parts, start = [], 0
    while len(markdown) - start > longest:
        limit = start + longest
        end = headings[bisect.bisect_right(headings, limit) - 1]
        if end <= start:
            gaps = ((markdown.rfind(gap, start + longest // 2, limit), gap) for gap in ("\n\n", "\n", " "))
            end = next((at + len(gap) for at, gap in gaps if at >= 0), limit)
        parts.append(markdown[start:end])
        start = end
    return [*parts, markdown[start:]]
