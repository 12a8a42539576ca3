"""Sitemaps are read as pages are needed, so a small crawl of a large site stays small."""

from flowstone.frontier.crawl import Crawl
from flowstone.frontier.records import Entry

MAX_AHEAD = 10_000  # waiting pages, at which no further sitemap is read
SLACK = 1000  # URLs taken beyond a page budget, since some will fail
ALWAYS_READ = 3  # so that a small site which just fits its budget is known to be whole
MAX_READS = 50  # of one sitemap, whose URLs keep failing


def is_needed(crawl: Crawl, sitemap: Entry) -> bool:
    budget, limit = crawl.budgets[sitemap.seed], crawl.options.max_pages
    if crawl.shares_host(sitemap.seed):
        return True
    if limit is None:
        return budget.open_pages < MAX_AHEAD
    if budget.leased_sitemaps:
        return False
    is_early = budget.sitemaps - budget.open_sitemaps < ALWAYS_READ and budget.open_pages < SLACK
    return budget.open_pages < min(limit - budget.pages, MAX_AHEAD) or (is_early and not sitemap.unread)


def is_surplus(crawl: Crawl, new: Entry) -> bool:
    """For a page or a sitemap that a sitemap lists: whether its seed has enough of them waiting."""
    budget, limit = crawl.budgets[new.seed], crawl.options.max_pages
    waiting = budget.open_pages if new.purpose == "page" else budget.open_sitemaps
    return limit is not None and waiting >= limit - budget.pages + SLACK


def is_worth_rereading(crawl: Crawl, sitemap: Entry) -> bool:
    return bool(sitemap.unread) and sitemap.answered < MAX_READS and not crawl.shares_host(sitemap.seed)
