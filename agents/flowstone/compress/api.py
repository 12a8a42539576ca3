"""`compress` and `retrieve`: the router, with the originals stored."""

from dataclasses import dataclass, field
from functools import cached_property

from flowstone.compress import excerpts, tokens
from flowstone.compress.options import Options
from flowstone.compress.originals import Originals
from flowstone.compress.router import KINDS, route
from flowstone.content.encoding import decode
from flowstone.events.errors import InputError

Range = tuple[int, int | None]


@dataclass
class Compressed:
    """Tokens are counted when first asked for, since that can take as long as compressing did."""

    text: str
    ref: str
    kind: str
    _source: str = field(repr=False, compare=False)

    @cached_property
    def tokens_before(self) -> int:
        return tokens.count(self._source)

    @cached_property
    def tokens_after(self) -> int:
        return self.tokens_before if self.text == self._source else tokens.count(self.text)

    @property
    def size(self) -> int:
        """The characters that it holds in memory."""
        return len(self.text) + len(self._source)


def compress(
    text: str | bytes,
    query: str | None = None,
    *,
    budget: int | None = None,
    lossless: bool = False,
    kind: str | None = None,
    name: str = "",
    url: str | None = None,
    originals: Originals | None = None,
) -> Compressed:
    """Never longer than `text`, which is stored even if it comes back unchanged.

    Bytes are stored as they are, and read in the encoding that they declare or seem to have.
    """
    if not isinstance(text, str | bytes):
        raise InputError(f"Cannot compress a {type(text).__name__}. Give text, such as from json.dumps().")
    if budget is not None and budget < 1:
        raise InputError(f"A budget of {budget} tokens is too small. Give 1 or more.")
    if kind is not None and kind not in KINDS:
        raise InputError(f"{kind!r} is not a kind of content. Choose from {', '.join(KINDS)}.")
    original = text if isinstance(text, bytes) else text.encode(errors="surrogatepass")
    source = text if isinstance(text, str) else decode(text)
    ref = (originals or Originals.default()).put(original)
    options = Options(
        query=(query or "").strip() or None, budget=budget, lossless=lossless, name=name, url=url
    )
    output, kind = route(source, options, ref, kind)
    return Compressed(output, ref, kind, source)


def retrieve(
    ref: str,
    *,
    lines: Range | None = None,
    chars: Range | None = None,
    search: str | None = None,
    originals: Originals | None = None,
) -> str:
    """The original, a range of it (from 1, with the end), or the numbered lines that have the search."""
    if sum(part is not None for part in (lines, chars, search)) > 1:
        raise InputError("Give only one of lines, chars and search.")
    original = (originals or Originals.default()).get(ref)
    try:
        text = original.decode(errors="surrogatepass")
    except UnicodeDecodeError:  # It was given as bytes, or crawled.
        text = decode(original)
    if lines is not None:
        return excerpts.line_range(text, *lines)
    if chars is not None:
        return excerpts.character_range(text, *chars)
    return text if search is None else excerpts.matches(text, search)
