"""The compress step: a page's main content, or a text file compressed, as digest events."""

import hashlib

from flowstone.compress import tokens
from flowstone.compress.html.content import content_of
from flowstone.compress.options import Options
from flowstone.compress.parts import split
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
