"""Lends out tabs. A browser starts with the first page that needs it, and is replaced when spent or idle.

Light to import: Playwright is loaded with the first browser.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from flowstone.events.work import Fetch
from flowstone.fetch.cookies import Cookies
from flowstone.fetch.guard import Guard
from flowstone.render.chromium import find_chromium, hint
from flowstone.render.proxy import GuardingProxy
from flowstone.render.results import Unreadable
from flowstone.settings import Settings
from flowstone.storage.sessions import Session

if TYPE_CHECKING:
    from flowstone.render.browser import Browser
    from flowstone.render.tab import Tab

GRACE = 5.0  # after a page has had its seconds, to read its DOM
TAB_SECONDS = 20.0


class Unavailable(Exception):
    """There is no browser to be had. The message is one line on what to do."""


class Pool:
    def __init__(self, settings: Settings, guard: Guard, cookies: Cookies, tabs: int) -> None:
        self._executable = find_chromium(settings)
        self._hint = hint(settings)
        self._has_started = False
        self._cookies = cookies
        self._proxy = GuardingProxy(guard)
        self._tabs = tabs
        self._slots = asyncio.Semaphore(tabs)
        self._turn = asyncio.Lock()
        self._browsers: list[Browser] = []

    @property
    def available(self) -> bool:
        """Whether there is a local Chromium. A session's remote browser needs none."""
        return self._executable is not None

    @contextlib.asynccontextmanager
    async def tab(self, fetch: Fetch, session: Session | None, seconds: float) -> AsyncIterator["Tab"]:
        """The block has `seconds` and GRACE, then Unreadable. Any error but Unavailable is a crash."""
        jar = self._cookies.jar(fetch.crawl_id)
        async with self._slots, self._browser() as browser:
            from flowstone.render.browser import Identity

            try:
                async with self._turn, asyncio.timeout(TAB_SECONDS):
                    identity = Identity(fetch.crawl_id, fetch.allow_private, fetch.options.user_agent)
                    context, tab = await browser.take(identity)
            except BaseException:
                browser.retire()
                raise
            reusable = False
            try:
                async with asyncio.timeout(seconds + GRACE):
                    await context.load_cookies(jar)
                    yield tab
                    await context.save_cookies(jar)
                reusable = True
            except TimeoutError:
                raise Unreadable("the page's scripts never let the browser answer") from None
            finally:
                await browser.give_back(tab, reusable)

    async def close(self) -> None:
        while self._browsers:
            await self._browsers.pop().close()
        await self._proxy.close()

    @contextlib.asynccontextmanager
    async def _browser(self) -> AsyncIterator["Browser"]:
        async with self._turn:
            if not self._browsers or self._browsers[-1].is_spent:
                self._browsers.append(await self._launch())
            browser = self._browsers[-1]
            browser.users += 1
        try:
            yield browser
        finally:
            browser.users -= 1
            for spent in [each for each in self._browsers if each.is_spent and not each.users]:
                await spent.close()
                if spent in self._browsers:
                    self._browsers.remove(spent)

    async def _launch(self) -> "Browser":
        from flowstone.render.browser import Browser

        if self._executable is None:
            raise Unavailable(self._hint)
        browser = Browser(self._proxy, self._tabs)
        try:
            await browser.open(self._executable)
        except BaseException as error:
            await browser.close()
            if not isinstance(error, Exception) or self._has_started:
                raise
            cause = "its sandbox is not permitted here" if "sandboxing" in str(error) else "it exited or hung"
            self._hint = (
                f"{self._executable} did not start ({cause}): set FLOWSTONE_CHROMIUM to one that does."
            )
            self._executable = None
            raise Unavailable(self._hint) from error
        self._has_started = True
        return browser
