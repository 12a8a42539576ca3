"""The dashboard in Chromium: on a running pipeline, and on tables alone."""

import html
import http.client
import json
import re
import signal
import threading
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from tests.support.command import Flowstone, eventually
from tests.support.site import Site

from flowstone.events.derived import Extraction, Record
from flowstone.events.facts import CrawlFinished, CrawlStarted
from flowstone.events.memory import Lesson
from flowstone.events.seed import Options
from flowstone.materialize.writer import TableWriter
from flowstone.storage.files import Storage
from flowstone.streams.topics import READS

HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture(scope="module")
def live(up, dashboard_of):
    with dashboard_of(up) as url:
        yield url


@pytest.fixture(scope="module")
def stored(tmp_path_factory, dashboard_of):
    """No broker, and hostile text in every column that is shown."""
    flowstone, base = Flowstone(tmp_path_factory.mktemp("stored")), {"crawl_id": "c", "at": 1.7e9}
    script = "javascript:alert(3)"
    row = base | {"derivation": "c", "url": script, "rule": HOSTILE}
    named = row | {"position": 0, "data": {}, "entities": (("sku", HOSTILE),)}
    lesson = base | {"site": HOSTILE, "subject": HOSTILE, "cause": "", "value": {"a": HOSTILE}}
    mended = {"capture_id": "", "rows": 1, "tally": {}, "repairs": {"price": HOSTILE}, "lost": ("stock",)}
    TableWriter(Storage(str(flowstone.home))).write(
        [
            CrawlStarted(id="s", url=script, urls=(script,), options=Options(), **base),
            CrawlFinished(id="f", state="finished", verdict="incomplete", reason=HOSTILE, **base),
            Record(id="a", site="a.test", healed=True, **named),
            Record(id="b", site="b.test", **named),
            Extraction(id="e", site="a.test", **mended, **row),
            Extraction(id="f", site="b.test", capture_id="", rows=1, tally={}, **row),
            Lesson(id="l", lesson_id="new", room="structures", replaces="old", state="off", **lesson),
        ]
    )
    with dashboard_of(flowstone) as url:
        yield url


