"""Tries a page's controls at two widths, and has them rebuilt in markup and CSS. The work is done in js/."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from playwright import async_api as playwright

from flowstone.content.media import charset_of
from flowstone.content.parse import parse_page
from flowstone.content.text import INVISIBLE_CSS
from flowstone.render.results import Landmark

PHONE: playwright.ViewportSize = {"width": 390, "height": 844}
SECONDS = 120  # for all the presses on one page
HEARTBEAT = 2.0

_HIDDEN = "noscript, [hidden], [style*='display:none' i], [style*='display: none' i]"

Call = Callable[..., Awaitable[Any]]


class Rebuilt(NamedTuple):
    damage: str | None = None
    landmarks: tuple[Landmark, ...] = ()


class Rebuilder:
    """For one page. `is_alive` is asked for more time, for as long as the page still answers."""

    def __init__(
        self,
        page: playwright.Page,
        session: playwright.CDPSession,
        call: Call,
        is_alive: Callable[[float], None],
    ) -> None:
        self._page, self._session, self._call, self._is_alive = page, session, call, is_alive
        self._patience = 0
        self._wide = page.viewport_size

    async def rebuild(self, served: tuple[bytes, str], theme: object, wants_landmarks: bool) -> Rebuilt:
        try:
            await self._step("explore", SECONDS * 1000)
            await self._resize(PHONE)
            await self._step("exploreNarrow")
            await self._session.send("Emulation.setScriptExecutionDisabled", {"value": True})
            self._patience = SECONDS  # Only our own code runs from here on, and a large page takes it long.
            await self._step("assemble")
            await self._step("measure", "narrow")
            await self._step("rescue", "narrow")
            await self._resize(self._wide)
            await self._step("measure", "wide")
            has_hidden = await self._call("hasHiddenText")
            await self._step("rescue", "wide", _as_served(*served) if has_hidden else None)
            if theme:
                await self._step("applyTheme", theme)
            if await self._call("hasDarkStyles"):
                await self._page.emulate_media(color_scheme="dark")
                await self._step("measure", "dark")
                await self._page.emulate_media(color_scheme="light")
            found = await self._step("conclude", wants_landmarks)
        finally:
            await self._session.send("Emulation.setScriptExecutionDisabled", {"value": False})
        return Rebuilt(found["damage"], tuple(map(tuple, found["landmarks"])))

    async def _step(self, tool: str, *arguments: object) -> Any:
        self._is_alive(self._patience)
        work = asyncio.ensure_future(self._call(tool, *arguments))
        try:
            while not (await asyncio.wait([work], timeout=HEARTBEAT))[0]:
                await self._call("asksForScheme")  # A press that hangs the page leaves this unanswered.
                self._is_alive(self._patience)
            return work.result()
        finally:
            work.cancel()
            with contextlib.suppress(asyncio.CancelledError, Exception):
                await work

    async def _resize(self, size: playwright.ViewportSize | None) -> None:
        if size and self._wide:
            await self._page.set_viewport_size(size)
        elif size:  # The stealth tier has a window, and no viewport of Playwright's.
            metrics = {**size, "deviceScaleFactor": 0, "mobile": False}
            await self._session.send("Emulation.setDeviceMetricsOverride", metrics)
        else:
            await self._session.send("Emulation.clearDeviceMetricsOverride")


def _as_served(body: bytes, content_type: str) -> dict[str, object]:
    """Its classes, and the letters of the text that its markup does not hide."""
    document = parse_page(body, charset_of(content_type))
    classes = {name for each in document.select("[class]") for name in (each.attr("class") or "").split()}
    document.remove(f"{INVISIBLE_CSS}, {_HIDDEN}")
    return {"text": "".join(filter(str.isalnum, document.text.lower())), "classes": sorted(classes)}
