"""What an archive says of its own crawl, so that it can be audited where only the file exists.

It holds facts and no verdicts. It has no time and no crawl id, and its lists are sorted and bounded.
"""

import hashlib
import heapq
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

import msgspec

from flowstone.archive.contents import Catalog, Contents
from flowstone.urls.scope import Scope

NAME = "CrawlRecord"
VERSION = 1
LIST_BYTES = 4 << 20
MAX_BYTES = 10 * LIST_BYTES
MAX_PAGES = 500
EMPTY = "the site serves it empty"
LEFT_OUT = "left out"  # opens the reason for a file that is absent on purpose

_MAX_REASON = 300
_MAX_HOPS = 32

T = TypeVar("T")


class Gap(msgspec.Struct, frozen=True, omit_defaults=True, order=True):
    url: str
    reason: str
    curable: bool = False
    referrer: str = ""


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    version: int
    seeds: tuple[str, ...] = ()
    scopes: tuple[Scope, ...] = ()
    exclude: tuple[str, ...] = ()
    no_assets: bool = False
    no_render: bool = False
    max_depth: int | None = None
    budgets: tuple[str, ...] = ()  # those in force, if they left any URL unfetched
    unfinished: bool = False  # packed before the crawl ended
    folder: bool = False  # packed from files, with no crawl
    nofollow: bool = False  # links that say so were not followed
    nofollow_pages: tuple[str, ...] = ()  # the paths of pages that ask it for all their links
    gaps: tuple[Gap, ...] = ()
    unrendered: tuple[tuple[str, str], ...] = ()  # a page's path, and why a browser did not draw it whole
    damaged: tuple[tuple[str, str], ...] = ()  # a page's path, and what it lacks besides
    dropped: tuple[tuple[str, str], ...] = ()  # an embedded file's URL, and an entry that lost it
    redirects: tuple[tuple[str, str], ...] = ()  # the hops that lead to no entry
    pages: tuple[tuple[str, str], ...] = ()  # path and URL: the main page, then others in the order of a hash
    omitted: int = 0  # items that these lists had no room for


def record(contents: Contents, catalog: Catalog, dropped: Mapping[str, str], main: str) -> bytes:
    options, omitted = contents.options, 0

    def fitted(items: Iterable[T]) -> tuple[T, ...]:
        nonlocal omitted
        kept, size = [], 0
        for item in items:
            size += len(msgspec.json.encode(item)) + 1
            if size <= LIST_BYTES:
                kept.append(item)
            else:
                omitted += 1
        return tuple(kept)

    seeds = sorted(set(contents.seeds))
    scopes = (Scope.of(seed, options, _final_url(seed, contents.redirects, catalog)) for seed in seeds)
    budgets = ("max_pages", "max_bytes", "max_time") if contents.skipped else ()
    pages = heapq.nsmallest(
        MAX_PAGES,
        ((item.path, item.document.url) for item in catalog.items if item.is_page),
        key=lambda page: (page[0] != main, hashlib.sha256(page[0].encode()).digest()),
    )
    obeys = not (options.no_robots_tags or contents.serve)
    unrendered = sorted((item.path, why) for item in catalog.items if (why := item.document.unrendered))
    return msgspec.json.encode(
        Record(
            version=VERSION,
            seeds=fitted(seeds),
            scopes=fitted(dict.fromkeys(scopes)),
            exclude=fitted(sorted(options.exclude)),
            no_assets=options.no_assets,
            no_render=options.render == "never",
            max_depth=options.max_depth,
            budgets=tuple(name for name in budgets if getattr(options, name) is not None),
            unfinished=contents.unfinished,
            folder=contents.serve is not None,
            nofollow=obeys,
            nofollow_pages=fitted(
                sorted(item.path for item in catalog.items if obeys and item.document.nofollow)
            ),
            unrendered=fitted((path, reason[:_MAX_REASON]) for path, reason in unrendered),
            damaged=fitted(
                sorted((i.path, why[:_MAX_REASON]) for i in catalog.items if (why := i.document.damage))
            ),
            gaps=fitted(sorted(set(_gaps(contents, catalog)), key=lambda gap: (not gap.curable, gap))),
            dropped=fitted(sorted(dropped.items())),
            redirects=fitted((source, contents.redirects[source]) for source in catalog.dead_redirects),
            pages=fitted(pages),
            omitted=omitted,
        )
    )


def _gaps(contents: Contents, catalog: Catalog) -> Iterator[Gap]:
    for failure in contents.failures:
        if failure.url and failure.url.startswith(("http://", "https://")) and not catalog.find(failure.url):
            yield Gap(failure.url, failure.reason[:_MAX_REASON], failure.curable, failure.referrer or "")
    yield from (Gap(url, EMPTY) for url in catalog.empty if not catalog.find(url))


def _final_url(seed: str, redirects: Mapping[str, str], catalog: Catalog) -> str:
    url = seed
    for _ in range(_MAX_HOPS):
        item = catalog.find(url)
        # A site that sends us round once to set a cookie ends where it began.
        if url not in redirects or (item and item.document.url == url):
            break
        url = redirects[url]
    return url if url.startswith(("http://", "https://")) else seed
