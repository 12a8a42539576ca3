"""Queries and compares past crawls, rebuilds their tables, and gives their space back."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from flowstone.client import commands
from flowstone.client.connection import Connection
from flowstone.events.commands import Delete
from flowstone.settings import Settings

if TYPE_CHECKING:
    import pyarrow as pa

    from flowstone.history.diff import Change
    from flowstone.history.rebuild import Rebuilt
    from flowstone.history.sweep import Swept


def query(
    settings: Settings, sql: str, parameters: Sequence[object] | Mapping[str, object] = ()
) -> "pa.Table":
    """DuckDB SQL over the tables, as an Arrow table: `.to_pandas()` gives a DataFrame. Needs no broker."""
    from flowstone.materialize.results import arrow_result

    return arrow_result(settings.files(), sql, parameters)


def diff(settings: Settings, old: str = "previous", new: str = "last") -> "Iterator[Change]":
    """The pages and records that were added, removed or changed. Needs no broker."""
    from flowstone.history.diff import changes
    from flowstone.materialize.lookup import find_crawl

    storage = settings.files()
    return changes(storage, find_crawl(storage, old), find_crawl(storage, new))


async def delete(client: Connection, crawl: str) -> "Swept":
    """Removes a crawl's rows, archives and bodies. It cancels a paused one, and refuses a running one."""
    from flowstone.history import removal
    from flowstone.history.unfinished import FETCHING, standing
    from flowstone.intake.commands import is_due
    from flowstone.storage.space import spend_reserve

    spend_reserve(client.settings.home)
    crawl_id = await commands.resolve(client, crawl)
    log = await client.log("broker")
    # Done here and not by a worker, which would refuse to start on a full disk.
    found = await standing(log, crawl_id)
    if is_due(Delete(crawl_id=crawl_id), found) and found.state in FETCHING:
        await commands.cancel(client, crawl_id)
    return await removal.delete(log, client.storage, crawl_id)


async def prune(client: Connection, older_than: float, dry_run: bool = False) -> "Swept":
    """Frees the bodies that only crawls use which finished more than that many seconds ago."""
    from flowstone.history import removal

    return await removal.prune(await client.log("broker"), client.storage, time.time() - older_than, dry_run)


async def rebuild(client: Connection) -> "Rebuilt":
    """Writes every table again from the log."""
    from flowstone.history import rebuild

    return await rebuild.rebuild(await client.log("broker"), client.settings.storage)
