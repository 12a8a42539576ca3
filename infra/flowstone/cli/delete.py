"""`delete` and `prune`: give storage back."""

import re
import time
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli import options
from flowstone.cli.text import byte_size, counted, say
from flowstone.events.errors import InputError

if TYPE_CHECKING:
    from flowstone.history.sweep import Swept

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
MAX_CRAWLS_SHOWN = 5


def delete(
    crawl: options.Crawl,
    broker: options.Broker = None,
    storage: options.Storage = None,
) -> None:
    """Remove a crawl's rows, archives and bodies, tell consumers, and cut it out of the log."""
    from flowstone.client.connection import with_client
    from flowstone.history import removal
    from flowstone.materialize.lookup import find_crawl
    from flowstone.settings import Settings
    from flowstone.storage.files import Storage
    from flowstone.storage.space import spend_reserve

    settings = Settings.load(broker, storage)
    spend_reserve(settings.home)
    files = Storage(settings.storage)
    crawl_id = find_crawl(files, crawl)
    swept = with_client(settings, lambda client: removal.delete(client, files, crawl_id))
    say(f"Deleted crawl {crawl_id}.")
    _report(swept, "Freed")
    if swept.remaining:
        topics = ", ".join(f"{topic} {count:,}" for topic, count in swept.remaining.items())
        say(f"Of its events, {sum(swept.remaining.values()):,} remain in Kafka: {topics}.")
        say("They stand behind events that are still needed, and go when those crawls are deleted.")
    else:
        say("Its events are cut from Kafka.")
    say("What memory learned from it remains, and so do copies of its archive.")


def prune(
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="Since the crawl finished, such as 90m, 12h, 30d or 8w.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be freed.")] = False,
    broker: options.Broker = None,
    storage: options.Storage = None,
) -> None:
    """Free the bodies that only old crawls use. Their tables and archives stay."""
    from flowstone.client.connection import with_client
    from flowstone.history import removal
    from flowstone.settings import Settings
    from flowstone.storage.files import Storage
    from flowstone.storage.space import spend_reserve

    age = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])", older_than)
    if not age:
        raise InputError(f"--older-than {older_than}: give a number and s, m, h, d or w, such as 30d.")
    before = time.time() - float(age[1]) * UNITS[age[2]]
    settings = Settings.load(broker, storage)
    spend_reserve(settings.home)
    files = Storage(settings.storage)
    swept = with_client(settings, lambda client: removal.prune(client, files, before, dry_run))
    say(f"{counted(swept.outdated, 'crawl')} finished more than {older_than} ago.")
    _report(swept, "Would free" if dry_run else "Freed")


def _report(swept: "Swept", verb: str) -> None:
    if swept.unfinished:
        names = ", ".join(swept.unfinished[:MAX_CRAWLS_SHOWN])
        say(f"Spared every body for {counted(len(swept.unfinished), 'unfinished crawl')}: {names}.")
    else:
        say(f"{verb} {swept.bodies:,} {'body' if swept.bodies == 1 else 'bodies'}, {byte_size(swept.bytes)}.")
    if swept.interrupted:
        say("Spared the rest, because a crawl began meanwhile.")
    if swept.unfinished or swept.interrupted:
        say("Such a crawl may use any body. Run `flowstone prune` when it has finished.")
