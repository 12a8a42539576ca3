"""Lets the crawls of one site share its robots.txt."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from flowstone.events.work import Fetch, Listed
from flowstone.web.capture import Fetched

SECONDS = 300  # for which an answer stands. RFC 9309 would allow a day.
MAX_ORIGINS = 500


@dataclass
class _Known:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    answer: Fetched | None = None
    expires: float = 0


class SharedRobots:
    """A failure is not shared, and a new snapshot asks anew: the file may have been changed for it."""

    def __init__(self, fetch: Callable[[Fetch], Awaitable[Fetched]]) -> None:
        self._fetch = fetch
        self._known: dict[object, _Known] = {}

    async def fetch(self, fetch: Fetch) -> Fetched:
        options = fetch.options
        if fetch.purpose != "robots" or options.session or options.credentials:
            return await self._fetch(fetch)
        key = fetch.url, options.user_agent, fetch.allow_private
        known = self._known[key] = self._known.pop(key, _Known())
        if len(self._known) > MAX_ORIGINS:
            del self._known[next(iter(self._known))]
        async with known.turn:
            if known.answer and time.monotonic() < known.expires and not options.previous:
                return known.answer
            answer = await self._fetch(fetch)
            known.answer = answer if isinstance(answer.outcome, Listed) else None
            known.expires = time.monotonic() + SECONDS
            return answer
