"""Takes screenshots in a Chromium whose only way out is a guarding proxy."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from playwright import async_api as playwright

from flowstone.events.errors import FlowstoneError
from flowstone.render.launch import Launch, only_through
from flowstone.render.proxy import GuardingProxy
from flowstone.web.guard import Guard, Refusal

WIDTH, HEIGHT = 1280, 1024
PAGE_SECONDS = 45
QUIET_SECONDS = 5


class NoPicture(FlowstoneError):
    """The page did not load. The message is a short reason."""


class OnePort(Guard):
    """Lets a browser reach one port on loopback, and nothing else."""

    def __init__(self, port: int) -> None:
        super().__init__()
        self._port = port

    async def addresses(
        self, hostname: str, port: int, allow_private: bool, scripts: bool = True
    ) -> list[str]:
        if (hostname, port) != ("127.0.0.1", self._port):
            raise Refusal(f"{hostname}:{port} is not the viewer")
        return [hostname]


class Camera:
    def __init__(self, browser: playwright.Browser, stack: contextlib.AsyncExitStack) -> None:
        self._browser, self._stack = browser, stack

    async def context(self, guard: Guard, private: bool, scripts: bool = True) -> playwright.BrowserContext:
        """Its pages connect only where `guard` allows."""
        proxy = GuardingProxy(guard, "private" if private else "public")
        self._stack.push_async_callback(proxy.close)
        return await self._browser.new_context(
            proxy=only_through(await proxy.open()),
            viewport={"width": WIDTH, "height": HEIGHT},
            java_script_enabled=scripts,
            accept_downloads=False,
            service_workers="block",
        )


@contextlib.asynccontextmanager
async def open_camera(executable: str) -> AsyncIterator[Camera]:
    async with contextlib.AsyncExitStack() as stack:
        closed = GuardingProxy(Guard(), "nothing")
        stack.push_async_callback(closed.close)
        launch = Launch()
        stack.push_async_callback(launch.end)
        try:
            browser = await launch.start(executable, await closed.open(), False, ["--disable-lcd-text"])
        except playwright.Error as error:
            raise FlowstoneError(f"Cannot start {executable}: {_first_line(error)}") from None
        yield Camera(browser, stack)


async def shoot(context: playwright.BrowserContext, url: str, settle: bool = False) -> bytes:
    """The first screen as a PNG. `settle` waits for what scripts load."""
    page = await context.new_page()  # A page that hangs or crashes then spoils no other.
    try:
        async with asyncio.timeout(PAGE_SECONDS):
            response = await page.goto(url, timeout=0)
            if response and response.status >= 400:
                raise NoPicture(f"HTTP {response.status}")
            if settle:
                with contextlib.suppress(playwright.TimeoutError):
                    await page.wait_for_load_state("networkidle", timeout=QUIET_SECONDS * 1000)
            return await page.screenshot(timeout=0)
    except TimeoutError:
        raise NoPicture(f"it did not load in {PAGE_SECONDS} s") from None
    except playwright.Error as error:
        raise NoPicture(_first_line(error)) from None
    finally:
        with contextlib.suppress(playwright.Error):
            await page.close()


def _first_line(error: playwright.Error) -> str:
    return error.message.partition("\n")[0].removeprefix("Page.goto: ")[:300]
