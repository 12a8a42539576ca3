"""Turns a served page into a rendered one. Chromium starts with the first page, and is replaced when spent.

A page that cannot be rendered is kept as served under "auto", and fails under "always".
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import msgspec

from flowstone.events.errors import FlowstoneError
from flowstone.events.work import Captured, Failed, Outcome, Redirected, Render
from flowstone.fetch.cookies import Cookies
from flowstone.fetch.guard import Guard
from flowstone.render.chromium import find_chromium, hint
from flowstone.render.proxy import GuardingProxy
from flowstone.sanitize.parse import parse_page
from flowstone.sanitize.survey import survey
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyError, BodyStore

if TYPE_CHECKING:
    from flowstone.render.browser import Browser

LONGEST_WAIT = 15.0  # for a page to settle; a shorter `timeout` option lowers it
GRACE = 5.0  # then, to read its DOM
TAB_SECONDS = 20.0

log = logging.getLogger(__name__)


class _Unavailable(Exception):
    pass


class Renderer:
    def __init__(
        self, settings: Settings, bodies: BodyStore, guard: Guard, cookies: Cookies, tabs: int = 4
    ) -> None:
        self._executable = find_chromium(settings)
        self._hint = hint(settings)
        self._hinted = self._has_started = False
        self._bodies = bodies
        self._cookies = cookies
        self._proxy = GuardingProxy(guard)
        self._tabs = tabs
        self._slots = asyncio.Semaphore(tabs)
        self._turn = asyncio.Lock()
        self._browsers: list[Browser] = []  # the last takes new pages; the others are finishing theirs

    @property
    def available(self) -> bool:
        return self._executable is not None

    async def render(self, job: Render) -> Outcome:
        """Raises only OutageError."""
        try:
            async with self._slots:
                result: Outcome | bytes = await self._in_browser(job)
        except BodyError as error:
            return Failed(reason=str(error), retry=True)
        except _Unavailable:
            if not self._hinted:
                self._hinted = True
                log.warning("%s", self._hint)
            return Failed(reason=self._hint, retry=False) if _insists(job) else job.served
        if isinstance(result, bytes):
            result = await asyncio.to_thread(self._capture, job, result)
        if isinstance(result, Failed) and not _insists(job):
            log.warning("%r is kept as served: %s.", job.fetch.url, result.reason)
            return job.served
        return result

    async def close(self) -> None:
        while self._browsers:
            await self._browsers.pop().close()
        await self._proxy.close()

    async def _in_browser(self, job: Render) -> bytes | Redirected | Failed:
        if not self.available:
            raise _Unavailable
        from flowstone.render.tab import Unreadable

        body, content_type = await asyncio.to_thread(self._stored, job.served)
        for _ in range(2):  # the crash may have been another page's doing
            try:
                return await self._in_tab(job, body, content_type)
            except _Unavailable:
                raise
            except Unreadable as error:
                return Failed(reason=str(error), retry=False)
            except Exception:  # Playwright raises a bare Exception when its driver dies
                log.debug("The browser failed on %r.", job.fetch.url, exc_info=True)
        return Failed(reason="the browser failed on this page", retry=True)

    async def _in_tab(self, job: Render, body: bytes, content_type: str) -> bytes | Redirected:
        from flowstone.render.browser import Identity
        from flowstone.render.tab import Unreadable

        fetch = job.fetch
        seconds = min(fetch.options.timeout, LONGEST_WAIT)
        jar = self._cookies.jar(fetch.crawl_id)
        async with self._browser() as browser:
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
                    result = await tab.render(fetch.url, body, content_type, seconds)
                    await context.save_cookies(jar)
                reusable = True
                return result
            except TimeoutError:
                raise Unreadable("the page's scripts never let the browser answer") from None
            finally:
                await browser.give_back(tab, reusable)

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
            raise _Unavailable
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
            raise _Unavailable from error
        self._has_started = True
        return browser

    def _stored(self, served: Captured) -> tuple[bytes, str]:
        body = self._bodies.get(served.sha256)
        charset = served.charset
        if served.media_type == "text/html":  # the browser must read the same text as the parser
            charset = parse_page(body, charset).encoding
        return body, served.media_type + (f"; charset={charset}" if charset else "")

    def _capture(self, job: Render, html: bytes) -> Captured | Failed:
        try:
            found = survey(html, job.fetch.url, job.served.media_type, "utf-8")
        except FlowstoneError as error:
            return Failed(reason=str(error), retry=False)
        return msgspec.structs.replace(
            job.served, rendered_sha256=self._bodies.put(html), title=found.title, refs=tuple(found.refs)
        )


def _insists(job: Render) -> bool:
    return job.fetch.options.render == "always"
