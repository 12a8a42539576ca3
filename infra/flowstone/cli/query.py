"""`flowstone query`: SQL over the tables, with no broker."""

import os
from pathlib import Path
from typing import Annotated, Literal, get_args

import typer

from flowstone.cli import options
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.storage.whole import whole_file

Format = Literal["table", "json", "jsonl", "csv", "parquet"]


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help='DuckDB SQL. "show tables" lists the tables.')],
    format: Annotated[
        Format | None, typer.Option(help="Default: the output file's extension, or else table.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    storage: options.Storage = None,
) -> None:
    """Query the results with SQL, during a crawl or after it."""
    from flowstone.materialize.results import write_result
    from flowstone.settings import Settings
    from flowstone.storage.files import Storage

    files = Storage(Settings.load(storage=storage).storage)
    if storage and files.is_local and not os.path.isdir(files.root):
        raise InputError(f"--storage {storage} is not a folder.")
    if any("\ud800" <= character <= "\udfff" for character in sql):
        raise InputError("The query is not valid UTF-8.")
    extension = output.suffix.lower().removeprefix(".") if output else None
    chosen = format or (extension if extension and extension in get_args(Format) else "table")
    try:
        with whole_file(output) as out:
            if chosen == "parquet" and out.isatty():
                raise InputError("Parquet is binary and would garble the terminal. Add -o FILE, or a pipe.")
            write_result(files, sql, chosen, out)
    except BrokenPipeError:
        pass  # the reader, such as `head`, has all that it wants
    except OSError as error:
        raise FlowstoneError(f"Cannot write {output or 'the result'}: {error.strerror}.") from None
