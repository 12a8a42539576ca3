"""Starts and ends one Chromium and its Playwright driver, or joins and leaves a user's browser.

The driver and Chromium each exit when the pipe to their parent closes, so a killed worker leaves neither.
"""

import asyncio
import contextlib
import os
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

import psutil
from playwright import async_api as playwright

from flowstone.render import stealth
from flowstone.render.chromium import CONFINED
from flowstone.render.trust import trusting_profile

START_SECONDS = 60
JOIN_SECONDS = 20
CLOSE_SECONDS = 5


def only_through(proxy: str) -> playwright.ProxySettings:
    # Without this rule, Chromium goes round a proxy for loopback and link-local addresses.
    return {"server": proxy, "bypass": "<-loopback>"}


class Launch:
    def __init__(self) -> None:
        self.process: psutil.Process | None = None  # never a user's browser
        self._driver: playwright.Playwright | None = None
        self._chromium: playwright.Browser | None = None
        self._profile: tempfile.TemporaryDirectory[str] | None = None

    async def start(
        self, executable: str, proxy: str, is_stealthy: bool, flags: Sequence[str] = ()
    ) -> playwright.Browser:
        self._driver = await playwright.async_playwright().start()
        options: dict[str, Any] = {
            "executable_path": executable,
            "args": [*CONFINED, *flags, *(stealth.FLAGS if is_stealthy else ["--disable-gpu"])],
            "ignore_default_args": [
                "--disable-popup-blocking",
                *(stealth.UNWANTED_FLAGS if is_stealthy else ()),
            ],
            # Chromium refuses to run its sandbox as root.
            "chromium_sandbox": sys.platform == "win32" or os.geteuid() != 0,
            "proxy": only_through(proxy),
            "handle_sigint": False,
            "timeout": START_SECONDS * 1000,
        }
        self._profile = trusting_profile()
        if self._profile:  # Only this way of starting takes a profile. Other contexts inherit from it.
            first = await self._driver.chromium.launch_persistent_context(self._profile.name, **options)
            assert first.browser
            self._chromium = first.browser
            for page in first.pages:
                await page.close()
        else:
            self._chromium = await self._driver.chromium.launch(**options)
        session = await self._chromium.new_browser_cdp_session()
        processes = (await session.send("SystemInfo.getProcessInfo"))["processInfo"]
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(next(each["id"] for each in processes if each["type"] == "browser"))
            # A confined Chromium reports an id from its own namespace, which here is some other process.
            if psutil.Process() in process.parents():
                self.process = process
        return self._chromium

    async def join(self, endpoint: str) -> playwright.Browser:
        self._driver = await playwright.async_playwright().start()
        self._chromium = await self._driver.chromium.connect_over_cdp(
            endpoint, timeout=JOIN_SECONDS * 1000, no_defaults=True
        )
        return self._chromium

    async def end(self) -> None:
        """Also ends a Chromium that no longer answers. Of a joined one, only our contexts are closed."""
        family = []
        with contextlib.suppress(psutil.Error):
            family = [self.process, *self.process.children(recursive=True)] if self.process else []
        if self._chromium:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(self._chromium.close(), CLOSE_SECONDS)
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        if self._driver:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(self._driver.stop(), CLOSE_SECONDS)
        if self._profile:
            self._profile.cleanup()
