"""The Arrow form of an event type, derived from its struct.

Scalars and sequences of scalars keep their type. Anything deeper is JSON text, so that a nested struct
can gain a field without a change to the column. A part that lacks a column reads as the field's default.
"""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import pyarrow as pa
from msgspec import inspect

from flowstone.events.base import Event

E = TypeVar("E", bound=Event)

# A hash of the whole event. Of two duplicates, every reader keeps the lower (at, TIEBREAK).
TIEBREAK = "_tiebreak"

_SCALARS = {
    inspect.StrType: (pa.string(), "VARCHAR"),
    inspect.IntType: (pa.int64(), "BIGINT"),
    inspect.FloatType: (pa.float64(), "DOUBLE"),
    inspect.BoolType: (pa.bool_(), "BOOLEAN"),
}


@dataclass(frozen=True)
class Column:
    name: str
    arrow: pa.DataType
    sql: str
    default: object  # as stored; None where the field has none

    @property
    def is_json(self) -> bool:
        return self.sql == "JSON"


@functools.cache
def columns_of(kind: type[Event]) -> tuple[Column, ...]:
    columns = []
    for field in msgspec.structs.fields(kind):
        arrow, sql = _native(inspect.type_info(field.type)) or (pa.string(), "JSON")
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        if default is msgspec.NODEFAULT:
            default = None
        columns.append(Column(field.name, arrow, sql, _json(default) if sql == "JSON" else default))
    return tuple(columns)


def schema_of(kind: type[Event]) -> pa.Schema:
    return pa.schema([*((column.name, column.arrow) for column in columns_of(kind)), (TIEBREAK, pa.int64())])


def to_arrow(kind: type[Event], events: Sequence[Event]) -> pa.Table:
    arrays = []
    for column in columns_of(kind):
        values = [getattr(event, column.name) for event in events]
        try:
            arrays.append(pa.array(map(_json, values) if column.is_json else values, column.arrow))
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"its field {column.name} does not fit a {column.sql} column: {error}") from None
    arrays.append(pa.array([_tiebreak(event) for event in events], pa.int64()))
    return pa.Table.from_arrays(arrays, schema=schema_of(kind))


def from_row(kind: type[E], row: dict[str, Any]) -> E:
    for column in columns_of(kind):
        if column.is_json and row.get(column.name) is not None:
            row[column.name] = msgspec.json.decode(row[column.name])
    return msgspec.convert(row, kind)


def _native(info: inspect.Type) -> tuple[pa.DataType, str] | None:
    match info:
        case inspect.Metadata(type=inner):
            return _native(inner)
        case inspect.LiteralType(values=values) if all(isinstance(value, str) for value in values):
            return _SCALARS[inspect.StrType]
        case inspect.UnionType(types=members):
            forms = {_native(member) for member in members if not isinstance(member, inspect.NoneType)}
            return forms.pop() if len(forms) == 1 else None
        case inspect.VarTupleType(item_type=item) | inspect.ListType(item_type=item):
            form = _native(item)
            return (pa.list_(form[0]), f"{form[1]}[]") if form and form in _SCALARS.values() else None
    return _SCALARS.get(type(info))


def _json(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()


def _tiebreak(event: Event) -> int:
    digest = hashlib.blake2b(msgspec.json.encode(event), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
