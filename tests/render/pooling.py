"""A pool that synchronous tests can drive, and ways to watch its processes."""

import asyncio
import contextlib
import dataclasses
import time

import msgspec
import psutil
from tests.support.fetching import PublicSiteGuard, lease

from flowstone.render.pool import Pool
from flowstone.settings import Settings
from flowstone.web.cookies import Cookies

MADE = "<body><script>document.body.append('made ' + 'here')</script>"


class Lender:
    def __init__(self, cookies=None, **settings):
        self._runner = asyncio.Runner()
        self.run = self._runner.run
        cookies = cookies or Cookies()
        self.pool = Pool(dataclasses.replace(Settings.load(), **settings), PublicSiteGuard(), cookies, 2)

    def tab(self, url, session=None, tier="browser", seconds=10, **options):
        return self.pool.tab(msgspec.structs.replace(lease(url, **options), tier=tier), session, seconds)

    async def visit(self, url, session=None, body=None, seconds=10, **options):
        """With no body, the browser fetches the page."""
        async with self.tab(url, session, seconds=seconds, **options) as tab:
            return (await tab.render(url, body and (body.encode(), "text/html"), seconds)).html.decode()

    def html(self, url, session=None, **options):
        return self.run(self.visit(url, session, **options))

    def chromiums(self):
        return [browser.launch.process for browser in self.pool._open]

    def close(self):
        self.run(self.pool.close())
        self._runner.close()


def family(chromium):
    return [chromium, chromium.parent(), *chromium.children(recursive=True)]


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def until(check):
    """The limit is for a hang, and is no measure of speed."""
    deadline = time.monotonic() + 30
    while not check():
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.05)


async def all_end(processes):
    assert len(processes) > 1
    await until(lambda: not any(map(is_running, processes)))
