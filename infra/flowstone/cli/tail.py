"""`tail`: print a topic as JSON Lines."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli.options import Broker
from flowstone.events.errors import InputError

if TYPE_CHECKING:
    from flowstone.settings import Settings
    from flowstone.streams.client import Start


def tail(
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="Such as pages or flowstone.pages.")],
    start: Annotated[
        str, typer.Option("--from", metavar="WHERE", help="beginning, end, an offset, or an ISO 8601 time.")
    ] = "beginning",
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep waiting for new events.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many.")] = None,
    broker: Broker = None,
) -> None:
    """Print a topic's events as JSON Lines."""
    import asyncio

    from flowstone.settings import Settings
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
    from datetime import datetime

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
    import contextlib
    import json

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
