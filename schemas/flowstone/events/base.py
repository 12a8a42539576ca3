"""What every event has, and how its id is made."""

import hashlib
from typing import Any

import msgspec

VERSION = 1

Meta = dict[str, Any] | None  # a seed's own, which comes back on its results


class Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    """`id` is deterministic, so a reader drops duplicates by it. `at` is Unix time in seconds."""

    id: str
    crawl_id: str
    at: float
    version: int = VERSION


def event_id(*parts: object) -> str:
    text = "\0".join(map(str, parts))
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()
