"""Turns a seed into the start of a crawl: its URLs cleaned, and private ones opened or refused."""

import asyncio

from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.errors import FlowstoneError
from flowstone.events.seed import Seed
from flowstone.events.work import Start
from flowstone.fetch.guard import Guard
from flowstone.urls.identity import seed_url, site_of, split, without_fragment
from flowstone.urls.scope import Scope

PRIVATE = "a private address, which this worker refuses. Start it with --allow-private"


def checked_urls(seed: Seed) -> tuple[str, ...]:
    """Raises InputError for a seed that no worker could accept."""
    urls = tuple(dict.fromkeys(map(seed_url, seed.all_urls)))
    if seed.render == "never":  # With no browser, every route is the same page.
        urls = tuple(dict.fromkeys(map(without_fragment, urls)))
    Scope.of(urls[0], seed.options)
    return urls


async def start(seed: Seed, crawl_id: str, at: float, guard: Guard, allow_private: bool) -> Start:
    urls = checked_urls(seed)
    hosts = {split(url).host: url for url in urls}
    verdicts = await asyncio.gather(*(_is_private(guard, url) for url in hosts.values()))
    private_hosts = {host for host, is_private in zip(hosts, verdicts, strict=True) if is_private}
    private = tuple(url for url in urls if split(url).host in private_hosts)
    return Start(
        id=event_id(crawl_id, "start", at),
        crawl_id=crawl_id,
        at=at,
        site=site_of(urls[0]),
        urls=urls,
        private=private if allow_private else (),
        refused={} if allow_private else dict.fromkeys(private, PRIVATE),
        options=replace(seed.options, rulebook=None),
    )


async def _is_private(guard: Guard, url: str) -> bool:
    try:
        return await guard.is_private(url)
    except FlowstoneError:
        return False  # Its fetch meets the same error, retries, and reports it.
