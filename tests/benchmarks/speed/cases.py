"""The sites, who crawls each, and the targets."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.speed import sites
from tests.benchmarks.speed.tools import (
    Ours,
    PeerScraping,
    Playwright,
    scraping,
    scrapling,
    scrapy,
    wget_and_zimwriterfs,
)

LATENCY = 0.05
WARM, COLD, SECOND = "Flowstone, warm", "Flowstone, cold", "Flowstone, second crawl"
UNINDEXED, ALWAYS = "Flowstone, `--no-index`", "Flowstone, `--render always`"
ROWS = "Flowstone, rows"
WGET, PLAYWRIGHT = "wget + zimwriterfs", "Playwright"

TOOLS = {
    WARM: Ours(),
    COLD: Ours(is_warm=False),
    SECOND: Ours(is_second=True),
    UNINDEXED: Ours(("--no-index",)),
    ALWAYS: Ours(("--render", "always")),
    WGET: wget_and_zimwriterfs,
    ROWS: scraping,
    "Scrapy, rows": PeerScraping("scrapy"),
    "Scrapling, rows": PeerScraping("scrapling"),
    "Scrapy": scrapy,
    "Scrapling": scrapling,
    PLAYWRIGHT: Playwright(),
    # At "load", a client-rendered page may still be empty.
    "Playwright, network idle": Playwright("networkidle"),
}


class Case(NamedTuple):
    make: Callable[[Path], Path]  # given a new folder, gives the site's root
    tools: tuple[str, ...]
    latency: float = 0


def _python(_):
    return Path("/usr/share/doc/python3.11/html")


def _postgresql(_):
    return Path("/usr/share/doc/postgresql-doc-15/html")


_FETCHERS = (WGET, "Scrapy", "Scrapling")
CASES = {
    "python": Case(_python, (WARM, COLD, SECOND, *_FETCHERS, ALWAYS, PLAYWRIGHT)),
    "postgresql": Case(_postgresql, (WARM, COLD, UNINDEXED, *_FETCHERS)),
    "python-50ms": Case(_python, (WARM, *_FETCHERS), LATENCY),
    "postgresql-50ms": Case(_postgresql, (WARM, *_FETCHERS), LATENCY),
    "client-rendered": Case(
        functools.partial(sites.client_rendered, pages=200), (WARM, "Playwright, network idle")
    ),
    "10k": Case(functools.partial(sites.static, pages=10_000), (WARM, *_FETCHERS)),
    "scraping": Case(
        functools.partial(sites.static, pages=10_000), (ROWS, "Scrapling, rows", "Scrapy, rows")
    ),
    "30k": Case(functools.partial(sites.static, pages=30_000), (WARM, ROWS)),
    "300k": Case(functools.partial(sites.static, pages=300_000), (WARM, ROWS)),
}

# What is compared, as case and tool, and the largest ratio of their wall times for a page.
RATIOS = [
    (("python", WARM), ("python", WGET), 0.5),
    (("python", COLD), ("python", WGET), 0.75),
    (("postgresql", WARM), ("postgresql", WGET), 0.6),
    (("scraping", ROWS), ("scraping", "Scrapling, rows"), 1),
    (("scraping", ROWS), ("scraping", "Scrapy, rows"), 0.4),
    (("python", ALWAYS), ("python", PLAYWRIGHT), 1.2),
    (("300k", WARM), ("30k", WARM), 1.3),
    (("300k", ROWS), ("30k", ROWS), 1.3),
]
