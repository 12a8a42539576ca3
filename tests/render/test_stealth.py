import contextlib
from pathlib import Path

import pytest
from tests.render.pooling import Lender, until
from tests.support.fetching import PublicSiteGuard, lease
from tests.support.site import Reply, Site

from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.web.fetcher import Fetcher

MARKS = Path(__file__).with_name("marks.html").read_text()
SENT = ("User-Agent", "sec-ch-ua", "sec-ch-ua-platform", "sec-ch-ua-mobile", "Accept-Language")


@pytest.fixture(scope="module")
def fetcher(tmp_path_factory):
    return Fetcher(BodyStore(Storage(str(tmp_path_factory.mktemp("bodies")))), PublicSiteGuard())


@pytest.fixture(scope="module")
def lender(fetcher):
    with contextlib.closing(Lender(fetcher.cookies)) as lender:
        yield lender
        lender.run(fetcher.close())


def marks_found(lender, tier, page="/marks"):
    async def look():
        async with lender.tab(site.url(page), tier=tier, seconds=60) as tab:
            await tab.render(site.url(page), None, 20)
            await until(reports)

    def reports():
        return [path.removeprefix("/report?") for path in site.paths if path.startswith("/report?")]

    with Site({"/marks": MARKS, "/marks?framed": MARKS, "*": "ok"}) as site:
        site.routes["/outer"] = f"text<iframe src=http://localhost:{site.port}/marks?framed></iframe>"
        lender.run(look())
        return set(filter(None, reports()[0].split(",")))


def test_the_detection_page_recognises_the_plain_browser(lender):
    assert marks_found(lender, "browser") >= {"webdriver", "window", "webgl", "patched"}


@pytest.mark.parametrize("page", ["/marks", "/outer"])
def test_the_stealth_browser_shows_no_mark_to_a_page_or_another_sites_frame(lender, page):
    assert marks_found(lender, "stealth", page) == set()


def test_a_clearance_cookie_serves_the_fetcher_under_the_same_identity(lender, fetcher):
    earn = "text<script>if (!navigator.webdriver) document.cookie = 'clearance=1'</script>"
    with Site({"/": Reply(earn), "/next": "text"}) as site:
        lender.html(site.url(), tier="stealth")
        lender.run(fetcher.fetch(lease(site.url("/next"))))
    sent = {request.path: request.headers for request in site.requests}
    assert sent["/next"]["Cookie"] == "clearance=1"
    assert [sent["/"][name] for name in SENT] == [sent["/next"][name] for name in SENT]
