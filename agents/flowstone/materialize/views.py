"""Turns a table's entry into the SQL of a view that stands alone. Builds text, and runs nothing."""

import functools
import glob
import os
import re
import string
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import pyarrow as pa
from msgspec import inspect

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import CrawlDeleted, CrawlFinished
from flowstone.events.memory import Alert, Lesson, Observation
from flowstone.materialize.columns import TIEBREAK, Column, columns_of
from flowstone.materialize.parts import (
    CRAWL_ID_IN_PATH,
    NAMED_PARTS,
    OTHER_PARTS,
    list_parts,
    not_replaced_sql,
    read_rows,
    type_folder,
)
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.tables import STORED, Table
from flowstone.stages import installed
from flowstone.storage.files import Storage

if TYPE_CHECKING:
    import duckdb

# Gives SQL for all stored rows of an event type, with null for a column that a part lacks.
Scan = Callable[[type[Event]], str]

_MEMORY = (Observation, Lesson, Alert)
# The derivation that finished last, so a replay's rows appear all at once. The first has the crawl's own id.
_SHOWN = """
    SELECT crawl_id, last(coalesce(replay, crawl_id) ORDER BY "at", id) AS shown
    FROM {} WHERE state IN ('finished', 'suspect') GROUP BY crawl_id
"""

_OF_NO_SNAPSHOT = ("memories",)

PREFIX = "records_"
STAGE_PREFIX = "outputs_"

_SQL_TYPES = {
    inspect.StrType: "VARCHAR",
    inspect.IntType: "BIGINT",
    inspect.FloatType: "DOUBLE",
    inspect.BoolType: "BOOLEAN",
    inspect.DateType: "DATE",
    inspect.DateTimeType: "TIMESTAMP",
}

_OWN = {
    "crawl_id": "crawl_id",
    "_url": "url",
    "_healed": "healed",
    "_crawl_id": "crawl_id",
    "_captured_at": "captured_at",
}
# Any client can send an event, so a type is never taken on trust.
_TYPE = re.compile(r"(VARCHAR|BIGINT|DOUBLE|BOOLEAN|DATE|TIMESTAMP|TIMESTAMPTZ)(\[\])?")
_HOLDS_BOTH = {frozenset({"BIGINT", "DOUBLE"}): "DOUBLE", frozenset({"DATE", "TIMESTAMP"}): "TIMESTAMP"}


def create_view(table: Table, scan: Scan) -> str:
    kinds = {codec.tag(kind): kind for kind in STORED}
    sources = {}
    for _, name, _, _ in string.Formatter().parse(table.sql):
        if name:
            kind = kinds[name.removeprefix("every_")]
            rows = _rows(kind, scan)
            sources[name] = rows if name.startswith("every_") else _distinct(kind, rows)
    return f'CREATE VIEW "{table.name}" AS {table.sql.format_map(sources)}'


def _latest_views(names: Iterable[str]) -> list[str]:
    """Each of these views again in the schema `latest`, for the newest good snapshot of each set of seeds."""
    newest = """
        FROM main.crawls WHERE state = 'finished' AND coalesce(verdict, 'good') = 'good'
        QUALIFY 1 = row_number() OVER (
            PARTITION BY list_sort(urls), options ->> 'url_list' ORDER BY finished_at DESC, crawl_id DESC
        )
    """
    among = "crawl_id IN (SELECT crawl_id FROM latest.crawls)"
    others = (
        f'CREATE VIEW latest."{name}" AS FROM main."{name}" WHERE {among}'
        for name in names
        if name != "crawls"
    )
    return ["CREATE SCHEMA latest", f"CREATE VIEW latest.crawls AS {newest}", *others]


def add_latest(connection: "duckdb.DuckDBPyConnection") -> None:
    sql = "SELECT table_name FROM duckdb_columns() WHERE column_name = 'crawl_id' AND database_name != 'temp'"
    names = sorted(name for (name,) in connection.execute(sql).fetchall() if name not in _OF_NO_SNAPSHOT)
    for statement in _latest_views(names):
        connection.execute(statement)


