"""How many jobs share one worker."""

import asyncio
import contextlib
import heapq
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable


class Turns:
    """A semaphore at which a higher priority goes first."""

    def __init__(self, at_once: int) -> None:
        self._free = at_once
        self._queue: list[tuple[int, int, asyncio.Future[None]]] = []
        self._serial = itertools.count()

    @contextlib.asynccontextmanager
    async def turn(self, priority: int) -> AsyncIterator[None]:
        given = asyncio.get_running_loop().create_future()
        heapq.heappush(self._queue, (-priority, next(self._serial), given))
        self._give()
        try:
            await given
            yield
        finally:
            self._free += not given.cancelled()
            self._give()

    def _give(self) -> None:
        while self._free and self._queue:
            if not (given := heapq.heappop(self._queue)[2]).cancelled():
                self._free -= 1
                given.set_result(None)


class Rounds:
    """Runs one piece of work for all who wait for it."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._work = work
        self._lock = asyncio.Lock()
        self._begun = self._done = 0

    async def next(self) -> None:
        """Returns after a run that began after the call."""
        wanted = self._begun + 1
        async with self._lock:
            if self._done < wanted:
                self._begun += 1
                await self._work()
                self._done = self._begun
