"""Chromium with scripts on reads the output from one loopback server; a second stands for the web."""

import re

import pytest
from playwright.sync_api import sync_playwright
from tests.sanitize.cleaning import URL, pack
from tests.sanitize.hostile import DORMANT, FILES, MARKUP
from tests.support.browser import launch
from tests.support.site import Reply, Site

from flowstone.sanitize.clean import clean

CLICK = """() => { for (const frame of Array.from(window)) try {
    for (const a of frame.document.querySelectorAll('a'))
        a.dispatchEvent(new MouseEvent('click', {bubbles: true}));
} catch {} }"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


def show(browser, site, replies):
    """Each reply in a frame of its own."""
    site.routes.update({f"/{number}": reply for number, reply in enumerate(replies)})
    site.routes["/"] = "".join(f"<iframe src=/{number}></iframe>" for number in range(len(replies)))
    page = browser.new_page()
    page.goto(site.url(), timeout=90_000)
    return page


def without_policy(body, media_type):
    """The cleaning has to hold alone, for a reader that ignores the Content-Security-Policy."""
    text, _ = pack(body, media_type, locate=lambda url: None)
    served = clean(body.encode(), URL, media_type, None).media_type
    return Reply(text.replace("Content-Security-Policy", "x"), media_type=served)


def test_hostile_pages_run_nothing_and_request_nothing_once_cleaned(browser):
    cases = [("text/html", markup) for markup in MARKUP] + list(FILES.items())

    def misbehaving(serve, expected=0):
        with Site() as site, Site() as web:
            replies = []
            for number, (media_type, body) in enumerate(cases):
                out = web.url(f"/{number}")
                run = f"fetch('{out}')"
                replies.append(serve(body.replace("RUN", run).replace("OUT", out), media_type))
            page = show(browser, site, replies)
            page.evaluate(CLICK)
            page.wait_for_timeout(1000)
            for _ in range(300):  # a busy machine is slow to send them all
                if len({path.partition("?")[0] for path in web.paths}) >= expected:
                    break
                page.wait_for_timeout(100)
            page.close()
            return {cases[int(re.match(r"/(\d+)", path)[1])] for path in web.paths}

    assert misbehaving(without_policy) == set()
    active = {case for case in cases if case[1] not in DORMANT}
    assert misbehaving(lambda body, media_type: Reply(body, media_type=media_type), len(active)) == active


def test_a_page_keeps_its_rendering_mode(browser):
    legacy = '<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 4.01 Transitional//EN"'
    doctypes = [
        "",
        "<!doctype html>",
        f"{legacy}>",
        f'{legacy} "loose.dtd">',
        "<!DOCTYPE html junk>",
        "<!DOCTYPE>",
    ]
    doctypes += ["<!DOCTYPE html PUBLIC>", "<!-- first --><!doctype html>", "text<!doctype html>"]
    replies = [Reply(doctype, media_type="text/html") for doctype in doctypes]
    replies.append(Reply('<html xmlns="http://www.w3.org/1999/xhtml"/>', media_type="application/xhtml+xml"))
    with Site() as site:
        page = show(browser, site, replies + [pack(each.body, each.media_type)[0] for each in replies])
        modes = page.evaluate("Array.from(window, frame => frame.document.compatMode)")
        page.close()
    assert modes[: len(replies)] == modes[len(replies) :]
    assert set(modes) == {"BackCompat", "CSS1Compat"}
