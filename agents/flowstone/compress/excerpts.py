"""Parts of an original: a range of lines or characters, or the matches of a search. Pure.

Both count from 1 and include the end. Only a line feed ends a line, as for grep and sed.
"""

import re
from itertools import accumulate

from flowstone.events.errors import InputError

CONTEXT_LINES = 2
MAX_MATCHES = 50
MAX_LINE = 400


def line_range(text: str, first: int, last: int | None) -> str:
    lines = split_lines(text)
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
