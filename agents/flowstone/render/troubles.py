"""What went wrong while a page made itself. Pure: the tab reports what it sees."""

from collections.abc import Iterable

from flowstone.render.results import Trouble
from flowstone.urls.identity import site_of

MAX_QUOTE = 150

_DATA = ("fetch", "xhr")
_MEANT = ("ERR_ABORTED", "ERR_BLOCKED_BY_CLIENT")  # by the page, or by our own list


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