def can_scan(storage: Storage) -> bool:
    """Whether DuckDB can list the parts by itself. It takes any backslash for a separator."""
    return storage.is_local and "\\" not in _absolute(storage.root)


def scan_folder(storage: Storage, kind: type[Event]) -> str:
    """Lists the parts anew for each query, so a client that stays open sees new rows."""
    folder = glob.escape(_absolute(storage.path(type_folder(codec.tag(kind)))))
    types = {column.name: "VARCHAR" if column.is_json else column.sql for column in columns_of(kind)}
    types[TIEBREAK] = "BIGINT"
    schema = ", ".join(
        f"'{name}': {{name: '{name}', type: '{sql}', default_value: NULL}}" for name, sql in types.items()
    )
    options = f"schema = MAP {{{schema}}}, filename = true, hive_partitioning = false, allow_empty = true"
    named, other = (literal(f"{folder}/{pattern}") for pattern in (NAMED_PARTS, OTHER_PARTS))
    # With no parts a scan has none of the columns, so a branch without rows supplies them.
    nulls = ", ".join(f'NULL::{sql} AS "{name}"' for name, sql in (types | {"filename": "VARCHAR"}).items())
    # With crawl_id taken from the path, a filter on it drops files before any is opened. That holds
    # only while the expression cannot raise, which rules out url_decode and unhex.
    return f"""(FROM (
        SELECT * REPLACE (regexp_extract(filename, {literal(CRAWL_ID_IN_PATH)}, 1) AS crawl_id)
        FROM (
            FROM read_parquet({named}, {options})
            UNION ALL BY NAME SELECT {nulls} WHERE false
        )
        UNION ALL BY NAME FROM read_parquet({other}, {options})
    ) WHERE {not_replaced_sql(storage, codec.tag(kind))})"""


def _absolute(path: str) -> str:
    return os.path.abspath(path).replace(os.sep, "/")


def _rows(kind: type[Event], scan: Scan) -> str:
    fields = ", ".join(map(_field, columns_of(kind)))
    source, conditions = scan(kind), ["true"]
    if kind not in _MEMORY:  # What a deleted crawl taught is still known.
        conditions.append(f"crawl_id NOT IN (SELECT crawl_id FROM {scan(CrawlDeleted)})")
    if "derivation" in kind.__struct_fields__:
        source += f" LEFT JOIN ({_SHOWN.format(scan(CrawlFinished))}) USING (crawl_id)"
        conditions.append("(derivation IS NULL OR derivation = coalesce(shown, crawl_id))")
    happened_at = 'make_timestamp(CAST("at" * 1e6 AS BIGINT)) AS happened_at'
    return f"(SELECT {fields}, {TIEBREAK}, {happened_at} FROM {source} WHERE {' AND '.join(conditions)})"


def _distinct(kind: type[Event], rows: str) -> str:
    order = '"round" DESC, ' * ("round" in kind.__struct_fields__) + f'"at", {TIEBREAK}'
    first = f"row_number() OVER (PARTITION BY crawl_id, id ORDER BY {order}) = 1"
    return f"(SELECT * FROM {rows} QUALIFY {first})"


def _field(column: Column) -> str:
    value = f'"{column.name}"'
    if column.default is not None:
        value = f"coalesce({value}, {literal(column.default)})"
    return f'CAST({value} AS {column.sql}) AS "{column.name}"'


def literal(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(literal, value))}]"
    return "'" + str(value).replace("'", "''") + "'"


class _Typed(NamedTuple):
    """A field, as one version of a rule has it."""

    name: str
    kind: str
    crawl_id: str
    derivation: str


