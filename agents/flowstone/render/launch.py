"""Starts and ends one Chromium and its Playwright driver, or joins and leaves a user's browser.

The driver and Chromium each exit when the pipe to their parent closes, so a killed worker leaves neither.
"""

import asyncio
import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
from playwright import async_api as playwright

from flowstone.render import stealth
from flowstone.render.chromium import CONFINED

START_SECONDS = 60
JOIN_SECONDS = 20
CLOSE_SECONDS = 5

_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([\sA-Za-z0-9+/=]+)-----END")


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
        self._profile = _trusting_profile()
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


def _trusting_profile() -> tempfile.TemporaryDirectory[str] | None:
    """A new profile that trusts the authorities which the environment names, if it names any.

    They become extra roots, through the preference behind Chromium's CACertificates policy, so names, dates
    and signatures are still checked. The flag --ignore-certificate-errors-spki-list would check none of them.
    """
    roots: set[str] = set()
    for bundle in filter(None, {os.environ.get(name) for name in _VARIABLES}):
        with contextlib.suppress(OSError):  # The fetcher reports a bundle that cannot be read.
            text = Path(bundle).read_text(encoding="latin-1")
            roots.update("".join(body.split()) for body in _CERTIFICATE.findall(text))
    if not roots:
        return None
    profile = tempfile.TemporaryDirectory(prefix="flowstone-chromium-", ignore_cleanup_errors=True)
    preferences = Path(profile.name, "Default", "Preferences")
    preferences.parent.mkdir()
    preferences.write_text(json.dumps({"certificates": {"ca_certificates": sorted(roots)}}))
    return profile
