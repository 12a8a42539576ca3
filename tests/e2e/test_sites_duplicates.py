"""Twins, queries, nofollow links and an unclosed title, from a real crawl to its archive."""

import re
from urllib.parse import unquote, urljoin

import libzim.reader
import pytest
from tests.support.site import Reply, Site

TEXT = "<p>" + "This page is served whole, and needs no script to be read. " * 8
OFFER = """document.body.insertAdjacentHTML("beforeend",
    location.search ? '<a href="?find=a+b">Example</a>' : '<a href="?find=all">Find</a>')"""
DRAW = "document.querySelector('main').textContent = 'The lamp is called ' + location.search.slice(6)"
TWINS = {"/a": "Without a slash", "/a/": "With a slash", "/index.html": "Not the front page"}
DOCS = [f"/{name}.html" for name in "bcdefghijklm"]
LAMPS = ["/lamp?name=Ada", "/lamp?name=Bea", "/lamp?name=Cleo"]


@pytest.fixture(scope="module")
def crawled(up):
    def scripted(request):
        path = request.path.partition("?")[0]
        if path == "/lamp":
            return f"<title>Lamp</title>{TEXT}<main></main><script>{DRAW}</script>"
        if path in DOCS:
            return f"<title>{path}</title><body>{TEXT}<script>{OFFER}</script>"
        return Reply("Not found", 404)

    hrefs = [*TWINS, "/same/", "/same", "/private", "/unclosed", "/banned", *DOCS, *LAMPS]
    front = "".join(f"<a href='{href}'>{href}</a> " for href in hrefs) + "<a rel=nofollow href=/edit>Edit</a>"
    routes = {path: f"<p>{text}" for path, text in TWINS.items()} | {"/": front, "*": scripted}
    routes |= {"/same": "<p>The same", "/same/": "<p>The same", "/edit": "<p>Locked"}
    routes["/private"] = Reply("<a href=/hidden>on</a>", headers={"X-Robots-Tag": "nofollow"})
    routes["/unclosed"] = "<p>Before<title>" + "word " * 220_000
    routes |= {"/robots.txt": "User-agent: MyBot/1.0\nDisallow: /banned", "/banned": "<p>Not for MyBot"}
    with Site(routes) as site:
        site.result = up.crawl(site.url(), "--user-agent", "MyBot")
    rows = up.rows("select url from pages where crawl_id = ?", site.result["crawl_id"])
    site.pages = {url.removeprefix(site.url("")) for (url,) in rows}
    return site


def test_twins_are_both_in_the_tables_if_they_differ(crawled):
    assert crawled.pages >= {"/", "/same/", *TWINS}
    assert "/same" not in crawled.pages


def test_links_in_the_archive_lead_to_the_right_twin(crawled):
    archive = libzim.reader.Archive(crawled.result["archive_path"])
    front = archive.main_entry.get_item()
    hrefs = {
        text: href for href, text in re.findall(r'href="([^"]*)">([^<]*)', bytes(front.content).decode())
    }
    for link, text in (TWINS | {"/same": "The same"}).items():
        path = unquote(urljoin(f"http://zim/{front.path}", hrefs[link])).removeprefix("http://zim/")
        assert text in bytes(archive.get_entry_by_path(path).get_item().content).decode()


def test_script_made_queries_are_no_pages_but_script_drawn_ones_are(crawled):
    assert {page for page in crawled.pages if "?" in page} == set(LAMPS)
    assert crawled.pages >= set(DOCS)


def test_nofollow_links_are_not_asked_for_and_not_missed(up, crawled):
    assert not {"/edit", "/hidden"} & set(crawled.paths)
    up.run("verify", crawled.result["archive_path"])


def test_page_with_an_unclosed_title_is_captured(crawled):
    assert "/unclosed" in crawled.pages


def test_robots_group_with_a_version_is_obeyed(crawled):
    assert "/banned" not in crawled.paths
