"""`flowstone schedule`: the crawls that repeat."""

import json
import time
from typing import Annotated

import typer

from flowstone.cli.options import Broker, Storage, argument, open_client, switch
from flowstone.cli.text import inert, say

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def commands() -> typer.Typer:
    app = typer.Typer(help="List and end the crawls that repeat. --every starts one.", no_args_is_help=True)
    app.command("list")(list_schedules)
    app.command()(remove)
    return app


def list_schedules(
    as_json: Annotated[bool, switch("--json", "Print JSON.")] = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """List the schedules, with when each is next due."""
    with open_client(broker, storage) as client:
        found = client.list_schedules()
    if as_json:
        print(json.dumps([each._asdict() for each in found]))
        return
    for each in found:
        every = next(
            (f"{each.every / size:g}{unit}" for unit, size in _UNITS if not each.every % size),
            f"{each.every:g}s",
        )
        due = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(each.next_at))
        print(inert(f"{each.schedule_id}  every {every}  keep {each.keep or 'all'}  next {due}  {each.url}"))
    if not found:
        say("No schedules.")


def remove(
    schedule: Annotated[str, argument("ID|URL", "The schedule's id, or its first URL.")],
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """End a schedule. Its snapshots stay, and a crawl that is under way goes on."""
    with open_client(broker, storage) as client:
        say(f"Removed schedule {client.remove_schedule(schedule)}.")
