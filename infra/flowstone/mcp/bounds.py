"""Keeps a tool's answer short enough for a model's context. What is cut stays retrievable."""

from collections.abc import Iterable

import msgspec

from flowstone.compress.originals import Originals

MAX_ANSWER = 24_000  # characters


def fit(text: str, originals: Originals, limit: int = MAX_ANSWER) -> str:
    if len(text) <= limit:
        return text
    return window(text, originals.put(text.encode(errors="surrogatepass")), limit)


def window(text: str, ref: str, limit: int = MAX_ANSWER, start: int = 0) -> str:
    """`text` stands at character `start` of the original. Cuts after a line, where one ends late enough."""
    if len(text) <= limit:
        return text
    end = text.rfind("\n", limit * 3 // 4, limit) + 1 or limit
    rest = f"{start + end + 1}-{start + len(text)}"
    return f'{text[:end]}\n[{len(text) - end:,} more characters: retrieve(ref="{ref}", chars="{rest}")]'


def json_lines(rows: Iterable[object]) -> str:
    return "\n".join(msgspec.json.encode(row).decode() for row in rows)
