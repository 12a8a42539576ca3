import asyncio
import os
import re
import subprocess
import sys
import tempfile

import psutil
import pytest
from tests.support.fetching import PublicSiteGuard
from tests.support.site import Reply, Site

from flowstone.compress import main_content
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.extract.engine import extract
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.source import source_of
from flowstone.fetch import FetchError, Page, Visitor, fetch

CARDS = "".join(
    f"<li class=card><a href=/{n}>Lamp  <b>{n}</b></a> <span class=price>${n}0</span></li>" for n in (1, 2, 3)
)
SHOP = f"<title>Shop</title><h1>Café</h1><ul>{CARDS}</ul>"


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSTONE_HOME", str(tmp_path / "home"))
    with Site({"/": SHOP}) as site:
        yield site


def redirect(target):
    return Reply(status=302, headers={"Location": target})


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys; from flowstone.fetch import fetch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"curl_cffi", "playwright", "pyarrow", "turbohtml", "asyncio"} & set(loaded)


def test_a_redirect_leads_to_a_decoded_page(site):
    site.routes |= {
        "/old": redirect("/new"),
        "/new": Reply(SHOP.encode("cp1252"), media_type="text/html; charset=windows-1252"),
    }
    page = fetch(site.url("/old"))
    assert (page.url, page.status, page.tier, page.title) == (site.url("/new"), 200, "http", "Shop")
    assert (page.html, page.body) == (SHOP, SHOP.encode("cp1252"))
    assert page.headers["Content-Type"] == "text/html; charset=windows-1252"
    assert "Café" in page.text and "<" not in page.text


def test_elements_are_searched_in_turn():
    page = Page("http://shop.test/a/", f"{SHOP}<script>'lamp 2'</script>".encode(), charset="utf-8")
    card = page.css(".card")[1]
    assert [price.text for price in card.css(".price")] == ["$20"]
    assert card.xpath("./a/@href") == ["/2"]
    assert page.xpath("count(//li)") == [3]
    assert page.urljoin(card.xpath("./a")[0]["href"]) == "http://shop.test/2"
    assert [link.parent for link in page.find_by_text("lamp 2")] == [card]
    assert page.find_by_text("lamp", exact=True) == []
    assert [price.text for price in page.find_by_text(re.compile(r"^\$[12]0$"))] == ["$10", "$20"]
    assert page.css(card.selector) == [card]
    with pytest.raises(InputError, match="not a CSS selector"):
        page.css("li[")


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("12<sup>99</sup>", "12 99"),
        ("1<sup>st</sup> at $12<sup>.99</sup>", "1st at $12.99"),
        ("12<i><sup>99</sup></i>", "12 99"),
        ("<b>12</b><sup>99</sup> m<sup>2</sup>", "12 99 m2"),
        ("Lamp<script>track()</script><style>b {}</style><template>Sold</template><!-- old -->", "Lamp"),
        ("<p>Red</p><p>lamp<br>on sale</p>", "Red lamp on sale"),
        ("<template shadowrootmode=open><style>b {}</style>In <b>stock</b></template>", "In stock"),
    ],
)
def test_a_page_a_rule_and_a_digest_read_the_same_text(markup, text):
    page = Page("http://shop.test/", f"<title>Shop</title><div id=it>{markup}</div>".encode())
    rule = parse_rule({"fields": {"it": "#it"}}, "shop", trusted=True)
    (row,) = extract(rule, source_of(page.body, page.url, page.media_type, None, 0)).rows
    assert page.css_first("#it").text == row.data["it"] == text
    assert page.text.split() == text.split()
    raised = text.replace("12 99", "12⁹⁹").replace("m2", "m²")  # A model is told what is an exponent.
    assert main_content(page.body).text.split() == raised.split()
    for wanted in text, re.compile(f"^{re.escape(text)}$"):
        assert [found.text for found in page.find_by_text(wanted, exact=True)] == [text]


def test_similar_elements_are_the_other_members_of_the_list():
    page = Page("http://shop.test/", SHOP.encode())
    assert [price.text for price in page.find_similar(".price")] == ["$20", "$30"]


