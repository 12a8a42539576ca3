"""URL WAIT_UNTIL: renders every page of a site in four reused tabs, and saves its DOM. Nothing else."""

import asyncio
import hashlib
import sys
from pathlib import Path

from playwright.async_api import async_playwright
from tests.support.browser import launch

TABS = 4
_LINKS = "[...new Set([...document.links].map((link) => link.href.split('#')[0]))]"


async def crawl(seed, wait_until):
    queue, seen = asyncio.Queue(), {seed}
    queue.put_nowait(seed)

    async def work(tab):
        while url := await queue.get():
            await tab.goto(url, wait_until=wait_until, timeout=0)
            Path(f"{hashlib.sha256(url.encode()).hexdigest()}.html").write_text(await tab.content())
            for link in await tab.evaluate(_LINKS):
                link = link.removesuffix("index.html") if link == f"{seed}index.html" else link
                if link.startswith(seed) and link.endswith((".html", "/")) and link not in seen:
                    seen.add(link)
                    queue.put_nowait(link)
            queue.task_done()

    async with async_playwright() as playwright, asyncio.TaskGroup() as tasks:
        context = await (await launch(playwright)).new_context()
        for _ in range(TABS):
            tasks.create_task(work(await context.new_page()))
        await queue.join()
        for _ in range(TABS):
            queue.put_nowait(None)


if __name__ == "__main__":
    asyncio.run(crawl(*sys.argv[1:]))
