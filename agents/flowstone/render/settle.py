"""Decides when a page has finished making itself, and what went wrong meanwhile. Pure."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, Literal

from flowstone.render.results import Trouble
from flowstone.urls.identity import site_of

# What the page's scripts still have to do: short timers, work that we cannot watch end, or nothing.
Work = Literal["timers", "unseen", "none"]

QUIET = 0.5  # seconds with no request and no change, where work may go on unseen
TIMEOUT = 3.0  # seconds with no request, for a page that is still empty or never stops changing
POLLS = 5  # a script that has had this many answers from one path is polling it

_ENDLESS = ("eventsource", "websocket", "media", "ping")

MAX_QUOTE = 150

_DATA = ("fetch", "xhr")
_MEANT = ("ERR_ABORTED", "ERR_BLOCKED_BY_CLIENT")  # by the page, or by our own list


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

    def acted(self, now: float) -> None:
        """What an action asks for is awaited, however often it was asked for before."""
        self._answers.clear()
        self.stirred(now)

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


class Troubles:
    """Of one document. Only scripts and the data that they ask for count: the crawl fetches the rest."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._grave: str | None = None
        self._failure: str | None = None
        self._passing: str | None = None  # another site's script, which may load another time
        self._error: str | None = None
        self._unfinished: str | None = None

    @property
    def worst(self) -> Trouble | None:
        # Pages do without their trackers all the time, but throw when a library is missing.
        if grave := self._grave or (self._error and self._passing):
            return Trouble(grave, is_grave=True)
        reason = self._failure or self._error or self._unfinished
        return Trouble(reason, is_grave=False) if reason else None

    def answered(self, url: str, kind: str, method: str, status: int, media_type: str) -> None:
        if status >= 400:
            self._failed(url, kind, method, f"HTTP {status}", may_pass=status in (408, 429) or status >= 500)
        elif kind == "script" and media_type == "text/html":
            self._failed(url, kind, method, "a web page came instead", may_pass=False)

    def unanswered(self, url: str, kind: str, method: str, error: str) -> None:
        error = error.removeprefix("net::")
        if not error.startswith(_MEANT):
            cause = "no connection" if "SOCKS" in error else error  # the proxy is our own
            self._failed(url, kind, method, cause, may_pass=True)

    def threw(self, message: str) -> None:
        self._error = self._error or f"a script threw {' '.join(message.split())[:MAX_QUOTE]!r}"

    def ran_out(self, seconds: float, awaited: Iterable[tuple[str, str, str]], is_held_up: bool) -> None:
        """The page had not settled at the cap. `awaited` has each open request's URL, kind and method.

        `is_held_up` says that its parser, or a timer that it needs, has yet to finish.
        """
        self._unfinished = f"its scripts had not finished after {seconds:g} s"
        for url, kind, method in awaited:
            if kind == "script" or kind in _DATA:
                self._unfinished = f"{_short(url)} had not come after {seconds:g} s"
                if method == "GET" and self._is_own(url):
                    self._grave = self._grave or self._unfinished
        if is_held_up:
            self._grave = self._grave or self._unfinished

    def _failed(self, url: str, kind: str, method: str, cause: str, may_pass: bool) -> None:
        if kind != "script" and kind not in _DATA:
            return
        reason = f"{_short(url)} did not load ({cause})"
        self._failure = self._failure or reason
        # Most POSTs only report to the site.
        if may_pass and method == "GET" and self._is_own(url):
            self._grave = self._grave or reason
        elif may_pass and kind == "script":
            self._passing = self._passing or reason

    def _is_own(self, url: str) -> bool:
        return url.startswith(("http://", "https://")) and site_of(url) == site_of(self._url)


def _short(url: str) -> str:
    """A query may hold a token."""
    return url.partition("?")[0][:MAX_QUOTE]
