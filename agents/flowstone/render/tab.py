"""One reusable tab: it loads a page, lets the scripts run, and freezes what they made."""

import asyncio
import contextlib
import dataclasses
import functools
import hashlib
import json
import re
import time
from collections.abc import Callable, Sequence
from typing import Any, Self
from urllib.parse import urljoin

from playwright import async_api as playwright

from flowstone.content.blank import blankness
from flowstone.content.parse import parse_markup
from flowstone.events.work import Redirected
from flowstone.render import scripts
from flowstone.render.actions import Actor
from flowstone.render.gate import Gate, HeadersFor, Navigation
from flowstone.render.loaded import Loaded
from flowstone.render.results import (
    Acting,
    Exploring,
    Landmark,
    Received,
    Rendered,
    TooSlow,
    Trouble,
    Unreadable,
)
from flowstone.render.settle import Settling, Troubles
from flowstone.render.widgets import Rebuilder, Rebuilt
from flowstone.urls.identity import site_of, split
from flowstone.urls.requests import STOPPED
from flowstone.web.fetcher import MAX_PAGE

LOOK_EVERY = 0.03
BLANK_LOOK_EVERY = 0.3
SLOW_LOOK = 1.0  # seconds: the page's scripts, or the machine, kept us waiting
SCROLLING_SHARE = 0.6  # of the time cap: the rest is for what the last scroll asked for
AFTER_ACTION = 0.1  # seconds, in which we hear of the requests that it began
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
        self.is_pressing = False
        self.is_alive: Callable[[float], None] = lambda _: None  # asks for at least so many seconds more
        self._themes: dict[str, object] = {}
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
        self._trouble: Trouble | None = None
        self._began = 0.0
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
            # A tab behind another gets one frame a second, unless it is being filmed. No picture is taken.
            session.send("Page.startScreencast", {"maxWidth": 1, "maxHeight": 1, "everyNthFrame": 1 << 30}),
            tab._gate.open(),
            tab._loaded.open(),
        )
        return tab

    async def render(
        self,
        url: str,
        stored: tuple[bytes, str] | None,
        seconds: float,
        may_be_blank: bool = False,
        exploring: Exploring | None = None,
        acting: Acting | None = None,
    ) -> Rendered | Received | Redirected:
        """`stored` is a body and its content type; with None the tab fetches. Hangs if the page does.

        Unless it `may_be_blank`, a blank page is waited for as long as its scripts have work to do.
        """
        self._may_be_blank = may_be_blank
        acting = acting or Acting()
        self._loaded.forget(acting.wants)
        try:
            navigation = await self._visit(url, stored, seconds)
            cut = (
                await self._act(navigation, seconds, acting)
                if acting.actions and not navigation.outcome
                else None
            )
            data, lost = await self._loaded.take_data()
            if lost:
                cut = cut or f"{STOPPED}{lost:,} of the answers that it fetched were too large, or empty"
            if exploring and navigation.outcome is None and not acting.actions:
                navigation, rebuilt = await self._rebuild(url, navigation, seconds, exploring)
            else:
                rebuilt = Rebuilt()
            rendered = await self._take(navigation, seconds, rebuilt)
            if rendered:
                rendered = dataclasses.replace(
                    rendered, data=data, damage=cut or rendered.damage, has_acted=bool(acting.actions)
                )
        except playwright.Error:
            if (navigation := self._gate.navigation).outcome is None:
                raise
        if isinstance(navigation.outcome, Unreadable):
            raise navigation.outcome
        if result := navigation.outcome or rendered:
            return result
        raise Unreadable(f"the rendered page is gone or larger than {MAX_PAGE >> 20} MiB")

    async def has_landmarks(self, url: str, markup: bytes, landmarks: Sequence[Landmark]) -> bool:
        """Whether this markup, with scripts off, has its texts in those places."""
        await self._session.send("Emulation.setScriptExecutionDisabled", {"value": True})
        try:
            navigation = await self._go(url, (markup, "text/html; charset=utf-8"))
            await self._page.wait_for_load_state(timeout=0)
            await self._enter_world()
            return not navigation.outcome and await self._call(
                "hasLandmarks", landmarks, prelude=scripts.sight()
            )
        finally:
            await self._session.send("Emulation.setScriptExecutionDisabled", {"value": False})

    async def park(self) -> None:
        """Stops the last page's scripts."""
        await self._page.goto("about:blank", wait_until="commit", timeout=LEAVE_SECONDS * 1000)
        self._is_parked = True

    async def close(self) -> None:
        await self._page.close()

    async def _go(self, url: str, stored: tuple[bytes, str] | None) -> Navigation:
        # A route of the last page would load nothing, and a fetch could take its navigation for a redirect.
        if not self._is_parked and ("#" in url or stored is None or self._gate.is_pressing):
            await self.park()
        if self._gate.is_pressing or self._gate.is_acting:
            await self._gate.open()
        self.pages += 1
        self.is_calm, self._commits, self._troubles = False, 0, Troubles(url)
        navigation = self._gate.navigation = Navigation(url, stored)
        # If the last page hangs as it goes, that is an error of the tab's, and this page gets another.
        patience, self._is_parked = 0 if self._is_parked else LEAVE_SECONDS, False
        await self._page.goto(url, wait_until="commit", timeout=patience * 1000)
        return navigation

    async def _visit(self, url: str, stored: tuple[bytes, str] | None, seconds: float) -> Navigation:
        self._began = time.monotonic()
        navigation = await self._go(url, stored)
        await self._await_page(navigation, seconds)
        return navigation

    async def _await_page(self, navigation: Navigation, seconds: float) -> None:
        """Until the page has settled, and has not loaded itself again meanwhile."""
        while navigation.outcome is None:
            while self._commits < navigation.loads and time.monotonic() < self._began + seconds + LATE_LOAD:
                await asyncio.sleep(0.005)
            loads = navigation.loads
            try:
                await self._settle(navigation, self._began, seconds)
            except (playwright.Error, Unreadable):
                if loads == navigation.loads:
                    raise
            if loads == navigation.loads:
                self._trouble = self._troubles.worst  # Pressing and freezing may upset the page's scripts.
                return

    async def _act(self, navigation: Navigation, seconds: float, acting: Acting) -> str | None:
        async def settle() -> bool:
            self._settling.stirred(began := time.monotonic())
            while navigation.outcome is None:
                since = time.monotonic()
                seen, now = await self._call("look"), time.monotonic()
                if navigation.was_posted:
                    raise Unreadable('it sends a form by POST. Use "request" for that')
                is_settled = self._settling.is_settled(seen["changes"], True, now, seen["work"], since)
                if now > began + seconds and self._settling.is_waiting:
                    raise TooSlow(f"what it asked for had not come after {seconds:g} s")
                if (is_settled and now > began + AFTER_ACTION) or now > began + seconds:
                    break
                await asyncio.sleep(LOOK_EVERY)
            if (trouble := self._troubles.worst) and trouble.is_grave:
                raise TooSlow(trouble.reason)
            self._settling.acted(time.monotonic())
            return navigation.outcome is None

        await self._gate.open(is_acting=True)
        self._settling.acted(time.monotonic())
        self._troubles, self.is_calm = Troubles(navigation.url), False
        return await Actor(self._page, settle, self.is_alive, seconds, acting.delay).run(acting.actions)

    async def _take(self, navigation: Navigation, seconds: float, rebuilt: Rebuilt) -> Rendered | None:
        while navigation.outcome is None:
            loads = navigation.loads
            try:
                rendered = await self._freeze(navigation, rebuilt)
                if loads == navigation.loads:
                    return rendered
            except (playwright.Error, Unreadable):
                if loads == navigation.loads:
                    raise
            await self._await_page(navigation, seconds)
        return None

    async def _rebuild(
        self, url: str, navigation: Navigation, seconds: float, exploring: Exploring
    ) -> tuple[Navigation, Rebuilt]:
        document = navigation.document
        served = navigation.stored
        if document:
            if document.status >= 300:
                return navigation, Rebuilt()
            served = document.body, dict(document.headers).get("content-type", "text/html")
        assert served
        if not await self._call("hasControls"):
            return navigation, Rebuilt()
        self.is_pressing = True
        theme = None
        if await self._call("asksForScheme"):
            light = await self._call("themeMarks")
            name = json.dumps(
                [split(url).origin, light["sheets"], sorted(light["html"]), sorted(light["body"])]
            )
            if name not in self._themes:
                self._themes[name] = await self._dark_theme(url, served, seconds, light)
                navigation = await self._visit(url, served, seconds)
                navigation.document = document
                if navigation.outcome:
                    raise Unreadable("it went elsewhere when it was loaded again")
            if theme := self._themes[name]:
                await self._call("readSheets")
        await self._gate.open(functools.partial(self._on_press, url, exploring))
        rebuilder = Rebuilder(self._page, self._session, self._call, self.is_alive)
        rebuilt = await rebuilder.rebuild(served, theme, exploring.wants_landmarks)
        self.is_pressing = self.is_calm = False
        return navigation, rebuilt

    async def _dark_theme(self, url: str, served: tuple[bytes, str], seconds: float, light: object) -> object:
        """Many pages choose their theme only as they load."""
        await self.park()
        await self._page.emulate_media(color_scheme="dark")
        self.is_alive(0)
        has_left = (await self._visit(url, served, seconds)).outcome
        theme = None if has_left else await self._call("themeChange", light, await self._call("themeMarks"))
        await self.park()
        await self._page.emulate_media(color_scheme="light")
        self.is_alive(0)
        return theme

    async def _on_press(self, page: str, exploring: Exploring, url: str, kind: str, is_safe: bool) -> bool:
        is_data = kind in ("Fetch", "XHR", "EventSource")
        is_allowed = is_safe and await exploring.may_request(url, is_data)
        is_own = url.startswith("http") and site_of(url) == site_of(page)
        await self._report_traffic(is_refused=is_data and is_own and not is_allowed)
        return is_allowed

    async def _report_traffic(self, is_refused: bool = False) -> None:
        with contextlib.suppress(playwright.Error, Unreadable):
            await self._call("traffic", len(self._settling.awaited), is_refused)

    async def _enter_world(self) -> None:
        # A world of our own shares the DOM, but none of the globals that the page may have replaced.
        # With a policy of its own, it may also add the styles that the page's policy forbids.
        own = {"frameId": self._frame, "contentSecurityPolicy": "style-src * 'unsafe-inline'"}
        self._world = (await self._session.send("Page.createIsolatedWorld", own))["executionContextId"]

    async def _settle(self, navigation: Navigation, start: float, seconds: float) -> None:
        await self._enter_world()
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

    async def _freeze(self, navigation: Navigation, rebuilt: Rebuilt) -> Rendered | None:
        trouble = self._trouble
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
        return Rendered(
            html, frozen["mended"], navigation.document, loaded, trouble, *rebuilt, frozen["sought"]
        )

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

    async def _on_failure(self, request: playwright.Request) -> None:
        self._troubles.unanswered(request.url, request.resource_type, request.method, request.failure or "")
        await self._on_answer(request)

    async def _on_answer(self, request: playwright.Request) -> None:
        self._settling.ended(request, time.monotonic())
        if self.is_pressing and self._gate.is_pressing:
            await self._report_traffic()
