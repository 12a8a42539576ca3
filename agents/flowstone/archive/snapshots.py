"""A crawl as one of a series: which came before it, what that one captured, and what has gone since."""

import contextlib

from flowstone.events.base import event_id
from flowstone.events.derived import Removal
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Asset, CrawlFetched, Failure, Page
from flowstone.events.work import Captured
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.files import Storage
from flowstone.urls.identity import url_key

_SHARED = ("status", "headers", "media_type", "charset", "sha256", "bytes")
_NARROWING = ("scope_prefix", "exclude", "subdomains", "max_depth", "no_sitemaps", "session", "render")


def point(storage: Storage, fetched: CrawlFetched) -> None:
    """Records a finished crawl as the latest snapshot of its seeds."""
    storage.write(_pointer(fetched.urls), fetched.crawl_id.encode())


def latest(storage: Storage, urls: tuple[str, ...]) -> CrawlFetched | None:
    """None also where it has been deleted."""
    with contextlib.suppress(FileNotFoundError):
        return CrawlReader(storage, storage.read(_pointer(urls)).decode(errors="replace")).fetched()
    return None


def captures(storage: Storage, crawl_id: str) -> dict[str, Captured]:
    """By URL. Damaged tables only cost the downloads that they would have spared."""
    reader, found = CrawlReader(storage, crawl_id), {}
    try:
        for each in (*reader.events(Asset), *reader.events(Page)):
            names = (*_SHARED, "title", "rendered_sha256", "static") if isinstance(each, Page) else _SHARED
            fields = {name: getattr(each, name) for name in names}
            found[each.url] = Captured(**fields, is_page=isinstance(each, Page))
    except OutageError:
        raise
    except FlowstoneError:
        return {}
    return found


def removals(
    fetched: CrawlFetched, captured: set[str], failures: list[Failure], storage: Storage
) -> list[Removal]:
    """A page is gone if the site says so, or if a crawl that saw everything found no way to it."""
    previous = CrawlReader(storage, fetched.options.previous or "")
    if fetched.options.previous in (None, fetched.crawl_id) or (before := previous.fetched()) is None:
        return []
    is_alike = all(getattr(before.options, name) == getattr(fetched.options, name) for name in _NARROWING)
    is_alike &= (before.options.rulebook is None) == (fetched.options.rulebook is None)
    saw_all = is_alike and not fetched.skipped and not any(failure.curable for failure in failures)
    present = set(map(url_key, captured))
    statuses = {url_key(failure.url): failure.status for failure in failures if failure.url}
    return [
        Removal(
            id=event_id(fetched.crawl_id, "removal", topic, page.url),
            crawl_id=fetched.crawl_id,
            at=fetched.at,
            url=page.url,
            previous=before.crawl_id,
            topic=topic,
        )
        for page in previous.events(Page)
        if (key := url_key(page.url)) not in present
        and (statuses[key] in (404, 410) if key in statuses else saw_all)
        for topic in ("pages", "records", "digests")
    ]


def _pointer(urls: tuple[str, ...]) -> str:
    return f"snapshots/{event_id(*sorted(urls))}"
