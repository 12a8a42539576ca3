"""Picks the rows that deserve to be shown whole: matches, errors, ends, extremes and rare values."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from flowstone.compress.data_columns import MOST_NUMERIC_CODES, RARE, size
from flowstone.compress.data_table import Cells
from flowstone.compress.data_values import Number, Path, Value, compact

_TERM = re.compile(r"\w+(?:[.@-]\w+)*")
_FILLER = re.compile(r"a|an|and|are|by|did|do|does|for|from|has|how|in|is|of|on|or|the|to|was|wh\w{1,3}|with")
_TROUBLE = re.compile(r"error|exception|fail(?:ed|ure)|fatal|critical|panic|timed? ?out|denied|refused|crash")
_TROUBLE_KEY = re.compile(r"(?:^|[._])(?:err|errors?|exception|traceback|failures?)(?:$|[._]|message|code)")
_DIGITS = re.compile(r"\d+")
_NOTHING: tuple[Value, ...] = (None, False, "", [], {}, Number("0"))

MOST_TERMS = 64
LONGEST_MESSAGE = 300  # a longer text that mentions an error is more likely to be about one


def terms_of(query: str | None) -> set[str]:
    words = [word for word in _TERM.findall((query or "").lower()) if not _FILLER.fullmatch(word)]
    return set(list(dict.fromkeys(words))[:MOST_TERMS])


def terms_in(value: Value, terms: set[str]) -> set[str]:
    text = (value if isinstance(value, str) else compact(value)).lower()
    present = {term for term in terms if term in text}
    return present and present & {*_TERM.findall(text), *re.findall(r"[^\W\d_]+", text)}


def matches(columns: dict[Path, Cells], rows: int, terms: set[str]) -> list[int]:
    """The rows that hold most of the query, best first. A term counts for more the fewer rows have it."""
    holders: defaultdict[str, set[int]] = defaultdict(set)
    for cells in columns.values() if terms else ():
        for row, value in cells.items():
            for term in terms_in(value, terms):
                holders[term].add(row)
    scores: defaultdict[int, float] = defaultdict(float)
    for term in sorted(holders):
        for row in holders[term]:
            scores[row] += math.log(rows / len(holders[term]))
    enough = 0.7 * max(scores.values(), default=0)
    return sorted((row for row in scores if scores[row] > enough), key=lambda row: (-scores[row], row))


def errors(columns: dict[Path, Cells]) -> tuple[list[int], list[int]]:
    """The rows that report an error, and those that only mention one. Each new kind comes before any repeat."""
    reports: defaultdict[int, str] = defaultdict(str)
    mentions: defaultdict[int, str] = defaultdict(str)
    for path, cells in columns.items():
        name = ".".join(path).lower()
        is_trouble, is_status = (
            _TROUBLE_KEY.search(name),
            name.endswith(("status", "statuscode", "status_code")),
        )
        for row, value in cells.items():
            if isinstance(value, str) and not is_trouble:
                if len(value) <= LONGEST_MESSAGE and (found := _TROUBLE.search(value.lower())):
                    (reports if len(value) <= len(found[0]) + 3 else mentions)[row] += _DIGITS.sub("", value)
            elif isinstance(value, Number):
                if is_status and 400 <= float(value.text) < 600:
                    reports[row] += value.text
            elif (is_trouble and value not in _NOTHING) or (value is False and name in ("ok", "success")):
                reports[row] += _DIGITS.sub("", compact(value))
    kinds = {row: kind + mentions.pop(row, "") for row, kind in reports.items()}
    return _varied(kinds), _varied(mentions)


def _varied(kinds: dict[int, str]) -> list[int]:
    seen: Counter[str] = Counter()
    turns = {}
    for row in sorted(kinds):
        seen[kinds[row]] += 1
        turns[row] = seen[kinds[row]]
    return sorted(turns, key=lambda row: (turns[row], seen[kinds[row]]))


def outliers(columns: dict[Path, Cells], rows: int) -> Iterator[int]:
    """The rows with each column's extremes, then one for each rare value, and each rare key."""
    for cells in columns.values():
        if sizes := {row: size(value) for row, value in cells.items() if isinstance(value, Number)}:
            yield max(sizes, key=sizes.__getitem__)
            yield min(sizes, key=sizes.__getitem__)
    for cells in columns.values():
        plain = {row: value for row, value in cells.items() if not isinstance(value, list | dict)}
        counts = Counter(plain.values())
        if len(counts) <= MOST_NUMERIC_CODES:
            yield from {value: row for row, value in plain.items() if counts[value] < RARE * rows}.values()
