"""Runs a user's SQL and streams its result in one of the output formats."""

import json
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import duckdb
import pyarrow as pa

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.materialize.database import connect, unreadable
from flowstone.materialize.formats import WRITERS, Row, distinct_names, visible
from flowstone.materialize.parts import ROOT
from flowstone.materialize.tables import TABLES
from flowstone.storage.files import Storage

_BATCH_ROWS = 2048
_ROW_GROUP_ROWS = 32_768


def write_result(storage: Storage, sql: str, format: str, out: BinaryIO) -> None:
    """Of several statements, the last gives the result. Raises InputError where the SQL is at fault."""
    with connect(storage, sql) as connection:
        try:
            if not connection.extract_statements(sql):
                raise InputError('The query is empty. Try: flowstone query "select * from crawls"')
            if format != "parquet":
                connection.execute(sql)
                WRITERS[format]([column[0] for column in connection.description], _rows(connection), out)
            # Arrow output streams from a relation. After `execute` it would first gather every row.
            elif (relation := connection.sql(sql)) is not None:
                _write_parquet(relation, out)
            else:
                raise InputError("The last statement gives no rows to write as Parquet.")
        except duckdb.Error as error:
            raise _explained(error, storage) from None


def arrow_result(storage: Storage, sql: str, parameters: object = ()) -> pa.Table:
    with connect(storage, sql) as connection:
        try:
            return connection.execute(sql, parameters).to_arrow_table()
        except duckdb.Error as error:
            raise _explained(error, storage) from None


def _rows(connection: duckdb.DuckDBPyConnection) -> Iterator[Row]:
    parsers = [_json_parser(column[1]) for column in connection.description]
    while batch := connection.fetchmany(_BATCH_ROWS):
        if any(parsers):
            for row in batch:
                yield [_parsed(parser, value) for parser, value in zip(parsers, row, strict=True)]
        else:
            yield from batch


def _json_parser(kind: Any) -> Callable[[Any], Any] | None:
    """DuckDB hands over JSON as text, at any depth. None for a type that holds no JSON."""
    if str(kind) == "JSON":
        return _load
    if kind.id in ("list", "array") and (item := _json_parser(kind.children[0][1])):
        return lambda values: [_parsed(item, value) for value in values]
    if kind.id == "map" and (entry := _json_parser(kind.children[1][1])):
        return lambda values: {key: _parsed(entry, value) for key, value in values.items()}
    if kind.id == "struct" and any((fields := {n: _json_parser(t) for n, t in kind.children}).values()):
        return lambda values: {key: _parsed(fields[key], value) for key, value in values.items()}
    return None


def _parsed(parser: Callable[[Any], Any] | None, value: Any) -> Any:
    return value if parser is None or value is None else parser(value)


def _load(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text  # DuckDB takes more than JSON does, such as a trailing comma


def _write_parquet(relation: duckdb.DuckDBPyRelation, out: BinaryIO) -> None:
    from pyarrow import parquet

    names = distinct_names(relation.columns)
    is_json = [str(kind) == "JSON" for kind in relation.types]
    batches: pa.RecordBatchReader = relation.to_arrow_reader(_ROW_GROUP_ROWS)
    types = [pa.json_() if flag else kind for flag, kind in zip(is_json, batches.schema.types, strict=True)]
    schema = pa.schema(zip(names, types, strict=True))
    try:
        with parquet.ParquetWriter(out, schema, compression="zstd") as writer:
            for batch in batches:
                writer.write_batch(batch.rename_columns(names).cast(schema))
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"Parquet cannot hold a column of this result: {error}. Cast it to text.") from None
    except OSError as error:
        if error.errno is not None:
            raise
        # An error in a late row arrives through Arrow, with DuckDB's message and no errno.
        raise duckdb.Error(str(error)) from None


def _explained(error: duckdb.Error, storage: Storage) -> FlowstoneError:
    # A message can quote a crawled value.
    message = "\n".join(visible(line) for line in str(error).split("\n") if line.strip())
    if isinstance(error, duckdb.CatalogException) and "Table with name" in message:
        # DuckDB's own guess is drawn from the few views that this query was given.
        names = ", ".join(table.name for table in TABLES)
        return InputError(f"{message.splitlines()[0]} The tables are {names}.")
    if storage.path(ROOT) in message:
        return unreadable(storage, error)
    if isinstance(error, duckdb.OutOfMemoryException):
        return FlowstoneError(message)
    return InputError(message)
