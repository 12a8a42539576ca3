"""Tells consumers that a deleted crawl's results are void, and gives them back what those had replaced."""

from collections import defaultdict
from collections.abc import Iterator

from flowstone.events.base import Event, event_id
from flowstone.events.derived import Digest, Record, Removal
from flowstone.materialize.database import reading
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.snapshots import REMOVAL_TOPICS, published
from flowstone.storage.files import Storage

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
        restored: list[Record | Digest] = [*reader.events(Record, reader.shown())]
        restored += reader.events(Digest, reader.shown())
        yield from (event for event in restored if event.url in held)
