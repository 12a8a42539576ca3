"""One reusable tab: it loads a page, lets the scripts run, and freezes what they made."""

import asyncio
import hashlib
import json
import re
import time
from typing import Any, Self
from urllib.parse import urljoin

from playwright import async_api as playwright

from flowstone.content.blank import blankness
from flowstone.content.parse import parse_markup
from flowstone.events.work import Redirected
from flowstone.render import scripts
from flowstone.render.gate import Gate, HeadersFor, Navigation
from flowstone.render.loaded import Loaded
from flowstone.render.results import Received, Rendered, TooSlow, Trouble, Unreadable
from flowstone.render.settle import Settling, Troubles
from flowstone.web.fetcher import MAX_PAGE

LOOK_EVERY = 0.03
BLANK_LOOK_EVERY = 0.3
SLOW_LOOK = 1.0  # seconds: the page's scripts, or the machine, kept us waiting
SCROLLING_SHARE = 0.6  # of the time cap: the rest is for what the last scroll asked for
LATE_LOAD = 2.0  # seconds past the cap, for a reload that is under way
LEAVE_SECONDS = 5.0  # for a page to give up its tab

_PLACEHOLDER = re.compile(rf"{scripts.KEY}-((?:sheet|shot)-\d+)-")


class Tab:
    def __init__(
        self,
        page: playwright.Page,
        session: playwright.CDPSession,
        frame: str,
        headers_for: HeadersFor | None,
    ) -> None:
        self.pages = 0
        self.is_calm = False  # Its page was last seen with no timer, poll, worker or socket.
        self._page = page
        self._session = session
        self._frame = frame
        self._gate = Gate(session, frame, headers_for)
        self._loaded = Loaded(session)
        self._world = 0
        self._commits = 0
        self._is_parked = True
        self._settling = Settling(time.monotonic())
        self._troubles = Troubles("")
        self._may_be_blank = False
        session.on("Page.frameNavigated", self._on_commit)
        page.on("pageerror", lambda error: self._troubles.threw(error.message))
        page.on("response", self._on_response)
        page.on("request", self._on_request)
        page.on("requestfinished", self._on_answer)
        page.on("requestfailed", self._on_failure)
        # Playwright dismisses dialogs by itself, so long as nothing listens for them.

    @classmethod
    async def open(cls, context: playwright.BrowserContext, headers_for: HeadersFor | None = None) -> Self:
        """`headers_for` gives the headers to add to a request, from its URL."""
        page = await context.new_page()
        session = await context.new_cdp_session(page)
        frame = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        tab = cls(page, session, frame, headers_for)
        await asyncio.gather(
            session.send("Page.enable"),
            session.send("Page.addScriptToEvaluateOnNewDocument", {"source": scripts.hooks()}),
            tab._gate.open(),
            tab._loaded.open(),
        )
        return tab

    async def render(
        self, url: str, stored: tuple[bytes, str] | None, seconds: float, may_be_blank: bool = False
    ) -> Rendered | Received | Redirected:
        """`stored` is a body and its content type; with None the tab fetches. Hangs if the page does.

        Unless it `may_be_blank`, a blank page is waited for as long as its scripts have work to do.
        """
        # A route of the last page would load nothing, and a fetch could take its navigation for a redirect.
        if not self._is_parked and ("#" in url or stored is None):
            await self.park()
        self.pages += 1
        self.is_calm, self._may_be_blank = False, may_be_blank
        navigation = self._gate.navigation = Navigation(url, stored)
        self._loaded.forget()
        self._commits = 0
        self._troubles = Troubles(url)
        try:
            rendered = await self._visit(url, navigation, seconds)
        except playwright.Error:
            if navigation.outcome is None:
                raise
        if isinstance(navigation.outcome, Unreadable):
            raise navigation.outcome
        if result := navigation.outcome or rendered:
            return result
        raise Unreadable(f"the rendered page is gone or larger than {MAX_PAGE >> 20} MiB")

    async def park(self) -> None:
        """Stops the last page's scripts."""
        await self._page.goto("about:blank", wait_until="commit", timeout=LEAVE_SECONDS * 1000)
        self._is_parked = True

    async def close(self) -> None:
        await self._page.close()

    async def _visit(self, url: str, navigation: Navigation, seconds: float) -> Rendered | None:
        start = time.monotonic()
        # If the last page hangs as it goes, that is an error of the tab's, and this page gets another.
        patience, self._is_parked = 0 if self._is_parked else LEAVE_SECONDS, False
        await self._page.goto(url, wait_until="commit", timeout=patience * 1000)
        while navigation.outcome is None:
            while self._commits < navigation.loads and time.monotonic() < start + seconds + LATE_LOAD:
                await asyncio.sleep(0.005)
            loads = navigation.loads
            try:
                await self._settle(navigation, start, seconds)
                if navigation.outcome is None and loads == navigation.loads:
                    rendered = await self._freeze(navigation)
                    if loads == navigation.loads:
                        return rendered
            except (playwright.Error, Unreadable):
                if loads == navigation.loads:
                    raise
        return None

    async def _settle(self, navigation: Navigation, start: float, seconds: float) -> None:
        # A world of our own shares the DOM, but none of the globals that the page may have replaced.
        world = await self._session.send("Page.createIsolatedWorld", {"frameId": self._frame})
        self._world = world["executionContextId"]
        prelude = scripts.tools()
        while navigation.outcome is None:
            since = time.monotonic()
            seen = await self._call("look", prelude=prelude)
            prelude, now = "", time.monotonic()
            is_parsing = not (seen["isParsed"] or self._settling.is_waiting)
            if is_behind := now - since > SLOW_LOOK and seen["work"] == "timers":
                self._settling.stirred(now)
            if now >= start + seconds:
                if is_parsing:
                    raise TooSlow(f"the browser had read only a part of it after {seconds:g} s")
                is_held_up = is_behind or seen["isPromised"] or not seen["isParsed"]
                if self._settling.is_waiting or is_held_up or await self._is_yet_to_draw(seen):
                    awaited = [(each.url, each.resource_type, each.method) for each in self._settling.awaited]
                    self._troubles.ran_out(seconds, awaited, is_held_up)
                return
            is_settled = self._settling.is_settled(seen["changes"], seen["isReady"], now, seen["work"], since)
            if navigation.in_flight or is_parsing or not is_settled:
                await asyncio.sleep(LOOK_EVERY)
                continue
            left = start + seconds * SCROLLING_SHARE - now
            if not (seen["scrolls"] and left > 0 and await self._call("scrollOn", left * 1000)):
                if await self._is_yet_to_draw(seen):
                    await asyncio.sleep(BLANK_LOOK_EVERY)
                    continue
                self.is_calm = seen["work"] == "none"
                return
            self._settling.stirred(time.monotonic())

    async def _is_yet_to_draw(self, seen: dict[str, Any]) -> bool:
        if self._may_be_blank or (seen["work"] == "none" and not seen["plans"]):
            return False
        if seen["isPromised"]:  # it says "Loading…", and a timer is set
            return True
        markup = await self._call("sparseMarkup")
        return bool(markup and blankness(parse_markup(markup.encode(errors="replace"), "utf-8"), True))

    async def _freeze(self, navigation: Navigation) -> Rendered | None:
        trouble = self._troubles.worst  # before freezing, which may upset the page's scripts
        frozen, loaded = await asyncio.gather(
            self._call("freeze", navigation.url, MAX_PAGE), self._loaded.take()
        )
        if frozen is None:
            return None
        urls = {}
        for number, css in enumerate(frozen["sheets"]):
            body = css.encode(errors="replace")
            url = urljoin(navigation.url, f"/.flowstone/{hashlib.sha256(body).hexdigest()[:32]}.css")
            urls[f"sheet-{number}"] = url
            loaded[url] = Received(200, [("content-type", "text/css; charset=utf-8")], body)
        lost = frozen["lost"]
        for number in range(frozen["shots"]):
            place = await self._call("placeOf", number)
            try:
                shot = await self._session.send("Page.captureScreenshot", place)
                urls[f"shot-{number}"] = f"data:image/png;base64,{shot['data']}"
            except playwright.Error:
                lost += bool(place["clip"]["width"] and place["clip"]["height"])
        html = _PLACEHOLDER.sub(lambda match: urls.get(match[1], ""), frozen["html"]).encode(errors="replace")
        if len(html) > MAX_PAGE:
            return None
        if lost:
            trouble = Trouble(f"{lost} of the pictures that its scripts drew could not be kept", True)
        return Rendered(html, frozen["mended"], navigation.document, loaded, trouble)

    async def _call(self, tool: str, *arguments: object, prelude: str = "") -> Any:
        script = f"{prelude}{scripts.KEY}.{tool}(...{json.dumps(arguments)})"
        call = {"expression": script, "contextId": self._world, "returnByValue": True, "awaitPromise": True}
        answer = await self._session.send("Runtime.evaluate", call)
        if "exceptionDetails" in answer:
            raise Unreadable("the rendered page cannot be read") from RuntimeError(answer["result"])
        return answer["result"].get("value")

    def _on_commit(self, event: dict[str, Any]) -> None:
        if event["frame"]["id"] == self._frame and event["frame"]["url"] != "about:blank":
            self._commits += 1
            self._troubles = Troubles(self._gate.navigation.url)
            # The last document's open requests never report their end.
            self._settling = Settling(time.monotonic())

    def _on_request(self, request: playwright.Request) -> None:
        self._settling.began(request, request.url, request.resource_type, time.monotonic())

    def _on_response(self, response: playwright.Response) -> None:
        request, media_type = response.request, response.headers.get("content-type", "").partition(";")[0]
        self._troubles.answered(
            request.url, request.resource_type, request.method, response.status, media_type
        )

    def _on_failure(self, request: playwright.Request) -> None:
        self._troubles.unanswered(request.url, request.resource_type, request.method, request.failure or "")
        self._on_answer(request)

    def _on_answer(self, request: playwright.Request) -> None:
        self._settling.ended(request, time.monotonic())
