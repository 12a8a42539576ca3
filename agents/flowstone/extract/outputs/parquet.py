"""One Parquet file, with lists and nested fields kept as such. A column of mixed types becomes text."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from flowstone.events.errors import InputError
from flowstone.extract.outputs.target import Row, Spool, Target, as_text

BATCH = 10_000

_MISFITS = (pa.ArrowException, OverflowError, TypeError)


def write_parquet(rows: Iterable[Row], target: Target) -> None:
    with target.open() as out:
        if out.isatty():
            raise InputError("Parquet is binary and would garble the terminal. Add -o FILE, or a pipe.")
        with Spool(rows, target.columns) as spool:
            types = _types(spool)
            schema = pa.schema([(name, types.get(name, pa.string())) for name in spool.columns])
            with pq.ParquetWriter(out, schema, compression="zstd") as writer:
                for batch in _batches(spool):
                    columns = [_column(batch, name, name in types) for name in spool.columns]
                    writer.write_table(pa.table(dict(zip(spool.columns, columns, strict=True)), schema))


def _types(spool: Spool) -> dict[str, pa.DataType]:
    """Of the columns whose values all fit one type."""
    types = dict.fromkeys(spool.columns, pa.null())
    for batch in _batches(spool):
        for name in list(types):
            try:
                both = (types[name], pa.array(_column(batch, name)).type)
                schemas = [pa.schema([(name, kind)]) for kind in both]
                types[name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            except _MISFITS:
                del types[name]
    for batch in _batches(spool):  # a late float widens a column past an early, huge integer
        for name in list(types):
            try:
                pa.array(_column(batch, name), types[name])
            except _MISFITS:
                del types[name]
    # Parquet has no struct without fields, and readers take a null column for integers.
    return {name: kind for name, kind in types.items() if kind != pa.null() and "struct<>" not in str(kind)}


def _column(batch: list[Row], name: str, is_typed: bool = True) -> list[object]:
    values = [row.get(name) for row in batch]
    return values if is_typed else [None if value is None else as_text(value) for value in values]


def _batches(spool: Spool) -> Iterator[list[Row]]:
    rows = iter(spool)
    while batch := list(itertools.islice(rows, BATCH)):
        yield batch
