"""Counts o200k tokens, offline. The tokenizer is loaded by the first count.

A special token's name counts as ordinary text, and a lone surrogate as "?".
"""

import re
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, cast

from flowstone.events.errors import FlowstoneError

if TYPE_CHECKING:
    from bpe_openai._bindings import PyTokenizer  # type: ignore[import-untyped]

HTML_BYTES_PER_TOKEN = 3.5

# No token crosses this. One that ends a line may take in further spaces, or a slash.
_SEAM = re.compile(r"\n\n(?=[^\s/])")
_MAX_REMEMBERED = 8000


def count(text: str) -> int:
    return int(_tokenizer().count(_encodable(text)))


def exceeds(text: str, limit: int) -> bool:
    """Reads no further than the limit."""
    return limit < 0 or _tokenizer().count_till_limit(_encodable(text), limit) is None


def count_paragraphs(text: str) -> int:
    """As `count`, for a text whose paragraphs will be counted again in other company."""
    *whole, last = _SEAM.split(text)
    parts = [*(f"{each}\n\n" for each in whole), last]
    return sum(_remembered(each) if len(each) < _MAX_REMEMBERED else count(each) for each in parts)


_remembered = lru_cache(maxsize=4096)(count)


def estimate(body: bytes) -> int:
    """For a page's raw HTML, from its size alone."""
    return round(len(body) / HTML_BYTES_PER_TOKEN)


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


@cache
def _tokenizer() -> "PyTokenizer":
    # Only the extension is loaded. Importing its package takes ten times as long, to parse
    # vocabularies that counting never reads, and its wrapper refuses long texts.
    package = find_spec("bpe_openai")
    spec = package and PathFinder.find_spec("bpe_openai._bindings", package.submodule_search_locations)
    if not spec or not spec.loader:
        raise FlowstoneError("The tokenizer is missing. Run `pip install bpe-openai`.")
    bindings = module_from_spec(spec)
    spec.loader.exec_module(bindings)
    return cast("PyTokenizer", bindings.tokenizer_for_encoding("o200k_base"))
