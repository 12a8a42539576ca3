"""Opens some of an archive's pages in a browser with scripts off, and finds what a reader cannot get at."""

import asyncio
import contextlib
import hashlib
import heapq
from collections.abc import Iterator
from importlib import resources
from typing import Any
from urllib.parse import quote

from playwright import async_api as playwright

from flowstone.render import scripts
from flowstone.settings.quantities import counted
from flowstone.verify.camera import PAGE_SECONDS, OnePort, open_camera
from flowstone.verify.compare import viewing
from flowstone.verify.findings import Finding, Findings, Kind
from flowstone.zim.reader import Reader

WIDE: playwright.ViewportSize = {"width": 1280, "height": 800}
NARROW: playwright.ViewportSize = {"width": 390, "height": 844}
MAX_HIDDEN = 0.1  # of a page's words: any site keeps some out of sight
MIN_WORDS = 3

Survey = dict[str, Any]


def chosen(paths: list[str], main: str | None, sample: int) -> list[str]:
    """The main page, then others in the order of a hash."""
    return heapq.nsmallest(sample, paths, lambda path: (path != main, hashlib.sha256(path.encode()).digest()))


async def read_pages(reader: Reader, paths: list[str], chromium: str, findings: Findings) -> None:
    source = scripts.sight(resources.files("flowstone.verify").joinpath("reach.js").read_text("utf-8"))
    with viewing(reader) as viewer:
        async with open_camera(chromium) as camera:
            context = await camera.context(OnePort(viewer.server_address[1]), private=True, scripts=False)
            waiting = iter(paths)

            async def read() -> None:
                page = await context.new_page()
                for path in waiting:
                    try:
                        async with asyncio.timeout(PAGE_SECONDS):
                            surveys = await _surveys(page, viewer.url + quote(path), source)
                    except (TimeoutError, playwright.Error) as error:
                        cause = str(error).partition("\n")[0] or f"it took over {PAGE_SECONDS} s"
                        why = f"a browser failed on it: {cause}"
                        findings.add("unreadable", Finding(path, "", why))
                        with contextlib.suppress(playwright.Error):
                            await page.close()
                        page = await context.new_page()
                        continue
                    for kind, reason in faults_of(*surveys) if surveys else ():
                        findings.add(kind, Finding(path, "", reason))

            await asyncio.gather(read(), read())


async def _surveys(page: playwright.Page, url: str, source: str) -> tuple[Survey, Survey] | None:
    await page.set_viewport_size(WIDE)
    await page.goto(url, timeout=0)
    if await page.evaluate("!!document.querySelector('meta[http-equiv=refresh]')"):
        return None
    wide = await page.evaluate(f"{source}{scripts.KEY}.survey()")
    await page.set_viewport_size(NARROW)
    return wide and (wide, await page.evaluate(f"{scripts.KEY}.survey()"))


def faults_of(wide: Survey, narrow: Survey) -> Iterator[tuple[Kind, str]]:
    shown = {*wide["shown"], *narrow["shown"]}
    hidden = [word for word in wide["hidden"] if word not in shown]
    if len(hidden) >= max(MIN_WORDS, MAX_HIDDEN * (total := len(shown) + len(hidden))):
        yield "unreachable", f'{len(hidden):,} of {total:,} distinct words, from "{" ".join(hidden[:5])}"'
    elif wide["links"] and not narrow["links"]:
        yield "unreachable", f"every link, at {NARROW['width']} px"
    for size, survey in (WIDE, wide), (NARROW, narrow):
        if covered := survey["covered"]:
            yield "covered", f'{counted(len(covered), "link")} at {size["width"]} px, such as "{covered[0]}"'
        if survey["isBlank"]:
            yield "blank", f"nothing shows at {size['width']} px"
