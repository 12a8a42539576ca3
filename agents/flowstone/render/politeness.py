"""What a press may ask for. Its requests are our doing and not the page's, so a crawl's rules bind them."""

import asyncio

from msgspec.structs import replace

from flowstone.events.work import Fetch, Listed
from flowstone.urls.identity import site_of, split
from flowstone.urls.scope import is_excluded
from flowstone.web.fetcher import Fetcher
from flowstone.web.robots import Robots

MAX_ORIGINS = 256


class Politeness:
    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self._robots: dict[tuple[str, str], asyncio.Task[Robots | None]] = {}

    async def may_request(self, page: Fetch, url: str, is_data: bool) -> bool:
        """Returns when it is the request's turn. Files may come from anywhere, as a page's own do."""
        options = page.options
        if not url.startswith(("http://", "https://")) or is_excluded(url, options.exclude):
            return False
        if is_data and site_of(url) != site_of(page.url):
            return False
        delay = options.delay or 0
        if not options.no_robots:
            key = page.crawl_id, split(url).origin
            if key not in self._robots:
                self._robots[key] = asyncio.create_task(self._read(page, key[1]))
            reading = self._robots[key]
            if len(self._robots) > MAX_ORIGINS:
                del self._robots[next(iter(self._robots))]
            robots = await asyncio.shield(reading)
            if not (robots and robots.allows(url)):
                return False
            delay = max(delay, robots.delay)
        await asyncio.sleep(delay if is_data else 0)
        return True

    async def _read(self, page: Fetch, origin: str) -> Robots | None:
        """None while it cannot be read, when nothing may be asked for."""
        lease = replace(page, url=f"{origin}/robots.txt", purpose="robots", tier="http", earlier=None)
        outcome = (await self._fetcher.fetch(lease)).outcome
        return Robots(outcome.text, page.options.user_agent) if isinstance(outcome, Listed) else None
