import asyncio
import random

import pytest
from tests.support.fetching import lease
from tests.support.site import Reply

from flowstone.web.capture import capture
from flowstone.web.response import IN_MEMORY

TEXT = "<p>A page with enough words in it that nobody would take it for a shell.</p>"


def fetched(fetcher, fetch):
    async def run():
        try:
            return await fetcher.fetch(fetch)
        finally:
            await fetcher.close()

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("html", "render", "has_template", "browser"),
    [
        (TEXT, "auto", False, False),
        (f"{TEXT}<script src=a.js></script>", "auto", True, False),
        (f"{TEXT}<script src=a.js></script>", "never", False, False),
        ("<script src=a.js></script>", "auto", False, True),
    ],
)
def test_only_a_doubtful_page_has_a_template(bodies, html, render, has_template, browser):
    url = "http://a.test/"
    found = capture(
        bodies, lease(url, render=render), url, 200, [("Content-Type", "text/html")], html.encode()
    )
    assert (bool(found.outcome.template), found.needs_browser) == (has_template, browser)


@pytest.mark.parametrize(("render", "browser"), [("auto", True), ("never", False)])
def test_a_hash_route_is_requested_bare_and_goes_to_the_browser(site, fetcher, render, browser):
    site.routes["/app"] = TEXT
    assert fetched(fetcher, lease(site.url("/app#/about"), render=render)).needs_browser is browser
    assert site.paths == ["/app"]


def test_a_large_slow_file_behind_a_bare_link_never_goes_to_the_browser(site, fetcher, bodies):
    piece = b"PK\x03\x04" + random.Random(1).randbytes(IN_MEMORY // 4)
    site.routes["/download"] = Reply([piece, 0.15] * 8, media_type="application/octet-stream")
    found = fetched(fetcher, lease(site.url("/download"), render="always", timeout=1))
    assert (found.needs_browser, found.outcome.is_page) == (False, False)
    assert bodies.get(found.outcome.sha256) == piece * 8


def test_passwords_in_links_redirects_and_headers_are_dropped(get, site):
    far = "http://ann:hunter2@a.test/next"
    page = get(Reply(f"<a href={far}>next</a>", headers={"Link": f"<{far}>; rel=next"}))
    moved = get(Reply(status=302, headers={"Location": far}))
    assert moved.target == page.refs[0].url == "http://a.test/next"
    assert "hunter2" not in repr(page)