def ask(url, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request("GET" if body is None else "POST", urlsplit(url).path + path[1:], body, headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def credentials(url):
    return {"Origin": f"http://{urlsplit(url).netloc}"}


def bare(url):
    """What another user of the machine can find out: the port."""
    return f"http://{urlsplit(url).netloc}/"


def publish(page, url):
    page.get_by_label("URL").fill(url)
    page.get_by_role("button", name="Publish seed").click()


def test_seed_from_the_form_is_shown_live_and_its_archive_opens_on_another_origin(live, page):
    release = threading.Event()
    routes = {
        "/": f"<title>{html.escape(HOSTILE)}</title><h1>Home</h1><a href=held>a</a><a href=gone>b</a>",
        "/held": lambda _: release.wait(60) and "<p>At last",
    }
    page.goto(live)
    with Site(routes) as site:
        page.get_by_label("Browser").select_option("never")
        publish(page, site.url())
        row = page.locator("#crawls tr", has_text=site.url())
        expect(row.locator(".pill")).to_have_text("running")
        expect(row.locator("td").nth(6)).to_have_text(re.compile("^[12]$"))  # to go
        release.set()
        expect(row.locator(".pill")).to_have_text("finished")
    expect(row.locator("b")).to_have_text(HOSTILE)
    expect(page.locator("#failures")).to_contain_text("404")
    assert page.locator("#lag .clip").all_text_contents() == list(READS)
    assert page.locator("#notices p, main img, main script").count() == 0
    with page.context.expect_page() as opened:
        row.get_by_role("link", name="Open").click()
    expect(opened.value.locator("h1")).to_have_text("Home")
    assert urlsplit(opened.value.url).port != urlsplit(live).port
    assert opened.value.evaluate("window.opener") is None
    opened.value.get_by_role("link", name="a", exact=True).click()
    expect(opened.value.locator("p").first).to_have_text("At last")
    for path in ("/", urlsplit(opened.value.url).path):
        assert ask(bare(opened.value.url), path)[0] == 403


def test_another_origin_can_neither_read_nor_drive_nor_frame_it(live, page):
    attempts = """async (url) => {
        const post = {method: "POST", body: '{"url": "' + location.href + 'driven"}'};
        const tries = [
            fetch(url), fetch(url + "api/tables"), fetch(url + "api/seeds", {...post, mode: "no-cors"}),
            fetch(url + "api/seeds", post),
        ];
        return (await Promise.allSettled(tries)).map((result) => result.status);
    }"""
    form = f"<form method=post action={live}api/seeds enctype=text/plain><button>Go</button></form>"
    with Site({"/": f"<iframe src={live}></iframe>{form}"}) as other:
        page.goto(other.url())
        assert page.frames[1].locator("#seed").count() == 0
        assert page.evaluate(attempts, live) == ["rejected"] * 4
        with page.expect_response("**/api/seeds") as sent:
            page.click("button")
    assert sent.value.status == 403


def test_with_no_broker_it_says_so_and_shows_the_tables_as_text(stored, page):
    page.goto(stored)
    expect(page.locator("#healed-rows")).to_have_text("1 of 2 rows")
    expect(page.locator("#notices")).to_have_text(re.compile("^No broker is running.*tables hold.$"))
    expect(page.locator("#crawls b")).to_have_text("javascript:alert(3)")
    assert page.locator("#crawls :is(small, .pill)").all_text_contents() == [HOSTILE, "incomplete"]
    expect(page.locator(".room.structures summary")).to_contain_text(json.dumps({"a": HOSTILE}) + ".off")
    assert page.locator("#repairs td:nth-child(3)").all_text_contents() == ["lost", HOSTILE]
    nodes = [HOSTILE, "a.test", "b.test", HOSTILE, HOSTILE, "old"]
    assert page.locator("#graph title").all_text_contents() == nodes
    assert (page.locator("#graph path").count(), page.locator("#graph .replaces").count()) == (4, 1)
    expect(page.locator("#tokens")).to_have_text("No page has a digest yet.")
    assert page.locator("main img, main script, main a:not([href^='#'])").count() == 0
    publish(page, "http://127.0.0.1/")
    expect(page.locator("#answer")).to_contain_text("flowstone up")
    page.get_by_label("URL").fill("h")
    expect(page.locator("#answer")).to_be_hidden()
    page.locator("#crawls a").click()
    page.get_by_role("button", name="Repairs 2").click()
    expect(page.locator("#rows td:nth-child(3)")).to_have_text(["lost", HOSTILE][::-1])
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("#outcome")).to_contain_text("No worker is there")
    assert page.locator("main img, main script").count() == 0


@pytest.mark.parametrize(
    "change",
    [
        {"Host": "rebound.test", "Origin": "http://rebound.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": ""},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_each_guard_refuses_a_write_by_itself(stored, change):
    assert ask(stored, "/api/seeds", "{}", **credentials(stored))[0] == 400
    assert ask(stored, "/api/seeds", "{}", **credentials(stored) | change)[0] == 403


@pytest.mark.parametrize("prefix", ["", "0" * 32 + "/", "%C3%A9/"])
def test_the_port_alone_lets_nobody_in(stored, prefix):
    for path in ("/", "/main.js", "/api/tables", "/api/live", "/archives/c"):
        assert ask(bare(stored) + prefix, path)[0] == 403
    assert ask(bare(stored) + prefix, "/api/seeds", "{}", **credentials(stored))[0] == 403


def test_the_browser_is_led_to_the_page_with_no_secret_on_its_command_line(tmp_path, page):
    flowstone, told = Flowstone(tmp_path), tmp_path / "told"
    flowstone.env["BROWSER"] = f"""sh -c 'echo "$0" > {told}' %s"""
    with flowstone.start("dashboard") as process:
        try:
            url = process.stdout.readline().strip()
            argument = eventually(lambda: told.exists() and told.read_text().strip())
            assert urlsplit(url).path not in argument
            page.goto(argument)
            expect(page.locator("#broker")).to_have_text("Broker down")
        finally:
            process.send_signal(signal.SIGINT)


@pytest.mark.parametrize("path", ["/", "/api/tables", "/archives/c"])
def test_a_rebound_name_reads_nothing(stored, path):
    assert ask(stored, path, Host="127.0.0.1.rebound.test")[0] == 403


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"url": " "}, "Give a URL"),
        ({"url": "ftp://a.test/"}, "ftp://a.test/"),
        ({"url": "a.test", "max_pages": "ten"}, "Max pages: Expected a whole number."),
        ({"url": "a.test", "max_pages": "0"}, "Max pages: Expected a whole number >= 1."),
        ({"url": "a.test", "render": "x - at `$.y"}, "Browser: "),
        ({"url": "http//a.test"}, "is not a URL"),
        ({"url": "https://a.test/ https://b.test/"}, "more than one URL"),
        ({"url": "a.test", "every": "often"}, "Every: give a time"),
        ({"url": "a.test", "rules": "fields:\n  a: {selecter: b}"}, 'Did you mean "selector"'),
        ({"url": "a.test", "session": "mine"}, "no field 'session'"),
        (["a.test"], "JSON object"),
    ],
)
def test_bad_form_is_refused_with_its_cause(stored, typed, cause):
    status, text = ask(stored, "/api/seeds", json.dumps(typed), **credentials(stored))
    assert status == 400 and cause in text


def test_crawl_with_no_archive_and_port_in_use_are_told(stored, tmp_path):
    assert ask(stored, "/archives/c") == (400, "There is no archive of a crawl 'c'.")
    refused = Flowstone(tmp_path).run("dashboard", "--port", urlsplit(stored).port, status=2)
    assert "Try another --port" in refused.stderr
