"""What a rule reads: one page or one JSON response. Nothing in this package changes its tree."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from turbohtml import Document

from flowstone.content.encoding import decode
from flowstone.content.parse import parse_page

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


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
    if is_json(media_type):
        return Source(url, captured_at, json=read_json(decode(body, charset)))
    return Source(url, captured_at, parse_page(body, charset, media_type))


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))


def read_json(text: str) -> Any:
    try:
        # Sites leave raw line breaks inside the strings of their JSON-LD.
        value = json.loads(text, strict=False, parse_constant=lambda _: None)
        if _SURROGATE.search(text):
            # A text cut in the middle of an emoji escapes half a pair, which no output could encode.
            return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        return value
    except (ValueError, RecursionError):
        return None
