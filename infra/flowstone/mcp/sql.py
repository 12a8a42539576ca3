"""Runs a model's SQL in a process of its own, where DuckDB can open no file.

DuckDB's own limits do not bind one large value or one slow function call. Ending the process does.
"""

from collections.abc import Iterator

import duckdb

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.materialize.database import connect
from flowstone.materialize.tables import TABLES
from flowstone.storage.child import Child, ChildDied, OutOfMemory, OutOfTime, time_limit
from flowstone.storage.files import Storage

SECONDS = 30.0
MAX_MEMORY = 2 << 30
MAX_ROWS = 10_000
MAX_BYTES = 16_000_000

_SANDBOX = f"""
    SET memory_limit = '{MAX_MEMORY // 2}B';
    SET temp_directory = '';
    SET autoload_known_extensions = false;
    SET enable_external_access = false;
    SET disabled_filesystems = 'LocalFileSystem';
    SET lock_configuration = true;
"""


async def run(storage: str, sql: str) -> str:
    """The rows as JSON Lines."""
    try:
        with Child(__name__, storage, max_memory=MAX_MEMORY) as child:
            child.send((sql, SECONDS))
            return str(await child.receive_async())
    except OutOfMemory:
        raise InputError(f"The query needs over {MAX_MEMORY >> 20:,} MiB. Narrow it.") from None
    except OutOfTime:
        raise InputError(f"The query takes over {SECONDS:g} s. Narrow it, such as by crawl_id.") from None
    except ChildDied as cause:
        raise FlowstoneError(f"The process that ran the query {cause}.") from None


def serve(queries: Iterator[tuple[str, float]], location: str) -> Iterator[str]:
    for sql, seconds in queries:
        with time_limit(seconds):
            found = "\n".join(rows(location, sql))
        yield found


def rows(location: str, sql: str) -> Iterator[str]:
    storage = Storage(location)
    # As on S3, pyarrow then reads the parts, so DuckDB needs no folder opened to it, not even the tables'.
    storage.is_local = False
    with connect(storage, sql) as connection:
        connection.execute(_SANDBOX)  # before parsing: some pragmas read files as they are parsed
        try:
            statements = connection.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise InputError("Give exactly one SELECT, DESCRIBE, SUMMARIZE or SHOW. SQL is read-only.")
            found = connection.sql(_unterminated(statements[0].query)).limit(MAX_ROWS + 1)
            size = 0
            for count, [row] in enumerate(found.set_alias("_row").select("to_json(_row)").fetchall()):
                size += len(row.encode())
                if count == MAX_ROWS or size > MAX_BYTES:
                    yield (
                        f"[Stopped after {count:,} rows: the limits are {MAX_ROWS:,} rows and "
                        f"{MAX_BYTES:,} bytes. Select less, or go on with OFFSET.]"
                    )
                    return
                yield row
        except duckdb.PermissionException:
            raise InputError("SQL can read the tables and no other file.") from None
        except duckdb.Error as error:
            if "Table with name" in str(error):
                names = ", ".join(table.name for table in TABLES)
                raise InputError(f"{str(error).splitlines()[0]} The tables are {names}.") from None
            raise InputError(str(error)) from None


def _unterminated(statement: str) -> str:
    """DuckDB wraps it in another, where a semicolon before a last comment is a syntax error."""
    data = statement.encode()
    ends = (start for start, _ in duckdb.tokenize(statement) if data.startswith(b";", start))
    return data[: next(ends, None)].decode()
