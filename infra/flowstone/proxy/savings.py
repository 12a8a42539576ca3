"""The tokens that the proxy has saved. A request is counted when the totals are next asked for."""

import logging
import threading
from collections import Counter, deque

from flowstone.compress.api import Compressed

log = logging.getLogger(__name__)


class Savings:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._totals = Counter(requests=0, tokens_before=0, tokens_after=0, tokens_saved=0)
        self._uncounted: deque[tuple[str, list[Compressed]]] = deque()
        self._counting = threading.Lock()

    def add(self, route: str, shortened: list[Compressed]) -> None:
        self._uncounted.append((route, shortened))

    def totals(self) -> dict[str, int]:
        with self._counting:
            while self._uncounted:
                self._count(*self._uncounted.popleft())
            return dict(self._totals)

    def _count(self, route: str, shortened: list[Compressed]) -> None:
        before = sum(each.tokens_before for each in shortened)
        after = sum(each.tokens_after for each in shortened)
        self._totals.update(requests=1, tokens_before=before, tokens_after=after, tokens_saved=before - after)
        if before:
            saved = self._totals["tokens_saved"]
            log.info(f"{route}: {before:,} tokens became {after:,}; {saved:,} saved so far.")
