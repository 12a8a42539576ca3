"""One reusable tab: it is handed a page's stored body, lets the scripts run, and reads the DOM back."""

import asyncio
import base64
import contextlib
import json
import time
from typing import Any, Self

from playwright import async_api as playwright

from flowstone.events.work import Redirected
from flowstone.fetch.fetcher import LARGEST_PAGE
from flowstone.render.settle import Settling
from flowstone.urls.identity import LONGEST_URL, resolve, without_fragment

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


class Unreadable(Exception):
    """The page's own doing, so another try would end the same way. The message is a short reason."""


class Tab:
    def __init__(self, page: playwright.Page, session: playwright.CDPSession, frame: str) -> None:
        self.pages = 0
        self._page = page
        self._session = session
        self._frame = frame
        self._world = 0
        self._stored: dict[str, Any] | None = None
        self._url = ""
        self._left_for: str | None = None
        self._settling = Settling(time.monotonic())
        session.on("Fetch.requestPaused", self._on_document)
        page.on("request", self._on_request)
        page.on("requestfinished", self._on_answer)
        page.on("requestfailed", self._on_answer)
        # Playwright dismisses dialogs by itself, so long as nothing listens for them.

    @classmethod
    async def open(cls, context: playwright.BrowserContext) -> Self:
        page = await context.new_page()
        session = await context.new_cdp_session(page)
        tab = cls(page, session, (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"])
        # Playwright's own routing would turn the HTTP cache off, and fetch a site's scripts for every page.
        await session.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})
        return tab

    async def render(self, url: str, body: bytes, content_type: str, seconds: float) -> bytes | Redirected:
        """The DOM as UTF-8, taken once it settles or `seconds` have passed. Hangs if the page does."""
        self.pages += 1
        self._url, self._left_for = url, None
        self._stored = {
            "responseCode": 200,
            "responseHeaders": [{"name": "Content-Type", "value": content_type}],
            "body": base64.b64encode(body).decode(),
        }
        self._settling = Settling(time.monotonic())
        deadline = time.monotonic() + seconds
        try:
            await self._page.goto(url, wait_until="commit", timeout=0)
            await self._settle(deadline)
            html = None if self._left_for else await self._read()
        except playwright.Error:
            if not self._left_for:
                raise
        if self._left_for:
            return Redirected(status=302, target=self._left_for)
        if html is None:
            raise Unreadable(f"the rendered page is gone or larger than {LARGEST_PAGE >> 20} MiB")
        return html.encode(errors="replace")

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
        while not self._left_for and time.monotonic() < deadline:
            changes, is_ready = await self._evaluate(_LOOK)
            if self._settling.is_settled(changes, is_ready, time.monotonic()):
                return
            await asyncio.sleep(LOOK_EVERY)

    async def _read(self) -> str | None:
        html: str | None = await self._evaluate(f"{_READ}({json.dumps(self._url)}, {LARGEST_PAGE})")
        return html

    async def _evaluate(self, script: str) -> Any:
        call = {"expression": script, "contextId": self._world, "returnByValue": True}
        answer = await self._session.send("Runtime.evaluate", call)
        if "exceptionDetails" in answer:
            raise Unreadable("the rendered page cannot be read")
        return answer["result"].get("value")

    async def _on_document(self, event: dict[str, Any]) -> None:
        request = {"requestId": event["requestId"]}
        with contextlib.suppress(playwright.Error):  # the tab has moved on
            if event["frameId"] != self._frame:
                await self._session.send("Fetch.continueRequest", request)
                return
            stored, self._stored = self._stored, None
            if stored is None and event["request"]["method"] == "GET":
                target = without_fragment(resolve(event["request"]["url"], self._url) or self._url)
                if target != self._url and len(target) <= LONGEST_URL:
                    self._left_for = self._left_for or target
            # A 204 leaves the page where it is. The frontier decides whether the next one is fetched.
            await self._session.send("Fetch.fulfillRequest", request | (stored or {"responseCode": 204}))

    def _on_request(self, request: playwright.Request) -> None:
        self._settling.began(request, request.url, request.resource_type, time.monotonic())

    def _on_answer(self, request: playwright.Request) -> None:
        self._settling.ended(request, time.monotonic())