def rule_views(storage: Storage) -> list[str]:
    """A rule that changed has the fields of all its versions, each with a type that holds all their rows."""
    rules: dict[str, set[str]] = defaultdict(set)
    versions: dict[str, dict[str, list[_Typed]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(_stored(storage), key=lambda row: (row["at"], row["name"], row["columns"])):
        view = PREFIX + re.sub(r"\W", "_", row["name"].lower())
        rules[view].add(row["name"])
        fields = versions[view]
        for field, kind in msgspec.json.decode(row["columns"]):
            # DuckDB's names ignore case.
            fields[field.lower()].append(_Typed(field, kind, row["crawl_id"], row["derivation"]))

    @functools.cache
    def shown(crawl_id: str) -> str | None:
        reader = CrawlReader(storage, crawl_id)
        try:
            return None if reader.events(CrawlDeleted) else reader.shown()
        except FlowstoneError:
            return crawl_id  # A query of its rows reports the damage.

    def settled(typed: list[_Typed]) -> tuple[str, str]:
        kinds = {each.kind for each in typed}
        if len(kinds) > 1:
            kinds = {each.kind for each in typed if each.derivation == shown(each.crawl_id)}
        return typed[-1].name, _widest(kinds or {typed[-1].kind})

    return [
        _view(view, rules[view], {key: settled(typed) for key, typed in versions[view].items()})
        for view in sorted(rules)
    ]


def stage_views() -> list[str]:
    """One for each stage that is installed here."""
    views = []
    for name, stage in installed().items():
        fields = msgspec.structs.fields(stage.output)
        columns = "".join(
            f", {_column(each.name, _sql_type(inspect.type_info(each.type)))}"
            for each in fields
            if each.name != "crawl_id"
        )
        source = f"outputs AS records WHERE stage = '{name}'"
        views.append(
            f"CREATE VIEW {STAGE_PREFIX}{name} AS SELECT crawl_id, url AS _url{columns} FROM {source}"
        )
    return views


def _sql_type(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.UnionType):
        others = [each for each in kind.types if not isinstance(each, inspect.NoneType)]
        return _sql_type(others[0]) if len(others) == 1 else "JSON"
    if isinstance(kind, inspect.CollectionType):
        return f"{_sql_type(kind.item_type)}[]"
    return _SQL_TYPES.get(type(kind), "JSON")


def _widest(kinds: set[str]) -> str:
    if len(kinds) == 1:
        return min(kinds)
    if not all(map(_TYPE.fullmatch, kinds)):
        return "JSON"
    lists = "[]" * all(kind.endswith("[]") for kind in kinds)
    return _HOLDS_BOTH.get(frozenset(kind.removesuffix(lists) for kind in kinds), "VARCHAR") + lists


def _stored(storage: Storage) -> list[dict[str, Any]]:
    rows = []
    for part in list_parts(storage, type_folder("rule")):
        try:
            with storage.open(part) as file:
                rows += read_rows(file, ["at", "name", "columns", "crawl_id", "derivation"])
        except (OSError, pa.ArrowInvalid):
            continue  # merged into another part, or damaged, which a query of `rules` reports
    return rows


def _view(view: str, names: set[str], fields: dict[str, tuple[str, str]]) -> str:
    columns = [f"{source} AS {name}" for name, source in _OWN.items()]
    columns += [
        _column(*field) for key, field in fields.items() if key not in _OWN and key.isprintable() and key
    ]
    rules = literal([name for name in sorted(names) if name.isprintable()] or [""])
    return f'CREATE VIEW "{view}" AS SELECT {", ".join(columns)} FROM records WHERE rule IN {rules}'


def _column(name: str, kind: str) -> str:
    pointer = literal("/" + name.replace("~", "~0").replace("/", "~1"))
    quoted = '"' + name.replace('"', '""') + '"'
    if not _TYPE.fullmatch(kind):
        return f"nullif(json_extract(records.data, {pointer}), 'null') AS {quoted}"
    extract = "json_extract" if kind.endswith("[]") else "json_extract_string"
    return f"TRY_CAST({extract}(records.data, {pointer}) AS {kind}) AS {quoted}"
