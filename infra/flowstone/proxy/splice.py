"""Edits JSON text in place: every character outside an edit stays as it was written."""

import json
import re
from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]
Path = tuple[str | int, ...]

_GAP = re.compile(r"[\s,:]*")
_read = json.JSONDecoder().raw_decode


class Several(list[Json]):
    """As an edit, these take the place of one member of an array. None may take that of its first."""


def dumped(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def encoded(text: str) -> bytes:
    """Half a surrogate pair becomes the escape that it came as."""
    return text.encode(errors="backslashreplace")


def spliced(text: str, edits: Mapping[Path, object]) -> str:
    """`text` is a valid object or array. A new key, or an index past the end, is added at the end."""
    pieces, done = [], 0
    cuts: list[tuple[int, int, str]] = []
    _walk(text, _skip(text, 0), edits, cuts)
    for start, end, new in cuts:
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def _walk(text: str, at: int, edits: Mapping[Path, object], cuts: list[tuple[int, int, str]]) -> int:
    """Adds the cuts within the container that opens at `at`, and gives its end."""
    below: dict[str | int, dict[Path, object]] = {}
    for path, value in edits.items():
        below.setdefault(path[0], {})[path[1:]] = value
    is_object = text[at] == "{"
    seen: set[str | int] = set()
    end = at + 1
    while text[at := _skip(text, end)] not in "]}":
        step: str | int = len(seen)
        if is_object:
            step, at = _read(text, at)
            at = _skip(text, at)
        seen.add(step)
        inner, last = below.get(step, {}), end
        end = _walk(text, at, inner, cuts) if inner and () not in inner else _read(text, at)[1]
        if isinstance(new := inner.get(()), Several):
            cuts.append((at if new else last, end, ",".join(map(dumped, new))))
        elif () in inner:
            cuts.append((at, end, dumped(inner[()])))
    added = [(f"{dumped(s)}:" if is_object else "") + dumped(below[s][()]) for s in below if s not in seen]
    if added:
        cuts.append((end, end, ("," if seen else "") + ",".join(added)))
    return at + 1


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at
