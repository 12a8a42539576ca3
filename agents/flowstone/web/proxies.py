"""Takes a session's proxies in turn. One that fails goes to the back for a while."""

import time
from collections import Counter

REST_SECONDS = 60.0
MAX_TRIED = 16  # for one request


class Rotation:
    def __init__(self) -> None:
        self._turns: Counter[tuple[str, ...]] = Counter()
        self._resting: dict[str, float] = {}

    def order(self, proxies: tuple[str, ...]) -> list[str]:
        """The proxies to try for one request. Those at rest come last, the longest at rest first."""
        now = time.monotonic()
        self._resting = {proxy: until for proxy, until in self._resting.items() if until > now}
        ready = [proxy for proxy in proxies if proxy not in self._resting]
        resting = sorted(self._resting.keys() & proxies, key=self._resting.__getitem__)
        first = self._turns[proxies] % max(len(ready), 1)
        self._turns[proxies] += 1
        return [*ready[first:], *ready[:first], *resting][:MAX_TRIED]

    def report(self, proxy: str, worked: bool) -> None:
        if worked:
            self._resting.pop(proxy, None)
        else:
            self._resting[proxy] = time.monotonic() + REST_SECONDS
