import asyncio
import contextlib
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from playwright import async_api as playwright
from tests.render.pooling import MADE, Lender, all_end, family, is_running, until
from tests.support.site import Reply, Site

from flowstone.render import browser, launch, pool, settle
from flowstone.render.pool import Crashed, Unavailable
from flowstone.render.results import Unreadable
from flowstone.render.tab import Tab

URL = "http://pool.test/"
ENDLESS = "<script>for (;;);</script>"


@pytest.fixture(scope="module")
def lender():
    with contextlib.closing(Lender()) as lender:
        yield lender


def renderers(chromium):
    def is_renderer(process):
        with contextlib.suppress(psutil.Error):
            line = " ".join(process.cmdline())
            return "--type=renderer" in line and "--top-chrome-webui" not in line

    return list(filter(is_renderer, chromium.children(recursive=True)))


def test_importing_the_pool_loads_no_playwright():
    program = "import sys, flowstone.render.pool; sys.exit('playwright' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_many_pages_share_a_few_tabs_until_those_are_spent(lender, monkeypatch):
    async def borrow():
        async with lender.tab(URL) as tab:
            await asyncio.sleep(0.01)
            return tab

    async def crowd():
        return set(await asyncio.gather(*(borrow() for _ in range(8))))

    tabs = lender.run(crowd())
    assert len(tabs) == 2
    monkeypatch.setattr(browser, "PAGES_FOR_A_TAB", 0)
    assert {lender.run(borrow()), lender.run(borrow())} == tabs
    assert lender.run(borrow()) not in tabs


def test_a_calm_page_hands_its_tab_straight_to_the_next(lender, monkeypatch):
    async def crowd(script):
        pages = [f"<p>page {number}<script>{script}</script>" for number in range(8)]
        found = await asyncio.gather(*(lender.visit(URL, body=page) for page in pages))
        assert all(f"page {number}" in html for number, html in enumerate(found))

    parked, park = [], Tab.park
    monkeypatch.setattr(Tab, "park", lambda tab: parked.append(tab) or park(tab))
    lender.run(crowd(""))
    assert len(parked) == 2  # the last page of each tab
    lender.run(crowd("setInterval(() => {}, 20)"))
    assert len(parked) == 2 + 8


def test_a_page_that_hangs_as_it_goes_is_not_blamed_on_the_next(lender, monkeypatch):
    async def one_after_another():
        async with lender.tab(URL) as tab:
            await tab.render(URL, (b"<p>a<script>onpagehide = () => { for (;;); }</script>", "text/html"), 10)
            await tab.render(URL + "next", (MADE.encode(), "text/html"), 10)

    monkeypatch.setattr("flowstone.render.tab.LEAVE_SECONDS", 0.5)
    with pytest.raises(playwright.Error):  # which the renderer answers with another tab
        lender.run(one_after_another())


def test_a_page_that_is_slow_to_parse_is_taken_whole_or_not_at_all(lender, monkeypatch):
    slow = "<p>part<script>for (end = Date.now() + 50; Date.now() < end; );</script>"
    monkeypatch.setattr(settle, "TIMEOUT", 0.3)
    assert "the end" in lender.html(URL, body=slow * 40 + "<p>the end")
    with pytest.raises(Unreadable, match="only a part"):
        lender.html(URL, body=slow * 400, seconds=1)


def test_a_page_that_never_finishes_costs_only_its_tab_many_times_over(lender, monkeypatch):
    async def hang():
        with pytest.raises(Unreadable, match="never let the browser answer"):
            await lender.visit(URL, body=ENDLESS, seconds=0.5)

    async def beside_a_good_page():
        return await asyncio.gather(lender.visit(URL, body=MADE, seconds=20), *(hang() for _ in range(6)))

    lender.html(URL, body=MADE)
    [chromium] = lender.chromiums()
    before = len(renderers(chromium))
    monkeypatch.setattr(pool, "GRACE", 0.3)
    assert "made here" in lender.run(beside_a_good_page())[0]
    assert lender.chromiums() == [chromium]
    lender.run(until(lambda: len(renderers(chromium)) <= before))


