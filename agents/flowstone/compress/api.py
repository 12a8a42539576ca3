"""`compress` and `retrieve`: the router, with the originals stored.

Both count from 1 and include the end. Only a line feed ends a line, as for grep and sed.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from flowstone.compress import layout, tokens
from flowstone.compress.options import Options
from flowstone.compress.originals import Originals
from flowstone.compress.router import KINDS, route
from flowstone.content.encoding import decode
from flowstone.events.errors import InputError

CONTEXT_LINES = 2
MAX_MATCHES = 50
MAX_LINE = 400

Range = tuple[int, int | None]


def line_range(text: str, first: int, last: int | None) -> str:
    """Where the text numbers its own lines, as a file read from an offset does, those numbers count."""
    lines = split_lines(text)
    if (
        (numbered := layout.unnumbered(text))
        and first >= numbered[1] > 1
        and first < numbered[1] + len(lines)
    ):
        first, last = first - numbered[1] + 1, last and last - numbered[1] + 1
    return "".join(lines[_span("line", first, last, len(lines))])


def character_range(text: str, first: int, last: int | None) -> str:
    return text[_span("character", first, last, len(text))]


def split_lines(text: str) -> list[str]:
    """With their ends."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def matches(text: str, search: str) -> str:
    """As `grep -inF -C2` prints them. A long line gives a snippet for each match, with its characters."""
    if not search.strip():
        raise InputError("The search is empty. Give a word or a phrase.")
    lines = split_lines(text)
    starts = [0, *accumulate(map(len, lines))]
    found = _find(lines, [search]) or _find(lines, search.split())
    if not found:
        return f"[no match for {search[:80]!r} in {len(lines):,} lines]\n"
    shown: dict[int, list[str]] = {}
    for index, column in found[:MAX_MATCHES]:
        line, start = lines[index].rstrip("\r\n"), starts[index]
        if len(line) > MAX_LINE:
            left = max(column - MAX_LINE // 2, 0)
            line = line[left : left + MAX_LINE]
            line = f"[chars {start + left + 1}-{start + left + len(line)}] {line}"
        shown.setdefault(index, []).append(f"{index + 1}:{line}")
    for index in list(shown):
        for near in range(max(index - CONTEXT_LINES, 0), min(index + CONTEXT_LINES + 1, len(lines))):
            line = lines[near].rstrip("\r\n")
            shown.setdefault(near, [f"{near + 1}-{line[:MAX_LINE]}{'…' * (len(line) > MAX_LINE)}"])
    out: list[str] = []
    for index in sorted(shown):
        out += ["--"] * bool(out and index - 1 not in shown) + shown[index]
    if more := found[MAX_MATCHES:]:
        index, column = more[0]
        out.append(f"[{len(more):,} more matches, from line {index + 1}, char {starts[index] + column + 1}]")
    return "\n".join(out) + "\n"


def _find(lines: list[str], words: list[str]) -> list[tuple[int, int]]:
    """The lines that have all the words, and where the first word is: once for each snippet's width."""
    first, *others = (re.compile(re.escape(word), re.IGNORECASE) for word in words)
    found = []
    for index, line in enumerate(lines):
        match = first.search(line)
        if match and all(other.search(line) for other in others):
            is_long = len(line.rstrip("\r\n")) > MAX_LINE
            while match:
                found.append((index, match.start()))
                match = first.search(line, match.start() + MAX_LINE // 4) if is_long else None
    return found


def _span(unit: str, first: int, last: int | None, size: int) -> slice:
    if first < 1 or (last is not None and last < first):
        raise InputError(f"{first}-{last or ''} is not a range of {unit}s. Count from 1, as in 10-40.")
    if first > max(size, 1):
        raise InputError(f"The original ends at {unit} {size:,}, before {unit} {first:,}.")
    return slice(first - 1, last)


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
    options = Options(
        query=(query or "").strip() or None, budget=budget, lossless=lossless, name=name, url=url
    )
    return compressed(text, options, originals or Originals.default(), kind)


def compressed(
    text: str | bytes, options: Options, originals: Originals, kind: str | None = None
) -> Compressed:
    original = text if isinstance(text, bytes) else text.encode(errors="surrogatepass")
    source = text if isinstance(text, str) else decode(text)
    ref = originals.put(original)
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
        return line_range(text, *lines)
    if chars is not None:
        return character_range(text, *chars)
    return text if search is None else matches(text, search)
