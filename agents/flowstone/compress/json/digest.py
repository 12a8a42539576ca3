"""Outlines a JSON document as lines, each with a rank that says how soon it may be left out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import islice

from flowstone.compress.json.columns import described, is_tuples, tally
from flowstone.compress.json.rows import error_rows, matching_rows, outliers, terms_in
from flowstone.compress.json.table import Cells, Table, is_keyed, table_of
from flowstone.compress.json.values import Path, Value, cell, clipped, dotted

MIN_ROWS = 5
MIN_SCALARS = 25
MAX_RECORD = 200  # keys; a larger object is a map
SURE_ROWS = 10  # of the matches, and of the errors, shown however long they are
MAX_ROWS = 60  # for any one reason
SHORT = 200  # rows
MAX_NAMES = 300
MAX_CELL, MAX_FIELD = 80, 600

_NAMES = (("title",), ("name",), ("path",))


class Rank(IntEnum):
    FRAME = 0
    MATCH = 1
    FACT = 2
    ERROR = 3
    FIRST = 4
    LAST = 5
    # From here on, lines are shown only while there is room.
    MORE = 6
    NAMES = 7
    OUTLIER = 8
    RULE = 9


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    rank: Rank
    turn: int = 0  # within the rank, so that several tables take turns
    heading: str = ""  # of a row; it goes above the first one shown
    rows: int = 0  # in the table that this line opens


def outline(
    value: Value, terms: set[str], is_ample: bool, name: str = "", indent: str = ""
) -> Iterator[Line]:
    """Where room `is_ample`, strings, short lists and the rows with errors stay whole."""
    label = f"{indent}{name}: " if name else indent
    inner = indent + " " if name else indent
    if isinstance(value, dict) and (by_row := _transposed(value)):
        yield from _table(by_row[0], by_row[1], f"{label}columns of ", inner, terms, is_ample)
        value = by_row[2]
        if not value:
            return
    if isinstance(value, dict) and (is_keyed(value) or len(value) > MAX_RECORD):
        yield from _table(list(value.values()), list(value), f"{label}object of ", inner, terms, is_ample)
    elif isinstance(value, list) and len(value) >= (MIN_ROWS if _is_nested(value) else MIN_SCALARS):
        yield from _table(value, None, label, inner, terms, is_ample)
    elif (isinstance(value, dict) and value) or (isinstance(value, list) and _is_nested(value)):
        if name:
            yield Line(label.rstrip(), Rank.FRAME, len(indent))
        members = value.items() if isinstance(value, dict) else enumerate(value)
        for key, member in members:
            yield from outline(
                member, terms, is_ample, dotted([key]) if isinstance(key, str) else f"[{key}]", inner
            )
    elif terms and terms_in([name, value], terms):
        yield Line(label + cell(value), Rank.MATCH)
    else:
        yield Line(label + (cell(value) if is_ample else clipped(value, MAX_FIELD)), Rank.FACT)


def _is_nested(items: list[Value]) -> bool:
    return any(isinstance(item, dict | list) for item in items)


def _transposed(members: dict[str, Value]) -> tuple[list[Value], list[str] | None, dict[str, Value]] | None:
    """The rows of an object that holds columns, their keys if they have any, and its other members."""
    lists = {
        key: items for key, items in members.items() if isinstance(items, list) and not _is_nested(items)
    }
    length = max(map(len, lists.values()), default=0)
    columns = {key: items for key, items in lists.items() if len(items) == length}
    if length >= max(MIN_SCALARS, len(columns)) and len(columns) > 1:
        rows: list[Value] = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        return rows, None, {key: member for key, member in members.items() if key not in columns}
    # pandas writes {"column": {"0": ..., "1": ...}}.
    maps = {key: member for key, member in members.items() if isinstance(member, dict)}
    keys = next(iter(maps.values()), {}).keys()
    is_tall = 1 < len(members) == len(maps) < len(keys) >= MIN_SCALARS
    if is_tall and all(key[:1].isdigit() for key in keys) and all(m.keys() == keys for m in maps.values()):
        return [{name: column[key] for name, column in maps.items()} for key in keys], list(keys), {}
    return None


def _table(
    rows: list[Value], keys: list[str] | None, label: str, indent: str, terms: set[str], is_ample: bool
) -> Iterator[Line]:
    lists = [row for row in rows if isinstance(row, list)]
    if len(lists) == len(rows) and is_tuples(lists):
        rows = [{str(place): item for place, item in enumerate(row)} for row in lists]
    table = table_of(rows)
    varying = table.varying
    searched: dict[Path, Cells] = {**table.columns, ("", "key"): dict(enumerate(keys or ()))}
    matches = matching_rows(searched, len(rows), terms)
    errors, mentions = error_rows(varying)
    counts = {"rows": len(rows), "matching the query": len(matches), "with errors": len(errors)}
    yield Line(
        label + ", ".join(f"{count} {what}" for what, count in counts.items() if count),
        Rank.FRAME,
        len(indent),
        rows=len(rows),
    )

    yield from _schema(table, len(rows), indent)
    if keys and len(keys) <= MAX_NAMES:
        yield Line(f"{indent}(keys): {_listed(keys)}", Rank.NAMES)

    reasons = {
        Rank.MATCH: matches[:SURE_ROWS],
        Rank.ERROR: errors[: SURE_ROWS if 2 * len(errors) < len(rows) else 2],
        Rank.FIRST: [0],
        Rank.LAST: [len(rows) - 1],
        Rank.MORE: [*matches[:MAX_ROWS], *errors[:MAX_ROWS], *mentions[:SURE_ROWS]],
        Rank.OUTLIER: [*islice(outliers(varying, len(rows)), MAX_ROWS)],
    }
    if is_ample:
        reasons[Rank.MATCH] = list(range(len(rows))) if len(rows) <= SHORT else matches[:MAX_ROWS]
        reasons[Rank.ERROR] = errors[:SHORT]
    picked: dict[int, tuple[Rank, int]] = {}
    for rank, numbers in reasons.items():
        for turn, row in enumerate(numbers):
            picked.setdefault(row, (rank, turn))
    heading = (
        f"{indent}some rows ({'key' if keys else 'index'}: {','.join(dotted(p) or 'value' for p in varying)})"
    )
    for row, (rank, turn) in sorted(picked.items()) if varying or keys else ():
        longest = MAX_FIELD if rank in (Rank.MATCH, Rank.ERROR) else MAX_CELL
        write = cell if is_ample else partial(clipped, longest=longest)
        text = ",".join(write(cells[row]) if row in cells else "" for cells in varying.values())
        yield Line(f"{indent}{cell(keys[row]) if keys else row}: {text}", rank, turn, heading)


def _schema(table: Table, rows: int, indent: str) -> Iterator[Line]:
    for path, cells in table.columns.items():
        name, rule = indent + (dotted(path) or "(value)"), table.rules.get(path)
        if rule and _is_link(cells):
            yield Line(f"{name} = {rule}", Rank.RULE)
        elif rule and len(rule) <= MAX_CELL and rule == cell(cells.get(0)):
            yield Line(f"{name} = {rule}", Rank.FACT)
        else:
            yield from (Line(text, Rank.FACT) for text in described(name, cells, rows))
            # In a page of results, these tell the reader which row to ask for.
            if path in _NAMES and rows == len(cells) <= MAX_NAMES and 2 * len(tally(cells)) > rows:
                yield Line(f"{name}, row by row: {_listed(cells.values())}", Rank.NAMES)


def _listed(values: Iterable[Value]) -> str:
    return ", ".join(clipped(value, MAX_CELL) for value in values)


def _is_link(cells: Cells) -> bool:
    return all(isinstance(value, str) and "://" in value[:12] for value in cells.values())
