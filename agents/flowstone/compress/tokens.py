"""Counts o200k tokens, offline. The tokenizer is loaded by the first count."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bpe_openai._bindings import PyTokenizer

HTML_BYTES_PER_TOKEN = 3.2


def count(text: str) -> int:
    """A special token's name counts as ordinary text, and a lone surrogate as "?"."""
    return int(_tokenizer().count(text if text.isascii() else text.encode(errors="replace").decode()))


def estimate(body: bytes) -> int:
    """For a page's raw HTML, from its size alone."""
    return round(len(body) / HTML_BYTES_PER_TOKEN)


@cache
def _tokenizer() -> "PyTokenizer":
    # The public wrapper builds a second vocabulary in Python, and refuses long texts.
    from bpe_openai._bindings import tokenizer_for_encoding

    return tokenizer_for_encoding("o200k_base")
