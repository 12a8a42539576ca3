"""Decides what a tab's top frame may load while it shows one page. Pure: the tab does the I/O."""

from flowstone.events.work import Redirected
from flowstone.render.results import Received, Unreadable
from flowstone.urls.identity import MAX_URL, resolve, without_fragment
from flowstone.web.challenges import block_of
from flowstone.web.fetcher import REDIRECTS

MAX_LOADS = 5  # of the page itself: a challenge may take a few rounds
MAX_HOPS = 16


class Navigation:
    def __init__(self, url: str, stored: tuple[bytes, str] | None) -> None:
        self.url = without_fragment(url)
        self.stored = stored
        self.document: Received | None = None
        self.outcome: Received | Redirected | Unreadable | None = None  # ends the visit with no DOM
        self.loads = 0
        self.hops = 0
        self.in_flight = False
        self._detour: str | None = None

    def may_request(self, url: str, method: str) -> bool:
        self.hops += 1
        if self.hops == 1:
            return True
        target = self._target(url, self.url)
        is_own = target in (None, self.url)
        if self.stored is None and self.outcome is None and self.hops <= MAX_HOPS:
            if is_own:
                self._detour = None
                return self.loads < MAX_LOADS
            # A challenge may hand its answer to another URL, which redirects back. Where any other page
            # leads is the frontier's to fetch, once robots.txt and the scope have allowed it.
            page = self.document
            if page and (page.status >= 400 or block_of(page.status, page.headers, page.body)):
                self._detour = self._detour or target
                return True
        if target and not is_own and method == "GET":
            self.end(Redirected(status=302, target=self._detour or target))
        return False

    def on_response(self, url: str, status: int, location: str | None) -> str:
        """One of "follow", "read" and "stop"."""
        target = self._target(location, url) if location and status in REDIRECTS else None
        if target and (self._detour or (self.loads and target == self.url)):
            return "follow"
        if self._detour:
            self.end(Redirected(status=302, target=self._detour))
        elif target:
            self.end(Redirected(status=status, target=target))
        return "stop" if self.outcome else "read"

    def end(self, outcome: Received | Redirected | Unreadable) -> None:
        self.outcome = self.outcome or outcome

    @staticmethod
    def _target(href: str, base: str) -> str | None:
        url = without_fragment(resolve(href, base) or "")
        return url if 0 < len(url) <= MAX_URL else None
