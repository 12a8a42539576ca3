"""The process behind the `sql` tool: one SELECT on standard input, JSON Lines on standard output."""

import os
import sys
import threading
import time
from collections.abc import Iterator

import duckdb

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.materialize.database import connect
from flowstone.materialize.tables import TABLES
from flowstone.mcp.sql import MAX_BYTES, MAX_MEMORY, MAX_ROWS
from flowstone.storage.files import Storage

_SEAL = f"""
    SET memory_limit = '{MAX_MEMORY // 2}B';
    SET temp_directory = '';
    SET autoload_known_extensions = false;
    SET enable_external_access = false;
    SET disabled_filesystems = 'LocalFileSystem';
    SET lock_configuration = true;
"""


def rows(location: str, sql: str) -> Iterator[str]:
    storage = Storage(location)
    # As on S3, pyarrow then reads the parts, so DuckDB needs no folder opened to it, not even the tables'.
    storage.is_local = False
    with connect(storage, sql) as connection:
        connection.execute(_SEAL)  # before parsing: some pragmas read files as they are parsed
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


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    try:
        for row in rows(sys.argv[1], sys.stdin.buffer.read().decode()):
            sys.stdout.buffer.write(f"{row}\n".encode())
    except FlowstoneError as error:
        sys.stderr.buffer.write(str(error).encode())
        sys.exit(1)


if __name__ == "__main__":
    main()
