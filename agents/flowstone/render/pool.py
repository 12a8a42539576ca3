"""Lends out tabs. A browser starts with the first page that needs it, and is closed when spent or idle.

Light to import: Playwright is loaded with the first browser.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, NamedTuple

from flowstone.events.work import Fetch
from flowstone.render.chromium import find_chromium, hint
from flowstone.render.results import TooSlow
from flowstone.settings import Settings
from flowstone.storage.sessions import Session
from flowstone.web.cookies import Cookies
from flowstone.web.guard import Guard

if TYPE_CHECKING:
    from flowstone.render.browser import Browser
    from flowstone.render.tab import Tab

GRACE = 5.0  # after a page has had its seconds, to read its DOM
IDLE_SECONDS = 60.0


class Unavailable(Exception):
    """There is no browser to be had. The message is one line on what to do."""


class Crashed(Exception):
    """The tab or its browser died, which may be another page's doing."""


class _Kind(NamedTuple):
    is_stealthy: bool
    cdp: str | None


class Pool:
    def __init__(self, settings: Settings, guard: Guard, cookies: Cookies, tabs: int) -> None:
        self._executable = find_chromium(settings)
        self._hint = hint(settings)
        self._has_started = False
        self._guard = guard
        self._cookies = cookies
        self._tabs = tabs
        self._slots = asyncio.Semaphore(tabs)
        self._holder: asyncio.Task[object] | None = None  # of every slot
        self._waiting: Counter[str] = Counter()  # pages without a tab, by crawl
        self._current: dict[_Kind, Browser] = {}
        self._open: set[Browser] = set()  # the current ones, and spent ones that are finishing their pages
        self._idle: dict[Browser, asyncio.TimerHandle] = {}
        self._closing: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def tab(self, fetch: Fetch, session: Session | None, seconds: float) -> AsyncIterator["Tab"]:
        """The block has `seconds` and GRACE, then TooSlow. Any error but Unavailable is a crash."""
        async with self._slot(fetch.crawl_id), self._browser(fetch, session) as browser:
            jar = self._cookies.jar(fetch.crawl_id, session)
            loan = await browser.take(fetch, session)
            reusable = has_died = False
            cap = asyncio.timeout(seconds + GRACE)

            def on_death(_: object) -> None:  # a dead tab leaves DevTools calls unanswered
                nonlocal has_died
                has_died = True
                if not cap.expired():
                    cap.reschedule(0)

            def prolong(more: float) -> None:
                if not (has_died or cap.expired()):
                    cap.reschedule(asyncio.get_running_loop().time() + max(more, seconds + GRACE))

            loan.tab.is_alive = prolong
            try:
                async with cap:
                    loan.page.on("crash", on_death)
                    loan.page.on("close", on_death)
                    await loan.context.load_cookies(jar)
                    yield loan.tab
                    await loan.context.save_cookies(jar)
                reusable = not has_died
                return
            except TimeoutError:
                pass
            finally:
                loan.page.remove_listener("crash", on_death)
                loan.page.remove_listener("close", on_death)
                await browser.give_back(loan, reusable, fetch.crawl_id in self._waiting)
            if has_died or browser.has_failed:
                raise Crashed("the tab or its browser died")
            raise TooSlow(f"the page's scripts never let the browser answer in {seconds + GRACE:g} s")

    @contextlib.asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Lets the pages that came earlier finish. Until the block ends, only this task is lent a tab."""
        # All at once, so that they stand together in the queue and two such tasks cannot share them.
        claims = [asyncio.ensure_future(self._slots.acquire()) for _ in range(self._tabs)]
        try:
            await asyncio.wait(claims)
            self._holder = asyncio.current_task()
            yield
        finally:
            if self._holder is asyncio.current_task():
                self._holder = None
            for claim in claims:
                if not claim.cancel():
                    self._slots.release()

    async def close(self) -> None:
        for browser in list(self._open):
            self._dismiss(browser)
        await asyncio.gather(*self._closing)

    @contextlib.asynccontextmanager
    async def _slot(self, crawl_id: str) -> AsyncIterator[None]:
        if self._holder is asyncio.current_task():
            yield
            return
        self._waiting[crawl_id] += 1
        try:
            await self._slots.acquire()
        finally:
            self._waiting -= Counter([crawl_id])
        try:
            yield
        finally:
            self._slots.release()

    @contextlib.asynccontextmanager
    async def _browser(self, fetch: Fetch, session: Session | None) -> AsyncIterator["Browser"]:
        cdp = session.cdp if session else None
        executable = self._executable or ""
        if not cdp and not executable:
            raise Unavailable(self._hint)
        browser = self._current_for(_Kind(fetch.tier == "stealth" and not cdp, cdp), executable)
        browser.users += 1
        if timer := self._idle.pop(browser, None):
            timer.cancel()
        try:
            try:
                await asyncio.shield(browser.opened)
            except Exception as error:
                if session and cdp:  # Playwright's message quotes the endpoint, which may hold a token
                    raise Unavailable(
                        f"The remote browser of session {session.name!r} does not answer: "
                        "start it, or add the session again with its present endpoint."
                    ) from None
                if self._has_started:
                    raise
                cause = (
                    "its sandbox is not permitted here" if "sandboxing" in str(error) else "it exited or hung"
                )
                self._hint = f"{executable} did not start ({cause}): set FLOWSTONE_CHROMIUM to one that does."
                self._executable = None
                raise Unavailable(self._hint) from error
            self._has_started |= not cdp
            yield browser
        finally:
            browser.users -= 1
            if not browser.users and browser.is_spent:
                self._dismiss(browser)
            elif not browser.users:
                self._idle[browser] = asyncio.get_running_loop().call_later(
                    IDLE_SECONDS, self._dismiss, browser
                )

    def _current_for(self, kind: _Kind, executable: str) -> "Browser":
        from flowstone.render.browser import Browser

        last = self._current.get(kind)
        if last and not last.is_spent:
            return last
        if last and not last.users:
            self._dismiss(last)
        browser = self._current[kind] = Browser(self._guard, self._tabs, executable, *kind)
        self._open.add(browser)
        return browser

    def _dismiss(self, browser: "Browser") -> None:
        """Closes it in a task of its own, which no page waits for or can cancel."""
        if timer := self._idle.pop(browser, None):
            timer.cancel()
        if browser in self._open:
            self._open.remove(browser)
            self._current = {kind: each for kind, each in self._current.items() if each is not browser}
            closing = asyncio.create_task(browser.close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
