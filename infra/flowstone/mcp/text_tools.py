"""The tools that shorten text and give it back. Their docstrings are what the model is told."""

import asyncio
from collections.abc import Iterable
from typing import Annotated

import msgspec
from pydantic import Field

from flowstone.compress import api
from flowstone.compress.originals import Originals
from flowstone.settings.quantities import span

MAX_ANSWER = 24_000  # characters

Span = Annotated[str | int | None, Field(description='Such as "10-40" or "10-". From 1, with the end.')]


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


class TextTools:
    def __init__(self, originals: Originals) -> None:
        self._originals = originals

    async def compress(
        self,
        text: str,
        query: Annotated[str | None, Field(description="Keep what bears on this question.")] = None,
        budget: Annotated[int | None, Field(ge=1, description="Tokens to aim for.")] = None,
        lossless: Annotated[bool, Field(description="Keep every value of JSON.")] = False,
    ) -> list[str]:
        """Shorten JSON, logs, source code, grep output, HTML or prose. retrieve gives the original back."""
        result = await asyncio.to_thread(
            api.compress, text, query, budget=budget, lossless=lossless, originals=self._originals
        )
        return [
            await asyncio.to_thread(fit, result.text, self._originals),
            f"[{result.kind}, {result.tokens_before:,} to {result.tokens_after:,} tokens, ref {result.ref}]",
        ]

    async def retrieve(
        self,
        ref: Annotated[str, Field(description="From a marker, or a sha256 from the tables.")],
        lines: Span = None,
        chars: Span = None,
        search: Annotated[str | None, Field(description="Only the lines that have these words.")] = None,
    ) -> str:
        """Get what a marker says was omitted or cut: all of it, a range, or the matches of a search."""
        line_range, char_range = span("lines", lines), span("chars", chars)

        def answer() -> str:
            text = api.retrieve(
                ref, lines=line_range, chars=char_range, search=search, originals=self._originals
            )
            if line_range or search is not None:
                return fit(text, self._originals)
            return window(text, ref.strip(), start=char_range[0] - 1 if char_range else 0)

        return await asyncio.to_thread(answer)
