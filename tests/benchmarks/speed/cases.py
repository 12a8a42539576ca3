"""The sites, who crawls each, and the targets."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.speed import sites
from tests.benchmarks.speed.tools import Ours, Playwright, scrapling, scrapy, wget_and_zimwriterfs

LATENCY = 0.05
WARM, COLD, SECOND = "Flowstone, warm", "Flowstone, cold", "Flowstone, second crawl"
UNINDEXED, ALWAYS = "Flowstone, `--no-index`", "Flowstone, `--render always`"
WGET, PLAYWRIGHT = "wget + zimwriterfs", "Playwright"

TOOLS = {
    WARM: Ours(),
    COLD: Ours(is_warm=False),
    SECOND: Ours(is_second=True),
    UNINDEXED: Ours(("--no-index",)),
    ALWAYS: Ours(("--render", "always")),
    WGET: wget_and_zimwriterfs,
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
    "100k": Case(functools.partial(sites.static, pages=100_000), (WARM,)),
}

# What is compared, as case and tool, and the largest ratio of their wall times for a page.
RATIOS = [
    (("python", WARM), ("python", WGET), 0.5),
    (("python", COLD), ("python", WGET), 0.9),
    (("python", WARM), ("python", PLAYWRIGHT), 1 / 8),
    (("postgresql", UNINDEXED), ("postgresql", "Scrapy"), 0.7),
    (("python", ALWAYS), ("python", PLAYWRIGHT), 1.2),
    (("100k", WARM), ("10k", WARM), 1.2),
]
