"""A typed view for each rule: `records_NAME`, with a column for each field."""

import re

import msgspec
import pyarrow as pa

from flowstone.materialize.parts import list_parts, type_folder
from flowstone.materialize.rows import read_rows
from flowstone.materialize.views import literal
from flowstone.storage.files import Storage

PREFIX = "records_"

_OWN = {"crawl_id": "crawl_id", "_url": "url", "_healed": "healed"}
# Any client can send an event, so a type is never taken on trust.
_TYPE = re.compile(r"(VARCHAR|BIGINT|DOUBLE|BOOLEAN|DATE|TIMESTAMP|TIMESTAMPTZ)(\[\])?")


def rule_views(storage: Storage) -> list[str]:
    """A rule that changed has the fields of all its versions, each with its latest type."""
    rules: dict[str, set[str]] = {}
    fields: dict[str, dict[str, tuple[str, str]]] = {}
    for _, name, columns in sorted(_stored(storage)):
        view = PREFIX + re.sub(r"\W", "_", name.lower())
        rules.setdefault(view, set()).add(name)
        # DuckDB's names ignore case.
        fields.setdefault(view, {}).update({field.lower(): (field, kind) for field, kind in columns})
    return [_view(view, rules[view], fields[view]) for view in sorted(rules)]


def _stored(storage: Storage) -> list[tuple[float, str, list[tuple[str, str]]]]:
    rows = []
    for part in list_parts(storage, type_folder("rule")):
        try:
            with storage.open(part) as file:
                rows += read_rows(file, ["at", "name", "columns"])
        except (FileNotFoundError, pa.ArrowInvalid):
            continue  # merged into another part, or damaged, which a query of `rules` reports
    return [(row["at"], row["name"], msgspec.json.decode(row["columns"])) for row in rows]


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