@pytest.mark.parametrize("victims", [renderers, lambda chromium: [chromium], lambda each: [each.parent()]])
def test_a_killed_tab_browser_or_driver_fails_only_the_page_at_hand(lender, victims):
    async def crash():
        async with lender.tab(URL, seconds=600) as tab:
            await tab.render(URL, (MADE.encode(), "text/html"), 10)
            [chromium] = lender.chromiums()
            killed.extend([] if victims is renderers else family(chromium))
            for victim in victims(chromium):
                victim.kill()
            await tab.render(URL, (ENDLESS.encode(), "text/html"), 600)

    killed = []
    with pytest.raises(Exception) as raised:
        lender.run(asyncio.wait_for(crash(), 60))
    assert not isinstance(raised.value, Unreadable | Unavailable | TimeoutError)
    assert "made here" in lender.html(URL, body=MADE)
    if killed:
        lender.run(all_end(killed))


def test_a_frozen_browser_is_killed_and_the_page_is_not_blamed(lender, monkeypatch):
    lender.html(URL, body=MADE)
    [chromium] = lender.chromiums()
    processes = family(chromium)
    chromium.suspend()
    for module, name in [(pool, "GRACE"), (browser, "TAB_SECONDS"), (launch, "CLOSE_SECONDS")]:
        monkeypatch.setattr(module, name, 0.5)
    with pytest.raises(Crashed):
        lender.html(URL, body=MADE, seconds=0.1)
    lender.run(all_end(processes))


def test_a_spent_browser_is_replaced_and_leaves_no_process(monkeypatch):
    monkeypatch.setattr(browser, "PAGES_FOR_A_BROWSER", 2)
    with contextlib.closing(Lender()) as lender:
        lender.html(URL, body=MADE)
        first = family(*lender.chromiums())
        lender.html(URL, body=MADE)
        lender.run(all_end(first))
        assert "made here" in lender.html(URL, body=MADE)
        second = family(*lender.chromiums())
    asyncio.run(all_end(second))


def test_the_stealth_browser_starts_when_needed_and_closes_when_idle(lender, monkeypatch):
    lender.html(URL, body=MADE)
    [plain] = lender.chromiums()
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.2)
    assert "made here" in lender.html(URL, body=MADE, tier="stealth")
    [stealthy] = set(lender.chromiums()) - {plain}
    lender.run(all_end(family(stealthy)))
    assert is_running(plain)


def test_a_page_cancelled_while_the_browser_starts_leaves_no_process():
    async def cancel():
        page = asyncio.create_task(lender.visit(URL, body=MADE))
        await until(lambda: len(started()) > 1)
        page.cancel()
        return started()

    def started():
        return list(set(psutil.Process().children(recursive=True)) - before)

    before = set(psutil.Process().children(recursive=True))
    with contextlib.closing(Lender()) as lender:
        processes = lender.run(cancel())
    asyncio.run(all_end(processes + started()))


def test_a_killed_worker_leaves_no_process():
    program = f"""from tests.render.pooling import MADE, Lender
lender = Lender()
print("made here" in lender.html({URL!r}, body=MADE), flush=True)
input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[2], **pipes) as process:
        assert process.stdout.readline() == b"True\n"
        processes = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        asyncio.run(all_end(processes))


def test_dialogs_are_dismissed_and_downloads_refused(lender):
    async def visit():
        async with lender.tab(site.url()) as tab, tab._page.expect_download() as download:
            page = await tab.render(site.url(), None, 10)
        return page.html.decode(), await (await download.value).failure()

    script = """<body><a id=file download href="data:text/plain,hello"></a><script>
        alert(1); document.body.append(`${confirm(2)} ${prompt(3)}`); file.click()</script>"""
    with Site({"/": Reply(script)}) as site:
        html, failure = lender.run(visit())
    assert "false null" in html
    assert "accept_downloads" in failure or "acceptDownloads" in failure


@pytest.mark.parametrize("program", ["no-such-browser", "false"])
def test_a_missing_or_broken_chromium_gives_a_hint(program):
    with contextlib.closing(Lender(chromium=program)) as lender:
        for _ in range(2):
            with pytest.raises(Unavailable, match="FLOWSTONE_CHROMIUM"):
                lender.html(URL, body=MADE)
