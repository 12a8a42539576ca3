"""A crawl as one of a series: those with the same seeds, and what each captured."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.derived import Digest, Extraction, RuleUsed
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Asset, CrawlFetched, CrawlFinished, Failure, Page
from flowstone.events.seed import Options, Seed
from flowstone.events.work import Captured
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.files import Storage

REMOVAL_TOPICS = ("pages", "records", "digests", "chunks")

_STEERING = ("follow", "request", "next", "actions", "detail")
_SHARED = ("status", "headers", "media_type", "charset", "sha256", "bytes")
_OF_PAGES = ("title", "rendered_sha256", "static", "patch_sha256", "damage")


@dataclass(frozen=True)
class Snapshot:
    fetched: CrawlFetched
    ending: CrawlFinished
    reader: CrawlReader

    @property
    def crawl_id(self) -> str:
        return self.fetched.crawl_id


def reach(fetched: CrawlFetched, reader: CrawlReader) -> Options:
    """The crawl's options, in which `rulebook` stands only for what its rules follow."""
    rules = (rule.definition for rule in reader.events(RuleUsed, fetched.crawl_id))
    steps = ((rule.get("match"), *filter(None, map(rule.get, _STEERING))) for rule in rules)
    follows = sorted(str(each) for each in steps if len(each) > 1)
    return replace(fetched.options, rulebook=event_id(*follows) if follows else None)


def append(storage: Storage, fetched: CrawlFetched) -> None:
    """Records a finished crawl as the newest of its series."""
    if fetched.crawl_id not in (known := _listed(storage, fetched.series)):
        replace_series(storage, fetched.series, [*known, fetched.crawl_id])


def replace_series(storage: Storage, urls: Iterable[str], crawl_ids: Iterable[str]) -> None:
    """Oldest first."""
    storage.write(_index(urls), "\n".join(crawl_ids).encode())


def series(storage: Storage, urls: Iterable[str], before: str | None = None) -> Iterator[Snapshot]:
    """Newest first, read as far as they are asked for. Deleted crawls are left out."""
    crawl_ids = _listed(storage, urls)
    for crawl_id in reversed(crawl_ids[: crawl_ids.index(before)] if before in crawl_ids else crawl_ids):
        reader = CrawlReader(storage, crawl_id)
        if (fetched := reader.fetched()) and (ending := reader.ending()):
            yield Snapshot(fetched, ending, reader)


def latest(storage: Storage, urls: Iterable[str]) -> CrawlFetched | None:
    return next((snapshot.fetched for snapshot in series(storage, urls)), None)


def baseline(snapshots: Iterable[Snapshot]) -> Snapshot | None:
    """The newest good one. Until there is one, the fullest that is not suspect."""
    others = []
    for snapshot in snapshots:
        if snapshot.ending.is_good:
            return snapshot
        if snapshot.ending.state == "finished":
            others.append(snapshot)
    return max(others, key=lambda each: each.ending.pages, default=None)


def predecessor(storage: Storage, urls: tuple[str, ...], seed: Seed) -> CrawlFetched | None:
    """The crawl that a seed continues, or else the snapshot that it is measured against."""
    if seed.extend:
        named = CrawlReader(storage, seed.crawl_id).fetched() if seed.crawl_id else None
        return named if named and set(named.series) == set(urls) else latest(storage, urls)
    found = baseline(series(storage, urls))
    return found.fetched if found else latest(storage, urls)


def captures(storage: Storage, crawl_id: str) -> dict[str, Captured]:
    """By URL, those that are whole. Damaged tables only cost the downloads that they would have spared."""
    reader, found = CrawlReader(storage, crawl_id), {}
    try:
        damaged = {
            (each.url, each.round) for each in reader.events(Failure) if each.derivation and each.curable
        }
        for each in (*reader.events(Asset), *reader.events(Page)):
            if (each.url, each.round) not in damaged and not getattr(each, "unrendered", None):
                names = (*_SHARED, *_OF_PAGES) if isinstance(each, Page) else _SHARED
                fields = {name: getattr(each, name) for name in names}
                found[each.url] = Captured(**fields, is_page=isinstance(each, Page))
    except OutageError:
        raise
    except FlowstoneError:
        return {}
    return found


def _listed(storage: Storage, urls: Iterable[str]) -> list[str]:
    with contextlib.suppress(FileNotFoundError):
        return storage.read(_index(urls)).decode(errors="replace").split()
    return []


def _index(urls: Iterable[str]) -> str:
    return f"snapshots/{event_id(*sorted(urls))}"


def published(reader: CrawlReader) -> set[str]:
    """The URLs for which a consumer of `REMOVAL_TOPICS` may hold something of this crawl."""
    return reader.urls(Page) | reader.urls(Digest) | reader.urls(Extraction)
