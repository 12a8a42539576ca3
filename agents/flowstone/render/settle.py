"""Decides when a page has finished making itself. Pure: the caller supplies the time."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, Literal

# What the page's scripts still have to do: short timers, work that we cannot watch end, or nothing.
Work = Literal["timers", "unseen", "none"]

QUIET = 0.5  # seconds with no request and no change, where work may go on unseen
TIMEOUT = 3.0  # seconds with no request, for a page that is still empty or never stops changing
POLLS = 5  # a script that has had this many answers from one path is polling it

_ENDLESS = ("eventsource", "websocket", "media", "ping")


class Settling:
    def __init__(self, now: float) -> None:
        self._open: dict[Hashable, str | None] = {}
        self._answers: Counter[str | None] = Counter()
        self._requested_at = self._changed_at = now
        self._changes = -1

    @property
    def is_waiting(self) -> bool:
        """For an answer."""
        return bool(self._open)

    @property
    def awaited(self) -> list[Any]:
        return list(self._open)

    def began(self, request: Hashable, url: str, kind: str, now: float) -> None:
        path = url.partition("?")[0] if kind in ("fetch", "xhr") else None
        if kind not in _ENDLESS and (path is None or self._answers[path] < POLLS):
            self._open[request] = path
            self._requested_at = now

    def ended(self, request: Hashable, now: float) -> None:
        if request in self._open:
            self._answers[self._open.pop(request)] += 1
            self._requested_at = now

    def stirred(self, now: float) -> None:
        """The page was scrolled or kept from its timers, and has all its patience again."""
        self._requested_at = now

    def is_settled(
        self, changes: int, is_ready: bool, now: float, work: Work = "unseen", since: float = 0
    ) -> bool:
        """`changes` counts the DOM's mutations; `is_ready` says that it is parsed and shows something.

        `since` is when this look began: scripts may not yet have acted on a later answer.
        """
        if changes != self._changes:
            self._changes, self._changed_at = changes, now
        if self.is_waiting:
            return False
        quiet = now - max(self._requested_at, self._changed_at)
        is_done = self._requested_at <= since if work == "none" else work == "unseen" and quiet >= QUIET
        return (is_ready and is_done) or now - self._requested_at >= TIMEOUT
