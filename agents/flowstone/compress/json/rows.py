"""Picks the rows that deserve to be shown whole: matches, errors, ends, extremes and rare values."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from flowstone.compress.json.columns import MAX_NUMERIC_CODES, NAN, RARE, size, tally
from flowstone.compress.json.table import Cells
from flowstone.compress.json.values import Number, Path, Value, compact

_TERM = re.compile(r"\w+(?:[.@-]\w+)*")
_FILLER = re.compile(r"a|an|and|are|by|did|do|does|for|from|has|how|in|is|of|on|or|the|to|was|wh\w{1,3}|with")
_TROUBLE = re.compile(r"error|exception|fail(?:ed|ure)|fatal|critical|panic|timed? ?out|denied|refused|crash")
_TROUBLE_KEY = re.compile(r"(?:^|[._])(?:err|errors?|exception|traceback|failures?)(?:$|[._]|message|code)")
_DIGITS = re.compile(r"\d+")
_NOTHING: tuple[Value, ...] = (None, False, "", [], {}, b"0")

MAX_TERMS = 64
MAX_MESSAGE = 300  # a longer text that mentions an error is more likely to be about one


def terms_of(query: str | None) -> set[str]:
    words = [word for word in _TERM.findall((query or "").lower()) if not _FILLER.fullmatch(word)]
    return set(list(dict.fromkeys(words))[:MAX_TERMS])


def terms_in(value: Value, terms: set[str]) -> set[str]:
    text = _lowered(value)
    present = {term for term in terms if term in text}
    return present and present & {*_TERM.findall(text), *re.findall(r"[^\W\d_]+", text)}


def _lowered(value: Value) -> str:
    return (value if isinstance(value, str) else compact(value)).lower()


def matching_rows(columns: dict[Path, Cells], rows: int, terms: set[str]) -> list[int]:
    """The rows that hold most of the query, best first. A term counts for more the fewer rows have it."""
    holders: defaultdict[str, set[int]] = defaultdict(set)
    for cells in columns.values() if terms else ():
        texts = {row: _lowered(value) for row, value in cells.items()}
        everything = "\n".join(texts.values())
        if present := {term for term in terms if term in everything}:
            found = {text: terms_in(text, present) for text in set(texts.values())}
            for row, text in texts.items():
                for term in found[text]:
                    holders[term].add(row)
    scores: defaultdict[int, float] = defaultdict(float)
    for term in sorted(holders):
        for row in holders[term]:
            scores[row] += math.log(rows / len(holders[term]))
    enough = 0.7 * max(scores.values(), default=0)
    return sorted((row for row in scores if scores[row] > enough), key=lambda row: (-scores[row], row))


def error_rows(columns: dict[Path, Cells]) -> tuple[list[int], list[int]]:
    """The rows that report an error, and those that only mention one. New kinds come before repeats."""
    reports: defaultdict[int, str] = defaultdict(str)
    mentions: defaultdict[int, str] = defaultdict(str)
    for path, cells in columns.items():
        name = ".".join(path).lower()
        if _TROUBLE_KEY.search(name):
            bad = {row: value for row, value in cells.items() if value not in _NOTHING}
        else:
            values = tally(cells)
            signs = {value for value in values if _is_error(name, value)}
            bad = {row: value for row, value in cells.items() if _is_among(value, signs)} if signs else {}
            said = {value for value in values if _mentions_error(value)} - signs
            for row, value in cells.items() if said else ():
                if _is_among(value, said):
                    mentions[row] += _DIGITS.sub("", compact(value))
        for row, value in bad.items():
            is_code = isinstance(value, Number)
            reports[row] += compact(value) if is_code else _DIGITS.sub("", compact(value))
    kinds = {row: kind + mentions.pop(row, "") for row, kind in reports.items()}
    return _varied(kinds), _varied(mentions)


def _is_error(name: str, value: Value) -> bool:
    if isinstance(value, Number):
        return name.endswith(("status", "statuscode", "status_code")) and 400 <= float(value) < 600
    if isinstance(value, str):
        return len(value) < 12 and bool(_TROUBLE.fullmatch(value.lower()))
    return value is False and name in ("ok", "success", "passed")


def _mentions_error(value: Value) -> bool:
    return isinstance(value, str) and len(value) <= MAX_MESSAGE and bool(_TROUBLE.search(value.lower()))


def _is_among(value: Value, values: set[Value]) -> bool:
    return not isinstance(value, list | dict) and value in values


def _varied(kinds: dict[int, str]) -> list[int]:
    seen: Counter[str] = Counter()
    turns = {}
    for row in sorted(kinds):
        seen[kinds[row]] += 1
        turns[row] = seen[kinds[row]]
    return sorted(turns, key=lambda row: (turns[row], seen[kinds[row]]))


def outliers(columns: dict[Path, Cells], rows: int) -> Iterator[int]:
    """The rows with each column's extremes, then one for each rare value."""
    tallies = [(cells, tally(cells)) for cells in columns.values()]
    for cells, counts in tallies:
        if numbers := [value for value in counts if isinstance(value, Number) and value != NAN]:
            yield from (_row_of(cells, end(numbers, key=size)) for end in (max, min))
    for cells, counts in tallies:
        if len(counts) <= MAX_NUMERIC_CODES:
            yield from (_row_of(cells, value) for value, count in counts.items() if count < RARE * rows)


def _row_of(cells: Cells, wanted: Value) -> int:
    return next(row for row, value in cells.items() if value == wanted)
