"""`delete`, `prune` and `rebuild`: give storage back, and recreate the tables."""

from typing import TYPE_CHECKING, Annotated

from flowstone.cli.options import (
    Broker,
    Crawl,
    Storage,
    flag,
    open_client,
    switch,
)
from flowstone.cli.text import byte_size, say
from flowstone.events.errors import InputError
from flowstone.settings.quantities import counted, duration

if TYPE_CHECKING:
    from flowstone.history.sweep import Swept

MAX_CRAWLS_SHOWN = 5


def delete(
    crawl: Crawl,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Remove a crawl's rows, archives and bodies, tell consumers, and cut it out of the log."""
    with open_client(broker, storage) as client:
        swept = client.delete(crawl)
    say(f"Deleted crawl {swept.crawl_id}.")
    _report(swept, "Freed")
    if swept.remaining:
        topics = ", ".join(f"{topic} {count:,}" for topic, count in swept.remaining.items())
        say(f"Of its events, {sum(swept.remaining.values()):,} remain in Kafka: {topics}.")
        say("They stand behind events that are still needed, and go when those crawls are deleted.")
    else:
        say("Its events are cut from Kafka.")
    say("What memory learned from it remains, and so do copies of its archive.")


def prune(
    older_than: Annotated[str, flag("AGE", "Since the crawl finished, such as 90m, 12h, 30d or 8w.")],
    dry_run: Annotated[bool, switch("--dry-run", "Only say what would be freed.")] = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Free the bodies that only old crawls use. Their tables and archives stay."""
    if not older_than.strip()[-1:].isalpha():  # Whoever meant 30 days must not lose all that is 30 s old.
        raise InputError(f"--older-than {older_than}: give a number and s, m, h, d or w, such as 30d.")
    with open_client(broker, storage) as client:
        swept = client.prune(duration(older_than), dry_run)
    say(f"{counted(swept.outdated, 'crawl')} finished more than {older_than} ago.")
    _report(swept, "Would free" if dry_run else "Freed")


def rebuild(broker: Broker = None, storage: Storage = None) -> None:
    """Recreate every table from the log, after its files were deleted or damaged."""
    with open_client(broker, storage) as client:
        done = client.rebuild()
    say(f"Rebuilt the tables of {counted(done.crawls, 'crawl')} from {counted(done.events, 'event')}.")
    if done.passed_over:
        say(f"Passed over {counted(done.passed_over, 'message')} that no table can take.")
    if done.strangers:
        say(f"Kept {counted(done.strangers, 'Parquet file')} of crawls that this broker's log does not have.")
    if done.lost:
        say(f"Removed {counted(done.lost, 'damaged Parquet file')} that this broker's log cannot replace.")


def _report(swept: "Swept", verb: str) -> None:
    if swept.unfinished:
        names = ", ".join(swept.unfinished[:MAX_CRAWLS_SHOWN])
        say(f"Spared every body for {counted(len(swept.unfinished), 'unfinished crawl')}: {names}.")
    else:
        say(f"{verb} {swept.bodies:,} {'body' if swept.bodies == 1 else 'bodies'}, {byte_size(swept.bytes)}.")
    if swept.interrupted:
        say("Spared the rest, because a crawl began meanwhile.")
    if swept.unfinished or swept.interrupted:
        say("Such a crawl may use any body. Let it finish or cancel it, then run `flowstone prune`.")
