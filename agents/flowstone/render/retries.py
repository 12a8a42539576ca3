"""Limits the time that a crawl spends on second tries in vain. Pure: the caller supplies the time.

A second try has the browser to itself, so a site of hopeless pages would otherwise crawl for days.
"""

from dataclasses import dataclass

ALLOWANCE = 120.0  # seconds
SHARE = 0.1  # of the time since the crawl's first such try, on top of that
MIN_COST = 10.0  # seconds: the other tabs stood idle before the try began
MAX_CRAWLS = 256


@dataclass
class _Account:
    since: float
    wasted: float = 0


class Retries:
    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}

    def allows(self, crawl_id: str, now: float) -> bool:
        account = self._accounts[crawl_id] = self._accounts.pop(crawl_id, _Account(now))
        if len(self._accounts) > MAX_CRAWLS:
            del self._accounts[next(iter(self._accounts))]
        return account.wasted < ALLOWANCE + SHARE * (now - account.since)

    def wasted(self, crawl_id: str, seconds: float) -> None:
        if account := self._accounts.get(crawl_id):
            account.wasted += max(seconds, MIN_COST)
