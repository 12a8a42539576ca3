"""What a template's scripts do is learned from a few pages, and done to the rest with no browser."""

import json
from urllib.parse import quote

import pytest
from playwright.sync_api import sync_playwright
from tests.support.archives import kiwix_serve
from tests.support.browser import launch
from tests.support.site import Site

from flowstone.urls.paths import archive_path

PAGES = 14
STYLE = """<style>aside { float: left; width: 900px } main { margin-left: 200px } button { display: none }
main { position: relative; padding-bottom: 3em } footer { margin: -2em 0 0 200px }
@media (max-width: 600px) { button { display: block } body:not(.open) aside { display: none } }</style>"""
SCRIPT = """
document.querySelector("aside").style.width = "180px";
document.querySelector("button").onclick = () => document.body.classList.toggle("open");
for (const each of document.querySelectorAll(".sum")) each.textContent = "drawnword";
"""


def page(number):
    links = "".join(f'<a href="p{other}">Page {other}</a><br>' for other in range(PAGES))
    sum = '<span class="sum">2 + 2</span>' * (number == PAGES - 1)
    main = f"<main><h1>Page {number}</h1><p>Prose enough for this page to be no empty shell. {sum}</main>"
    footer = '<footer><a href="p0">Under the padding of main</a></footer>'
    body = f"<button>Menu</button><aside>{links}</aside>{main}{footer}"
    return f"<!DOCTYPE html>{STYLE}{body}<script src=app.js></script>"


@pytest.mark.long
def test_patch_lays_out_unrendered_pages_and_survives_a_replay_an_export_and_the_next_crawl(up, tmp_path):
    routes = {f"/p{number}": page(number) for number in range(PAGES)} | {"/app.js": SCRIPT}
    counts = "select count(rendered_sha256), count(patch_sha256) from pages where crawl_id = ?"
    with Site(routes, host="127.0.0.41") as site:
        first = up.crawl(site.url("/p0"), "-o", tmp_path / "first.zim")["crawl_id"]
        second = up.crawl(site.url("/p0"), "-o", tmp_path / "second.zim")["crawl_id"]
    assert up.rows(counts, first) == [(3, PAGES - 1)]  # two samples, and the page with a sum
    assert up.rows(counts, second) == [(2, PAGES - 1)]
    up.run("replay", first, "-o", tmp_path / "again.zim")
    assert (tmp_path / "again.zim").read_bytes() == (tmp_path / "first.zim").read_bytes()
    up.run("export", second, "-o", tmp_path / "site.warc")
    up.run("import", tmp_path / "site.warc", "-o", tmp_path / "site.zim")
    audit = json.loads(up.run("verify", tmp_path / "second.zim", "--json").stdout)
    assert (audit["opened"], audit["findings"]["covered"]) == (PAGES, [])

    sql = "select min(url) from pages where crawl_id = ? and not rendered"
    [(unrendered,)] = up.rows(sql, second)
    with kiwix_serve(tmp_path / "site.zim") as port, sync_playwright() as playwright:
        reader = launch(playwright).new_page(java_script_enabled=False)
        reader.goto(f"http://127.0.0.1:{port}/site/{quote(archive_path(unrendered))}")
        assert reader.locator("aside").bounding_box()["width"] == 180
        reader.set_viewport_size({"width": 390, "height": 800})
        assert not reader.locator("aside").is_visible()
        reader.locator("button").click()
        reader.get_by_role("link", name=f"Page {PAGES - 1}").click()
        reader.get_by_text("drawnword").wait_for()
