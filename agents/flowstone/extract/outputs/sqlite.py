"""A table for each rule. A run is one transaction, and adds to what the file holds."""

import contextlib
import sqlite3
import string
import zlib
from collections.abc import Iterable, Sequence

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.extract.outputs.target import Row, Spool, Target, as_text

_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # as SQLite compares names


def write_sqlite(rows: Iterable[Row], target: Target) -> None:
    if target.path is None:
        raise InputError("SQLite cannot go to standard output. Add -o FILE.")
    is_new = not target.path.exists()
    try:
        with contextlib.closing(sqlite3.connect(target.path.absolute(), isolation_level=None)) as database:
            database.execute("select count(*) from sqlite_master")  # a bad file fails before any fetch
            # Spooled, so that the file is locked for the writing and not for the fetching.
            with Spool(rows, ()) as spool, database:
                database.execute("begin immediate")
                _refuse_twins(list(target.keys), "rules")
                tables: dict[str, _Table] = {}
                for row in spool:
                    if (rule := row.get("_rule", "rows")) not in tables:
                        tables[rule] = _Table(database, rule, target.keys.get(rule, ()))
                    tables[rule].put(row)
            is_new = False
    except sqlite3.Error as error:
        kind = (
            InputError if error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_CANTOPEN") else FlowstoneError
        )
        raise kind(f"Cannot write {target.path}: {error}.") from None
    finally:
        if is_new and target.path.is_file() and not target.path.stat().st_size:
            target.path.unlink()


class _Table:
    def __init__(self, database: sqlite3.Connection, name: str, key: Sequence[str]) -> None:
        self._database, self._name, self._key = database, name, key
        self._shapes: set[tuple[str, ...]] = set()

    def put(self, row: Row) -> None:
        # An update must clear the mark that an earlier run left.
        cells = {name: _cell(value) for name, value in {**row, "_healed": row.get("_healed")}.items()}
        if (shape := tuple(cells)) not in self._shapes:
            self._make_room(shape)
        table, names, marks = _quoted(self._name), _listed(shape), ", ".join("?" * len(shape))
        identity = [cells.get(name) for name in self._key]
        if any(part is not None for part in identity):
            same = " and ".join(f"{_quoted(name)} is ?" for name in self._key)
            update = f"update {table} set ({names}) = ({marks}) where {same}"
            if self._database.execute(update, [*cells.values(), *identity]).rowcount:
                return
        self._database.execute(f"insert into {table} ({names}) values ({marks})", list(cells.values()))

    def _make_room(self, shape: tuple[str, ...]) -> None:
        """Columns have no declared type, so that SQLite never turns "007" into 7."""
        _refuse_twins(shape, "fields")
        run, table = self._database.execute, _quoted(self._name)
        run(f"create table if not exists {table} ({_listed(shape)})")
        present = {
            name.translate(_FOLD) for (name,) in run("select name from pragma_table_info(?)", [self._name])
        }
        for name in dict.fromkeys([*shape, *self._key]):
            if name.translate(_FOLD) not in present:
                run(f"alter table {table} add column {_quoted(name)}")
        if key := _listed(self._key):  # not unique: the rule's key may change between runs
            index = _quoted(f"{self._name}_key_{zlib.crc32(key.encode()):08x}")
            run(f"create index if not exists {index} on {table} ({key})")
        self._shapes.add(shape)


def _refuse_twins(names: Sequence[str], kind: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if "\0" in name:
            raise InputError(f"SQLite cannot hold the name {name!r}. Rename it.")
        if (twin := seen.setdefault(name.translate(_FOLD), name)) != name:
            raise InputError(f"SQLite takes the {kind} {twin!r} and {name!r} for one. Rename one of them.")


def _cell(value: object) -> object:
    if value is None or isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return as_text(value)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(_quoted, names))