def test_it_works_inside_a_running_loop(site):
    site.routes["/a.json"] = '{"é": [1]}'

    async def main():
        return fetch(site.url("/a.json")).json()

    assert asyncio.run(main()) == {"é": [1]}


def test_robots_txt_binds_the_target_of_a_redirect(site):
    site.routes |= {"/robots.txt": "User-agent: *\nDisallow: /b", "/a": redirect("/b"), "/b": SHOP}
    with pytest.raises(FetchError, match=r"/b: robots\.txt forbids it"):
        fetch(site.url("/a"))
    assert "/b" not in site.paths
    assert fetch(site.url("/a"), robots=False).title == "Shop"


@pytest.mark.parametrize(
    ("path", "arguments", "cause"),
    [
        ("/missing", {}, "HTTP 404"),
        ("/loop", {}, "redirects more than 20 times"),
        ("/busy", {}, "HTTP 429; try again in 600 s"),
        ("/", {"allow_private": False}, "private address"),
        ("/", {"tier": "fast"}, "no tier 'fast'"),
        ("/", {"timeout": 0}, "timeout"),
        ("/", {"session": "nobody"}, "no session 'nobody'"),
    ],
)
def test_a_failure_names_its_cause(site, path, arguments, cause):
    site.routes |= {"/loop": redirect("/loop"), "/busy": Reply(status=429, headers={"Retry-After": "600"})}
    with pytest.raises(FlowstoneError, match=cause):
        fetch(site.url(path), **arguments)


def test_a_passing_fault_is_retried(site):
    replies = [SHOP, Reply(status=503)]
    site.routes["/"] = lambda _: replies.pop()
    assert fetch(site.url()).title == "Shop"


def test_a_long_pause_binds_the_hosts_other_pages(site):
    site.routes |= {"/busy": Reply(status=429, headers={"Retry-After": "600"}), "/other": SHOP}

    async def main():
        async with Visitor("http") as visitor:
            for path in ("/busy", "/other"):
                with pytest.raises(FetchError, match="HTTP 429; try again in"):
                    await visitor.visit(site.url(path))

    asyncio.run(main())
    assert site.paths == ["/robots.txt", "/busy"]


def test_a_throttled_page_is_tried_as_often_as_in_a_crawl(site):
    replies = [SHOP, *[Reply(status=429, headers={"Retry-After": "0"})] * 3]
    site.routes["/"] = lambda _: replies.pop()
    assert fetch(site.url()).title == "Shop"


def test_a_public_site_cannot_lead_to_a_private_address(site):
    site.routes |= {"/out": redirect(site.url("/inner")), "/inner": SHOP}

    async def main():
        public = Page(f"http://public.test:{site.port}/", b"")
        async with Visitor(guard=PublicSiteGuard()) as visitor:
            for url in (f"{public.url}out", site.url("/inner")):
                with pytest.raises(FetchError, match="private address"):
                    await visitor.visit(url, linked_from=public)

    asyncio.run(main())
    assert "/out" in site.paths and "/inner" not in site.paths


def test_scripts_run_and_walls_are_climbed_and_nothing_is_left(site, monkeypatch):
    answers = [SHOP, Reply("No", 403)]
    site.routes |= {
        "/drawn": f"{SHOP}<script>document.querySelector('ul').innerHTML += '<li>A fourth lamp'</script>",
        "/walled": lambda _: answers.pop(),
    }
    before = set(psutil.Process().children(recursive=True))

    async def main():
        async with Visitor() as visitor:
            plain = await visitor.visit(site.url("/drawn"), "http")
            return plain, await visitor.visit(site.url("/drawn")), await visitor.visit(site.url("/walled"))

    with tempfile.TemporaryDirectory() as scratch:  # short: Chromium puts a socket there
        monkeypatch.setenv("TMPDIR", scratch)
        monkeypatch.setattr(tempfile, "tempdir", scratch)
        plain, drawn, walled = asyncio.run(main())
        assert not os.listdir(scratch)
    assert (len(plain.css("li")), len(drawn.css("li"))) == (3, 4)
    assert drawn.body == plain.body
    assert (walled.title, walled.tier) == ("Shop", "browser")
    assert site.paths.count("/robots.txt") == 1
    assert set(psutil.Process().children(recursive=True)) <= before
