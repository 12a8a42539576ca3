"""Counts o200k tokens, offline. The tokenizer is loaded by the first count.

A special token's name counts as ordinary text, and a lone surrogate as "?".
"""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, cast

from flowstone.events.errors import FlowstoneError

if TYPE_CHECKING:
    from bpe_openai._bindings import PyTokenizer  # type: ignore[import-untyped]

HTML_BYTES_PER_TOKEN = 3.5


def count(text: str) -> int:
    return int(_tokenizer().count(_encodable(text)))


def exceeds(text: str, limit: int) -> bool:
    """Reads no further than the limit."""
    return within(text, limit) is None


def within(text: str, limit: int) -> int | None:
    """The count, unless it is over the limit."""
    found = None if limit < 0 else _tokenizer().count_till_limit(_encodable(text), limit)
    return None if found is None else int(found)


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
