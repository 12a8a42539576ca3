"""Which URLs are gone. Each is compared with its last known state, however many snapshots ago that was."""

import functools
from collections.abc import Iterable

from flowstone.events.base import event_id
from flowstone.events.derived import Removal
from flowstone.events.facts import Verdict
from flowstone.events.seed import Options
from flowstone.finish.verdict import GONE, Outcome, is_accident, is_narrower
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.snapshots import REMOVAL_TOPICS, Snapshot, published, reach
from flowstone.urls.identity import url_key

MAX_CARRIED_BYTES = 100_000  # they travel in one event

_SCOPE = ("scope_prefix", "exclude", "subdomains", "no_assets")


def last_known(earlier: Iterable[Snapshot]) -> dict[str, str]:
    """Each URL that is not known to be gone, and the last crawl that had it. Takes the newest first."""
    known: dict[str, str] = {}
    gone: set[str] = set()
    for snapshot in earlier:
        had = dict.fromkeys(published(snapshot.reader), snapshot.crawl_id) | (snapshot.ending.carried or {})
        known = {url: crawl_id for url, crawl_id in had.items() if url not in gone} | known
        if snapshot.ending.carried is not None:
            break
        gone |= snapshot.reader.urls(Removal)
    return known


def removals(
    now: Outcome, verdict: Verdict, known: dict[str, str], reader: CrawlReader
) -> tuple[list[Removal], dict[str, str] | None]:
    """Those to send, and the rest of what the crawl lacks, for `CrawlFinished.carried`.

    A URL is gone if the site says so, or if a good crawl that saw everything found no way to it.
    """
    fetched = now.fetched
    # Another spelling stands for a URL, unless both were known as pages of their own.
    respelled = now.captured.keys() - {url_key(url) for url in known if url in now.urls}
    lacking = {
        url: crawl_id
        for url, crawl_id in known.items()
        if url not in now.urls and (url in now.gone or url_key(url) not in respelled)
    }
    # What failed may have held the only links to the others.
    is_blind = any(is_accident(now.failed[key]) for key in now.failed.keys() & map(url_key, lacking))
    saw_all = verdict == "good" and not (fetched.skipped or now.traps or is_blind)

    @functools.cache
    def is_in_reach(crawl_id: str) -> bool:
        earlier = CrawlReader(reader.storage, crawl_id)
        before = earlier.fetched()
        return before is not None and _reaches(now.reach, reach(before, earlier))

    def is_gone(url: str) -> bool:
        failure = now.failed.get(url_key(url))
        if url in now.gone or (failure and failure.status in GONE):
            return verdict != "suspect"
        return failure is None and saw_all and is_in_reach(lacking[url])

    events = [
        Removal(
            id=event_id(fetched.crawl_id, "removal", topic, url),
            crawl_id=fetched.crawl_id,
            at=fetched.at,
            url=url,
            previous=lacking[url],
            topic=topic,
        )
        for url in sorted(filter(is_gone, lacking))
        for topic in REMOVAL_TOPICS
    ]
    # A URL that was captured and gave nothing this time, as with --no-digests, is still held by consumers.
    settled = published(reader) | {event.url for event in events}
    carried = {url: crawl_id for url, crawl_id in sorted(known.items()) if url not in settled}
    size = sum(len(url) + len(crawl_id) for url, crawl_id in carried.items())
    return events, carried if size <= MAX_CARRIED_BYTES else None


def _reaches(now: Options, before: Options) -> bool:
    return all(getattr(now, name) == getattr(before, name) for name in _SCOPE) and not is_narrower(
        now, before
    )
