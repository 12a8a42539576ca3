"""Turns records into columns, and finds the columns that need no cells: constants and formulas."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from flowstone.compress.json.values import Number, Path, Value, cell, dotted, quoted

Cells: TypeAlias = Mapping[int, Value]  # by row number; a row without the key has no entry

EMPTIEST = 12  # slots for each value, beyond which the keys are data and not a schema
MIN_SAVING = 12  # characters that a formula must save in each row
SOURCES_TRIED = 80
MIN_IDS = 6


@dataclass(frozen=True, slots=True)
class Table:
    columns: dict[Path, Cells]
    rules: dict[Path, str]  # what every row holds, for the columns that need no cells

    @property
    def varying(self) -> dict[Path, Cells]:
        return {path: cells for path, cells in self.columns.items() if path not in self.rules}


def table_of(rows: list[Value]) -> Table:
    columns = columns_of(dict(enumerate(rows)))
    rules = {
        path: cell(cells[0])
        for path, cells in columns.items()
        if path and len(cells) == len(rows) and all(value == cells[0] for value in cells.values())
    }
    rules |= _formulas({path: cells for path, cells in columns.items() if path and path not in rules})
    return Table(columns, rules)


def columns_of(cells: Cells, path: Path = ()) -> dict[Path, Cells]:
    """Nested records become columns of their own. What is not a record stays under `path`."""
    if dict not in kinds(cells):
        return {path: cells}
    members: dict[str, dict[int, Value]] = {}
    rest: dict[int, Value] = {}
    for row, value in cells.items():
        if isinstance(value, dict) and value:
            for key, member in value.items():
                members.setdefault(key, {})[row] = member
        else:
            rest[row] = value
    if not members or len(members) * (len(cells) - len(rest)) > EMPTIEST * sum(map(len, members.values())):
        return {path: cells}
    columns: dict[Path, Cells] = {path: rest} if rest else {}
    for key, column in members.items():
        columns |= columns_of(column, (*path, key))
    return columns


def kinds(cells: Cells) -> set[type]:
    return set(map(type, cells.values()))


def is_keyed(members: dict[str, Value]) -> bool:
    """Whether an object is really a list of like records, each under its id."""
    records = [value for value in members.values() if isinstance(value, dict) and value]
    if len(records) < max(len(members), MIN_IDS):
        return False
    slots = len(set().union(*records)) * len(records)
    return slots <= min(5, len(records) / 3) * sum(map(len, records))


def _formulas(columns: dict[Path, Cells]) -> dict[Path, str]:
    """Such as "https://api.example/users/"+login+"/repos". They hold in the rows that have `login`."""
    texts = {
        path: {
            row: value.decode() if isinstance(value, Number) else str(value) for row, value in cells.items()
        }
        for path, cells in columns.items()
        if len(cells) > 1 and kinds(cells) <= {str, Number}
    }
    formulas: dict[Path, str] = {}
    sources: list[Path] = []
    for path in sorted(texts, key=lambda path: len(next(iter(texts[path].values())))):
        if kinds(columns[path]) == {str}:
            # The longest source leaves the shortest formula.
            for source in reversed(sources[-SOURCES_TRIED:]):
                if ends := _ends(texts[path], texts[source]):
                    before, after = map(quoted, ends)
                    parts = (before, f"${dotted(source)}", after)
                    formulas[path] = "+".join(part for part in parts if part != '""')
                    break
        sources.append(path)
    return formulas


def _ends(whole: dict[int, str], inner: dict[int, str]) -> tuple[str, str] | None:
    row, text = next(iter(whole.items()))
    if len(text) < MIN_SAVING or len(whole) != len(inner) or row not in inner or inner[row] not in text:
        return None
    for before, _, after in (text.partition(inner[row] or text), text.rpartition(inner[row] or text)):
        if all(at in inner and value == before + inner[at] + after for at, value in whole.items()):
            return before, after
    return None
