"""The compress step: a page's main content, or a text file compressed, as digest events."""

import bisect
import hashlib
import re

from flowstone.compress import tokens
from flowstone.compress.html.content import content_of
from flowstone.compress.options import Options
from flowstone.compress.router import route
from flowstone.content.capture import ParsedCapture
from flowstone.content.encoding import decode
from flowstone.events.base import Event
from flowstone.events.derived import Digest
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import Asset, Page
from flowstone.urls.identity import split as split_url

MAX_FILE = 16_000_000
MAX_TITLE = 2000

_TEXT_ENDINGS = ("json", "javascript", "typescript", "yaml", "toml", "x-python-code", "x-sh")

# In characters. JSON can take six bytes for one, and an event has 900,000.
MAX_LENGTH = 120_000

_LANDMARK = re.compile(r"^(?:(`{3,}|~{3,})|#{1,6} )", re.MULTILINE)


def digested(parsed: ParsedCapture) -> list[Event]:
    capture = parsed.capture
    if isinstance(capture, Page):
        kind, title = "html", capture.title[:MAX_TITLE]
        markdown = content_of(parsed.document, capture.url).markdown
        before = tokens.estimate(parsed.body)
    elif _is_text(capture):
        if capture.bytes > MAX_FILE:
            raise FlowstoneError(f"it has no digest, being over {MAX_FILE:,} bytes")
        text, title = decode(parsed.body, capture.charset, capture.media_type), ""
        markdown, kind = route(text, Options(name=split_url(capture.url).path), parsed.sha256)
        before = tokens.count(text)
    else:
        return []
    parts = split(markdown)
    content_sha256 = hashlib.sha256(markdown.encode()).hexdigest()
    return [
        Digest(
            **parsed.envelope("digest", number),
            url=capture.url,
            kind=kind,
            title=title,
            sha256=parsed.sha256,
            content_sha256=content_sha256,
            markdown=part,
            part=number,
            parts=len(parts),
            tokens_before=0 if number else before,
            tokens_after=tokens.count(part),
        )
        for number, part in enumerate(parts)
    ]


def _is_text(asset: Asset) -> bool:
    media_type = asset.media_type
    return media_type != "text/css" and (media_type.startswith("text/") or media_type.endswith(_TEXT_ENDINGS))


def split(markdown: str, longest: int = MAX_LENGTH) -> list[str]:
    """Into parts that each fit in an event: at the last heading that fits, else a paragraph, line or word."""
    headings = _headings(markdown) if len(markdown) > longest else []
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


def _headings(markdown: str) -> list[int]:
    """Their offsets, after a 0. A comment in a code block looks like one."""
    found, fence = [0], ""
    for match in _LANDMARK.finditer(markdown):
        if not fence and not match[1]:
            found.append(match.start())
        elif not fence:
            fence = match[1]
        elif match[1] and match[1].startswith(fence):
            fence = ""
    return found
