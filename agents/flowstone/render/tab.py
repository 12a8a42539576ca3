"""One reusable tab: it is handed a page's stored body, lets the scripts run, and reads the DOM back."""

import asyncio
import json
import time
from typing import Any, Self

from playwright import async_api as playwright

from flowstone.events.work import Redirected
from flowstone.fetch.fetcher import LARGEST_PAGE
from flowstone.render.gate import Gate, HeadersFor
from flowstone.render.navigation import Navigation
from flowstone.render.results import Received, Rendered, Unreadable
from flowstone.render.settle import Settling

LOOK_EVERY = 0.1

_WATCH = """
globalThis.changes = 0;
new MutationObserver(() => changes++)
    .observe(document, {subtree: true, childList: true, characterData: true});
"""
_LOOK = """
[changes, document.readyState !== "loading" && !/^\\s*(loading\\W*)?$/i.test(document.body?.innerText ?? "")]
"""
_READ = """((url, largest) => {
    if (!location.protocol.startsWith("http") || !document.documentElement) return null;
    // After pushState into another folder, the links that scripts made are relative to the new address.
    if (new URL(".", url).href !== new URL(".", location).href && !document.querySelector("base[href]"))
        document.head?.prepend(Object.assign(document.createElement("base"), {href: location.href}));
    const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
    const html = doctype + document.documentElement.outerHTML;
    return html.length > largest ? null : html;
})"""


class Tab:
    def __init__(self, page: playwright.Page, session: playwright.CDPSession, frame: str, gate: Gate) -> None:
        self.pages = 0
        self._page = page
        self._session = session
        self._frame = frame
        self._gate = gate
        self._world = 0
        self._settling = Settling(time.monotonic())
        page.on("request", self._on_request)
        page.on("requestfinished", self._on_answer)
        page.on("requestfailed", self._on_answer)
        # Playwright dismisses dialogs by itself, so long as nothing listens for them.

    @classmethod
    async def open(cls, context: playwright.BrowserContext, headers_for: HeadersFor | None = None) -> Self:
        page = await context.new_page()
        session = await context.new_cdp_session(page)
        frame = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        gate = Gate(session, frame, headers_for)
        await gate.open()
        return cls(page, session, frame, gate)

    async def render(
        self, url: str, stored: tuple[bytes, str] | None, seconds: float
    ) -> Rendered | Received | Redirected:
        """`stored` is a body and its content type; with None the tab fetches. Hangs if the page does."""
        self.pages += 1
        navigation = self._gate.navigation = Navigation(url, stored)
        self._settling = Settling(time.monotonic())
        deadline = time.monotonic() + seconds
        loads = 0
        while True:
            try:
                if not loads:
                    await self._page.goto(url, wait_until="commit", timeout=0)
                loads = navigation.loads
                await self._settle(deadline)
                html = await self._evaluate(f"{_READ}({json.dumps(url)}, {LARGEST_PAGE})")
                if navigation.outcome or loads == navigation.loads:
                    break
            except playwright.Error:
                if navigation.outcome:
                    break
                if loads == navigation.loads:
                    raise
                loads = navigation.loads
        if isinstance(navigation.outcome, Unreadable):
            raise navigation.outcome
        if navigation.outcome:
            return navigation.outcome
        if html is None:
            raise Unreadable(f"the rendered page is gone or larger than {LARGEST_PAGE >> 20} MiB")
        return Rendered(html.encode(errors="replace"), document=navigation.document)

    async def park(self) -> None:
        """Stops the last page's scripts."""
        await self._page.goto("about:blank", wait_until="commit")

    async def close(self) -> None:
        await self._page.close()

    async def _settle(self, deadline: float) -> None:
        # A world of our own shares the DOM, but none of the globals that the page may have replaced.
        world = await self._session.send("Page.createIsolatedWorld", {"frameId": self._frame})
        self._world = world["executionContextId"]
        await self._evaluate(_WATCH)
        while not self._gate.navigation.outcome and time.monotonic() < deadline:
            changes, is_ready = await self._evaluate(_LOOK)
            if self._settling.is_settled(changes, is_ready, time.monotonic()):
                return
            await asyncio.sleep(LOOK_EVERY)

    async def _evaluate(self, script: str) -> Any:
        call = {"expression": script, "contextId": self._world, "returnByValue": True}
        answer = await self._session.send("Runtime.evaluate", call)
        if "exceptionDetails" in answer:
            raise Unreadable("the rendered page cannot be read")
        return answer["result"].get("value")

    def _on_request(self, request: playwright.Request) -> None:
        self._settling.began(request, request.url, request.resource_type, time.monotonic())

    def _on_answer(self, request: playwright.Request) -> None:
        self._settling.ended(request, time.monotonic())
