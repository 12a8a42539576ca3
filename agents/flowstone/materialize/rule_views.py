"""A typed view for each rule: `records_NAME`, with a column for each field."""

import functools
import re
from collections import defaultdict
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import CrawlDeleted
from flowstone.materialize.parts import list_parts, type_folder
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.rows import read_rows
from flowstone.materialize.views import literal
from flowstone.storage.files import Storage

PREFIX = "records_"

_OWN = {"crawl_id": "crawl_id", "_url": "url", "_healed": "healed"}
# Any client can send an event, so a type is never taken on trust.
_TYPE = re.compile(r"(VARCHAR|BIGINT|DOUBLE|BOOLEAN|DATE|TIMESTAMP|TIMESTAMPTZ)(\[\])?")
_HOLDS_BOTH = {frozenset({"BIGINT", "DOUBLE"}): "DOUBLE", frozenset({"DATE", "TIMESTAMP"}): "TIMESTAMP"}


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
