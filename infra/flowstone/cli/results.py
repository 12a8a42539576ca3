"""`query`, `tail`, `diff` and `dashboard`: look at what crawls gave."""

import contextlib
import json
import os
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from flowstone.cli.options import (
    Broker,
    NoBrowser,
    Port,
    Storage,
    argument,
    flag,
    open_client,
    switch,
)
from flowstone.cli.text import say
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.settings import Settings
from flowstone.storage.whole import whole_file

if TYPE_CHECKING:
    from flowstone.history.diff import Change
    from flowstone.streams.client import Start

Format = Literal["table", "json", "jsonl", "csv", "parquet"]

SIGNS = {"added": "+", "removed": "-", "changed": "~", "failed": "?"}


def query(
    sql: Annotated[str, argument("SQL", 'DuckDB SQL. "show tables" lists the tables.')],
    format: Annotated[
        Format | None, typer.Option(help="Default: the output file's extension, or else table.")
    ] = None,
    output: Annotated[Path | None, flag("FILE", "Default: standard output.", "--output", "-o")] = None,
    storage: Storage = None,
) -> None:
    """Query the results with SQL, during a crawl or after it."""
    from flowstone.materialize.results import write_result

    files = Settings.load(storage=storage).files()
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


def tail(
    topic: Annotated[str, argument("TOPIC", "Such as pages or flowstone.pages.")],
    start: Annotated[
        str, flag("WHERE", "beginning, end, an offset, or an ISO 8601 time.", "--from")
    ] = "beginning",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep waiting for new events.")] = False,
    limit: Annotated[int | None, flag("N", "Stop after this many.", min=1)] = None,
    broker: Broker = None,
) -> None:
    """Print a topic's events as JSON Lines."""
    import asyncio

    from flowstone.streams.topics import CONFIGS, PUBLIC

    settings, position = Settings.load(broker), _position(start)
    short = topic.removeprefix(f"{settings.prefix}.")
    if short not in CONFIGS:
        raise InputError(f"There is no topic {topic!r}. The topics are {', '.join(PUBLIC)}.")
    try:
        asyncio.run(_print(settings, short, position, follow or position == "end", limit))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _position(text: str) -> "Start":

    if text == "beginning":
        return "beginning"
    if text == "end":
        return "end"
    try:
        return int(text) if text.isdecimal() else datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise InputError(
            f"--from {text}: give beginning, end, an offset or a time such as 2030-01-31T12:00Z."
        ) from None


async def _print(settings: "Settings", topic: str, start: "Start", follow: bool, limit: int | None) -> None:

    import msgspec

    from flowstone.client import AsyncClient

    printed = 0
    async with (
        AsyncClient(settings) as client,
        contextlib.aclosing((await client.log("broker")).records([topic], start, follow)) as records,
    ):
        async for record in records:
            try:
                value = msgspec.json.decode(record.value or b"")
            except (ValueError, RecursionError):
                value = {"not_json": (record.value or b"").decode(errors="replace")}
            print(json.dumps(value, separators=(",", ":")), flush=follow)
            printed += 1
            if printed == limit:
                break
    sys.stdout.flush()


def diff(
    old: Annotated[str, argument("OLD", 'A crawl id, "last" or "previous".')],
    new: Annotated[str, argument("NEW", "Likewise.")],
    as_json: Annotated[bool, switch("--json", "Print the changes as a JSON array.")] = False,
    storage: Storage = None,
) -> None:
    """List the pages, files, records and chunks that were added, removed or changed between two crawls."""
    from flowstone.history.diff import Change
    from flowstone.materialize.formats import visible, write_json

    with open_client(storage=storage) as client:
        found = client.diff(old, new)
    counts: Counter[tuple[str, str]] = Counter()
    try:
        with whole_file(None) as out:
            if as_json:
                write_json(Change._fields, found, out)
                return
            for change in found:
                counts[change.kind, change.change] += 1
                out.writelines(f"{visible(line)}\n".encode() for line in _lines(change))
    except BrokenPipeError:
        return  # the reader, such as `head`, has all that it wants
    for kind in (
        "page",
        "record",
        *(each for each in ("file", "chunk") if any(counts[each, how] for how in SIGNS)),
    ):
        shown = [how for how in SIGNS if how != "failed" or counts[kind, how]]
        say(f"{kind.title()}s: " + ", ".join(f"{counts[kind, how]:,} {how}" for how in shown) + ".")


def _lines(change: "Change") -> Iterator[str]:
    sign, old, new = SIGNS[change.change], change.old or {}, change.new or {}
    if change.kind != "record":
        yield " ".join([sign, change.kind, change.url, " > ".join((old | new).get("headings", ()))]).rstrip()
        fields = [name for name in change.fields if name == "title"]
    else:
        values = None if change.fields else _shown(old or new)
        values = f"{values} (healed: {', '.join(change.healed)})" if values and change.healed else values
        yield " ".join(filter(None, [sign, "record", change.site, change.rule, change.key, values]))
        fields = change.fields
    for name in fields:
        yield f"    {name}: {_shown(old.get(name))} -> {_shown(new.get(name))}" + " (healed)" * any(
            path.partition(".")[0] == name for path in change.healed
        )


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def dashboard(
    port: Port = 0,
    no_browser: NoBrowser = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Show crawls, memory and healed fields on a web page, on loopback. Starts no broker."""
    import asyncio
    import webbrowser

    from flowstone.dashboard.server import serve

    def announce(url: str) -> None:
        print(url, flush=True)
        say("Serving the dashboard. Press Ctrl-C to stop.")
        if not no_browser:
            # Any user can read the browser's command line, so that names a private file which leads on.
            launcher = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "dashboard.html")
            launcher.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">')
            threading.Thread(target=webbrowser.open, args=[launcher.as_uri()], daemon=True).start()

    settings = Settings.load(broker, storage)
    store = settings.files()
    if storage and store.is_local and not os.path.isdir(store.root):
        raise InputError(f"--storage {storage} is not a folder.")
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as cleanup:
        asyncio.run(serve(settings, port, announce))
