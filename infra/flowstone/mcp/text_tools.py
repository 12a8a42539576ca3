"""The tools that shorten text and give it back. Their docstrings are what the model is told."""

import asyncio
import re
from typing import Annotated

from pydantic import Field

from flowstone.compress import api
from flowstone.compress.originals import Originals
from flowstone.events.errors import InputError
from flowstone.mcp.bounds import fit, window

Span = Annotated[str | int | None, Field(description='Such as "10-40" or "10-". From 1, with the end.')]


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
        line_range, char_range = _range(lines), _range(chars)

        def answer() -> str:
            text = api.retrieve(
                ref, lines=line_range, chars=char_range, search=search, originals=self._originals
            )
            if line_range or search is not None:
                return fit(text, self._originals)
            return window(text, ref.strip(), start=char_range[0] - 1 if char_range else 0)

        return await asyncio.to_thread(answer)


def _range(span: str | int | None) -> api.Range | None:
    if span is None:
        return None
    match = re.fullmatch(r"([0-9]{1,15})(?:(-)([0-9]{1,15})?)?", str(span).replace(" ", ""))
    if not match:
        raise InputError(f'{str(span)[:80]!r} is not a range. Give one such as "10-40" or "10-".')
    first, dash, last = match.groups()
    return int(first), int(last) if last else None if dash else int(first)
