"""An in-memory DuckDB with the tables as views. It takes no lock, so it works during a crawl."""

import contextlib
import functools
import os
import re
import tempfile
import uuid
from collections.abc import Iterator

import duckdb

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import FlowstoneError
from flowstone.materialize.columns import schema_of
from flowstone.materialize.parts import CURE, crawl_id_of, list_parts, type_folder
from flowstone.materialize.tables import TABLES, Table
from flowstone.materialize.views import (
    PREFIX,
    STAGE_PREFIX,
    add_latest,
    can_scan,
    create_view,
    rule_views,
    scan_folder,
    stage_views,
)
from flowstone.storage.files import Storage

_ABOUT_THE_CATALOG = re.compile(r"\b(show|tables|information_schema|(duckdb|sqlite|pg)_\w+)\b", re.IGNORECASE)


def connect(storage: Storage, sql: str | None = None) -> duckdb.DuckDBPyConnection:
    """Given the `sql` that will be run, creates only the views that it may need.

    On a folder each query sees the parts of that moment. On S3 the parts are listed once, here.
    """
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
            # The default is .tmp in the user's current folder. DuckDB makes it only if it spills.
            "temp_directory": os.path.join(tempfile.gettempdir(), f"flowstone-{uuid.uuid4().hex}"),
        }
    )

    @functools.cache
    def scan(kind: type[Event]) -> str:
        return scan_folder(storage, kind) if can_scan(storage) else _scan_dataset(connection, storage, kind)

    try:
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        for table in _needed(sql):
            connection.execute(create_view(table, scan))
        if sql is None or PREFIX in sql.lower() or _ABOUT_THE_CATALOG.search(sql):
            for view in rule_views(storage):
                connection.execute(view)
        if sql is None or STAGE_PREFIX in sql.lower() or _ABOUT_THE_CATALOG.search(sql):
            for view in stage_views():
                connection.execute(view)
        if sql is None or "latest" in _words(sql) or _ABOUT_THE_CATALOG.search(sql):
            add_latest(connection)
    except duckdb.Error as error:
        connection.close()
        raise unreadable(storage, error) from None
    return connection


@contextlib.contextmanager
def reading(storage: Storage, sql: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """For queries of our own, which only damage can fail."""
    try:
        with connect(storage, sql) as connection:
            yield connection
    except duckdb.Error as error:
        raise unreadable(storage, error) from None


def unreadable(storage: Storage, error: duckdb.Error) -> FlowstoneError:
    said = str(error).partition("\n")[0].rstrip(".")
    cure = "" if isinstance(error, duckdb.OutOfMemoryException) else f" {CURE}"
    return FlowstoneError(f"Cannot read the tables in {storage.location}: {said}.{cure}")


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))


def _needed(sql: str | None) -> tuple[Table, ...]:
    if sql is None or _ABOUT_THE_CATALOG.search(sql):
        return TABLES
    words = _words(sql) | ({"records"} if PREFIX in sql.lower() else set())
    words |= {"outputs"} if STAGE_PREFIX in sql.lower() else set()
    words |= {"crawls"} if "latest" in words else set()
    return tuple(table for table in TABLES if table.name in words)


def _scan_dataset(connection: duckdb.DuckDBPyConnection, storage: Storage, kind: type[Event]) -> str:
    # DuckDB's own S3 reader is an extension that it would have to download.
    from pyarrow import dataset

    names = list_parts(storage, type_folder(codec.tag(kind)))
    parts = dataset.FileSystemDataset.from_paths(
        [storage.path(name) for name in names],
        schema=schema_of(kind),
        format=dataset.ParquetFileFormat(),
        filesystem=storage.filesystem,
        partitions=[
            dataset.field("crawl_id") == crawl_id if crawl_id else dataset.scalar(True)
            for crawl_id in map(crawl_id_of, names)
        ],
    )
    name = f"_{codec.tag(kind)}_parts"
    connection.register(name, parts)
    return name
