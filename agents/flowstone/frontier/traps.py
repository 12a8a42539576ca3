"""Recognizes URL spaces that never end. A series goes on while its pages bring new content."""

from collections.abc import Iterable

from flowstone.events.base import event_id
from flowstone.events.seed import Options
from flowstone.events.work import Captured
from flowstone.frontier import duplicates
from flowstone.frontier.crawl import Crawl
from flowstone.frontier.records import Entry
from flowstone.urls.identity import split
from flowstone.urls.series import is_sequel, place

MAX_SEGMENTS = 64
MAX_ECHOES = 3
MAX_VARIANT_LENGTH = 2000
# In multiples of --max-variants. Generated text is always new, so only its amount gives it away.
MAX_CHAIN = 10
MAX_MAZE = 10
MAX_SERIES = 100
MAX_SITEMAPS = 50
# Once a crawl knows this many passages, a page adds only a few, so that memory follows the number of pages.
ALL_PASSAGES_UNTIL = 100_000
FEW_PASSAGES = 8

_RAISE = "(--max-variants raises this)"


def read(crawl: Crawl, entry: Entry, captured: Captured) -> None:
    """Notes what a page brings that the crawl has not seen. The caller writes the entry."""
    new = [passage for passage in captured.passages if passage not in crawl.passages]
    entry.passages += tuple(new if len(crawl.passages) < ALL_PASSAGES_UNTIL else new[:FEW_PASSAGES])
    entry.fingerprint = duplicates.fingerprint(captured)
    entry.rendered_fingerprint = "" if captured.static else captured.rendered_fingerprint


def lineage(url: str, links: Iterable[str], inherited: tuple[str, int]) -> tuple[str, int]:
    """The shape of a page's links into folders below it, and how many ancestors in a row had it.

    A server that answers every path with one page gives the same shape at every level.
    """
    folder = _folder(url)
    below = sorted(link[len(folder) :] for link in links if _descends(url, link))
    shape = event_id(*below)[:8] if below else ""
    return shape, inherited[1] + 1 if shape and shape == inherited[0] else 0


def is_cross_link(source: Entry, known: Entry) -> bool:
    """Whether two far parts of a series meet, as they do in a wiki and not in a generated maze."""
    is_near = known is source or known.url == source.referrer or known.referrer == source.url
    return known.chain > 1 and not is_near and place(known.url) == place(source.url)


def of_link(crawl: Crawl, source: Entry, new: Entry, shape: tuple[str, int]) -> tuple[str, str] | None:
    """Places a new link in its series. If that is a trap: its name, and the reason to give."""
    limit, here = crawl.options.max_variants, place(new.url)
    is_variant, follows = here == place(source.url), is_sequel(source.url, new.url)
    is_copy = source.content in crawl.contents
    if new.followed:
        # A rule may lead anywhere, but not for ever through pages that are all the same.
        new.copy_of = source.content if is_copy else ""
    else:
        new.is_variant = is_variant and not source.passages
        new.run = source.run + (not source.passages) if follows else 0
        new.chain = source.chain + 1 if is_variant or follows else 0
        new.copy_of = source.content if is_copy and not new.chain else ""
        if _descends(source.url, new.url):
            new.lineage = shape
    if new.copy_of and crawl.copies[new.copy_of] >= limit:
        return new.copy_of, f"one page, under ever new addresses, links to over {limit} more {_RAISE}"
    reason = None if new.followed else _reason(crawl, new, here, is_variant)
    return (new.lineage[0] or here, reason) if reason else None


def of_nested(crawl: Crawl, new: Entry) -> tuple[str, str] | None:
    """The same for sitemaps, frames and stylesheets, each of which can name any number of its kind."""
    limit, budget = crawl.options.max_variants, crawl.budgets[new.seed]
    if new.is_deeply_nested and budget.deeply_nested >= limit + budget.pages:
        reason = f"over {limit} sitemaps, frames or stylesheets that only others of their kind name"
    elif new.purpose == "sitemap" and budget.sitemaps >= MAX_SITEMAPS * limit:
        reason = f"over {MAX_SITEMAPS * limit} sitemaps"
    else:
        return None
    return f"{new.purpose} {new.seed}", f"{reason} {_RAISE}"


def _reason(crawl: Crawl, new: Entry, here: str, is_variant: bool) -> str | None:
    limit = crawl.options.max_variants
    if new.lineage[1] >= MAX_ECHOES or split(new.url).path.count("/") > MAX_SEGMENTS:
        return "the same relative links lead one folder deeper without end"
    if is_variant and (len(new.url) > MAX_VARIANT_LENGTH or "%25252525" in new.url):
        return "the page links to itself with an ever longer query"
    if new.is_variant and crawl.variants[here] >= limit:
        return f"the page links to over {limit} variants of itself, with nothing new {_RAISE}"
    if new.run > limit:
        return f"a chain of over {limit} numbered pages, with nothing new {_RAISE}"
    if new.chain > MAX_CHAIN * limit or new.depth > MAX_CHAIN * max(limit, Options().max_variants):
        return f"a chain of over {MAX_CHAIN * limit} pages {_RAISE}"
    most = limit * (MAX_SERIES if 2 * crawl.cross_links[here] >= limit else MAX_MAZE)
    if is_variant and new.chain > 1 and crawl.series[here] >= most:
        return f"over {most} variants of one page lead to ever more {_RAISE}"
    return None


def _descends(url: str, link: str) -> bool:
    folder = _folder(url)
    return link.startswith(folder) and len(_folder(link)) > len(folder)


def _folder(url: str) -> str:
    address = url.partition("?")[0]
    return address[: address.rindex("/") + 1]
