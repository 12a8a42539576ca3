"""What a rule reads: one page or one JSON response. Nothing in this package changes its tree."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from turbohtml import Document

from flowstone.content.encoding import decode
from flowstone.content.parse import parse_page
from flowstone.extract.data.reading import read_json, values_in

MAX_JSON = 32 << 20

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\)\]\}',?\s*|(?:/\*\*/ ?)?[\w$.]{1,100}\(\s*)?[{[]")


@dataclass(frozen=True)
class Source:
    url: str
    captured_at: datetime
    document: Document | None = None
    json: Any = None

    @property
    def root(self) -> Any:
        return self.json if self.document is None else self.document

    @property
    def is_saved(self) -> bool:
        """Whether it is a file with no address of its own."""
        return self.url.startswith("file:")

    @cached_property
    def language(self) -> str:
        root = self.document.select_one("html") if self.document is not None else None
        return (root.attr("lang") or root.attr("xml:lang") or "").strip() if root is not None else ""

    @cached_property
    def base_url(self) -> str:
        return self.url if self.document is None else self.document.base_url(self.url)


def source_of(
    body: bytes, url: str, media_type: str, charset: str | None, captured_at: datetime | float
) -> Source:
    """JSON that cannot be read gives a source with nothing in it, which the report shows as no rows."""
    if not isinstance(captured_at, datetime):
        captured_at = datetime.fromtimestamp(captured_at, UTC)
    found = json_source(body, url, media_type, charset, captured_at.timestamp())
    return found or Source(url, captured_at, parse_page(body, charset, media_type))


def json_source(body: bytes, url: str, media_type: str, charset: str | None, at: float) -> Source | None:
    data = read_json(decode(body, charset)) if is_json(media_type) else _data_in(body, media_type, charset)
    is_data = data is not None or is_json(media_type)
    return Source(url, datetime.fromtimestamp(at, UTC), json=data) if is_data else None


def is_readable(media_type: str, size: int) -> bool:
    """Whether a file that is no page is worth a look for JSON."""
    is_vague = media_type.startswith("text/") or media_type.endswith(("script", "octet-stream"))
    return size <= MAX_JSON and (is_vague or is_json(media_type))


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json", "/x-json"))


def may_be_json(body: bytes) -> bool:
    """Many an API calls its answer HTML or plain text, or wraps it in a call."""
    return _OPENING.match(body) is not None


def _data_in(body: bytes, media_type: str, charset: str | None) -> Any:
    if not may_be_json(body):
        return None
    text = decode(body, charset or "utf-8")
    return read_json(text) if "html" in media_type else next(values_in([text]), None)
