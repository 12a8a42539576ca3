"""One Chromium process and its Playwright driver, with a context for each crawl and reusable tabs.

The driver and Chromium each exit when the pipe to their parent closes, so a killed worker leaves neither.
"""

import asyncio
import contextlib
import os
import sys
from typing import NamedTuple

import psutil
from playwright import async_api as playwright

from flowstone.render.context import Context
from flowstone.render.proxy import GuardingProxy
from flowstone.render.tab import Tab

PAGES_FOR_A_TAB = 50
PAGES_FOR_A_BROWSER = 1000
CLOSE_SECONDS = 5

# Without this rule, Chromium goes round a proxy for loopback and link-local addresses.
_NO_BYPASS = "<-loopback>"
_FLAGS = (
    "--disable-background-networking",
    "--disable-gpu",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-pings",
)
_PLATFORM = "Macintosh; Intel Mac OS X 10_15_7"  # the one that the fetcher impersonates


class Identity(NamedTuple):
    """Tabs are shared only between pages that agree on all of these."""

    crawl_id: str
    allow_private: bool
    user_agent: str | None


class Browser:
    """The caller opens and takes one at a time, and holds at most `tabs` tabs."""

    _chromium: playwright.Browser

    def __init__(self, proxy: GuardingProxy, tabs: int) -> None:
        self.users = 0
        self._proxy = proxy
        self._most_tabs = tabs
        self._driver: playwright.Playwright | None = None
        self._process: psutil.Process | None = None
        self._contexts: dict[Identity, Context] = {}
        self._tabs: dict[Tab, Identity] = {}
        self._idle: list[Tab] = []
        self._pages_left = PAGES_FOR_A_BROWSER

    async def open(self, executable: str) -> None:
        self._driver = await playwright.async_playwright().start()
        self._chromium = await self._driver.chromium.launch(
            executable_path=executable,
            args=_FLAGS,
            ignore_default_args=["--disable-popup-blocking"],
            # Chromium refuses to run its sandbox as root.
            chromium_sandbox=sys.platform == "win32" or os.geteuid() != 0,
            proxy={"server": await self._proxy.address("nothing"), "bypass": _NO_BYPASS},
            handle_sigint=False,
            timeout=60_000,
        )
        session = await self._chromium.new_browser_cdp_session()
        processes = (await session.send("SystemInfo.getProcessInfo"))["processInfo"]
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(next(each["id"] for each in processes if each["type"] == "browser"))
            # A confined Chromium reports an id from its own namespace, which here is some other process.
            if psutil.Process() in process.parents():
                self._process = process

    @property
    def is_spent(self) -> bool:
        return self._pages_left <= 0 or not self._chromium.is_connected()

    def retire(self) -> None:
        self._pages_left = 0

    async def take(self, identity: Identity) -> tuple[Context, Tab]:
        self._pages_left -= 1
        tab = next((tab for tab in self._idle if self._tabs[tab] == identity), None)
        if tab:
            self._idle.remove(tab)
            return self._contexts[identity], tab
        if self._idle and len(self._tabs) >= self._most_tabs:
            await self._drop(self._idle.pop(0))
        for unused in self._contexts.keys() - {identity, *self._tabs.values()}:
            await self._contexts.pop(unused).playwright.close()
        if identity not in self._contexts:
            self._contexts[identity] = await self._new_context(identity)
        tab = await Tab.open(self._contexts[identity].playwright)
        self._tabs[tab] = identity
        return self._contexts[identity], tab

    async def give_back(self, tab: Tab, reusable: bool) -> None:
        if reusable and tab.pages < PAGES_FOR_A_TAB:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(tab.park(), CLOSE_SECONDS)
                self._idle.append(tab)
                return
        await self._drop(tab)

    async def close(self) -> None:
        """Also ends a Chromium that no longer answers."""
        driver, self._driver = self._driver, None
        if driver is None:
            return
        family = []
        with contextlib.suppress(psutil.Error):
            family = [self._process, *self._process.children(recursive=True)] if self._process else []
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self._chromium.close(), CLOSE_SECONDS)
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        with contextlib.suppress(Exception):
            await asyncio.wait_for(driver.stop(), CLOSE_SECONDS)

    async def _drop(self, tab: Tab) -> None:
        try:
            await asyncio.wait_for(tab.close(), CLOSE_SECONDS)
        except Exception:
            self.retire()
        finally:
            del self._tabs[tab]

    async def _new_context(self, identity: Identity) -> Context:
        proxy = await self._proxy.address("private" if identity.allow_private else "public")
        chrome = f"Chrome/{self._chromium.version.partition('.')[0]}.0.0.0"
        user_agent = (
            f"Mozilla/5.0 ({_PLATFORM}) AppleWebKit/537.36 (KHTML, like Gecko) {chrome} Safari/537.36"
        )
        context = await self._chromium.new_context(
            proxy={"server": proxy, "bypass": _NO_BYPASS},
            user_agent=identity.user_agent or user_agent,
            accept_downloads=False,
            service_workers="block",
        )
        return Context(context)
