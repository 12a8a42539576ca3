"""Deleting a crawl, and pruning old ones. Each step can be repeated, and the next command does so."""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Iterator

from flowstone.events import codec
from flowstone.events.base import Event, event_id
from flowstone.events.derived import Archive, Chunk, Digest, Record, Removal
from flowstone.events.errors import InputError
from flowstone.events.facts import CrawlDeleted
from flowstone.history.ledger import Ledger
from flowstone.history.sweep import ORPHANS, Swept, sweep
from flowstone.history.trim import remaining, trim
from flowstone.materialize import catalog, shared, snapshots
from flowstone.materialize.database import reading
from flowstone.materialize.parts import crawl_folder, list_files
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.snapshots import REMOVAL_TOPICS, published
from flowstone.materialize.tables import OUTLIVE_A_CRAWL, STORED
from flowstone.materialize.usage import bodies_of
from flowstone.storage.files import Storage
from flowstone.streams.client import Client

# The newest word on each URL, of this crawl and of any other. A removal has no crawl to go back to.
_LAST_WORDS = """
    SELECT url, max(said) FILTER (crawl_id = $1), max(said) FILTER (crawl_id != $1),
           arg_max_null(holder, said) FILTER (crawl_id != $1)
    FROM (
        SELECT url, crawl_id, fetched_at AS said, crawl_id AS holder FROM pages
        UNION ALL SELECT url, crawl_id, fetched_at, crawl_id FROM assets
        UNION ALL SELECT removals.url, crawl_id, finished_at, NULL FROM removals JOIN crawls USING (crawl_id)
    )
    WHERE url IN (SELECT unnest($2::VARCHAR[]))
    GROUP BY url
"""


def retractions(storage: Storage, crawl_id: str, now: float) -> Iterator[Event]:
    """To be sent in order."""
    urls = sorted(published(CrawlReader(storage, crawl_id)))
    with reading(storage, _LAST_WORDS) as connection:
        words = sorted(connection.execute(_LAST_WORDS, [crawl_id, urls]).fetchall())
    older: dict[str, set[str]] = defaultdict(set)
    for url, ours, theirs, holder in words:
        if ours is None or (theirs is not None and theirs > ours):
            continue
        if holder:
            older[holder].add(url)
        for topic in REMOVAL_TOPICS:
            if topic != "pages" or not holder:
                unique = event_id(crawl_id, "deleted", topic, url)
                yield Removal(
                    id=unique,
                    crawl_id=crawl_id,
                    at=now,
                    url=url,
                    previous=crawl_id,
                    topic=topic,
                    deleted=True,
                )
    for holder, held in older.items():
        reader = CrawlReader(storage, holder)
        restored: list[Record | Digest | Chunk] = [*reader.events(Record, reader.shown())]
        restored += (*reader.events(Digest, reader.shown()), *reader.events(Chunk, reader.shown()))
        yield from (event for event in restored if event.url in held)


async def delete(client: Client, storage: Storage, crawl_id: str) -> Swept:
    ledger = await Ledger.read(client)
    if crawl_id in ledger.unfinished:
        raise InputError(f"Crawl {crawl_id} is not finished. Let it end, or cancel it.")
    if crawl_id not in ledger.crawls and crawl_id not in ledger.deleted:
        raise InputError(
            f"The log at {client.cluster.address} has no crawl {crawl_id}. Give the --broker that it ran on."
        )
    deleted = CrawlDeleted(id=event_id(crawl_id, "deleted"), crawl_id=crawl_id, at=time.time())
    # First, while the tables still say what it had: a `delete` that is killed here can be run again.
    await client.send_all(retractions(storage, crawl_id, deleted.at))
    await client.bus.send([deleted])
    ledger.deleted[crawl_id] = deleted
    await asyncio.to_thread(_clear, storage, ledger)
    await trim(client, ledger)
    swept = await sweep(client, storage)
    swept.crawl_id, swept.remaining = crawl_id, await remaining(client, crawl_id)
    return swept


async def prune(client: Client, storage: Storage, before: float, dry_run: bool) -> Swept:
    if not dry_run:
        _clear(storage, ledger := await Ledger.read(client))
        await trim(client, ledger)
    return await sweep(client, storage, before, dry_run)


def folders_of(crawl_id: str) -> list[str]:
    return sorted(crawl_folder(codec.tag(kind), crawl_id) for kind in STORED - OUTLIVE_A_CRAWL)


def _clear(storage: Storage, ledger: Ledger) -> None:
    """Removes what is left of the deleted crawls, apart from their bodies, which it lists for a sweep."""
    left = {id: [part for f in folders_of(id) for part in list_files(storage, f)] for id in ledger.deleted}
    tags = [codec.tag(kind) for kind in STORED - OUTLIVE_A_CRAWL]
    sharing = {id for tag in tags for _, held in shared.holding(storage, tag, left) for id in held}
    left = {crawl_id: parts for crawl_id, parts in left.items() if parts or crawl_id in sharing}
    if not left:
        return
    bereft = {frozenset(each.series) for each in ledger.fetched.values() if each.crawl_id in left}
    for urls, crawl_ids in ledger.series().items():
        if urls in bereft:
            snapshots.replace_series(storage, urls, crawl_ids)
    for crawl_id, parts in left.items():
        with storage.create(f"{ORPHANS}/{event_id(crawl_id, time.time())}") as file:
            for sha256 in bodies_of(storage, crawl_id):
                file.write(f"{sha256}\n".encode())
        # Only the file's name is taken from the event, so nothing outside archives/ can be named.
        names = {each.path.rpartition("/")[2] for each in CrawlReader(storage, crawl_id).events(Archive)}
        stored = [f"archives/{i.base_name}" for i in storage.listing("archives") if i.base_name in names]
        for name in itertools.chain(stored, parts):
            storage.remove(name)
        for folder in folders_of(crawl_id):
            storage.remove_if_empty(folder)
    for tag in tags:
        shared.drop(storage, tag, sharing)
    catalog.publish(storage)
