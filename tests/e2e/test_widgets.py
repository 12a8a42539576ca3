"""One crawl of a site with every kind of control, which is then used through kiwix-serve with scripts off."""

import json
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from playwright.sync_api import sync_playwright
from tests.support.archives import kiwix_serve
from tests.support.browser import launch
from tests.support.site import Reply, Site

from flowstone.render import scripts
from flowstone.urls.paths import archive_path

HEAD = "<!DOCTYPE html><meta charset=utf-8><meta name=viewport content=width=device-width>"
INTRO = "<h1>A page with enough words on it to be no empty shell</h1>"
PAGES = dict(
    part.split(" -->", 1)
    for part in Path(__file__).with_name("widgets.html").read_text().split("<!-- page: ")[1:]
)
SHOWS = """function shows(text) {
  finishAnimations();
  return unitsIn(document.body).filter(sight()).some((unit) => unit.data?.includes(text));
}"""
ICON = '<svg xmlns="http://www.w3.org/2000/svg"><symbol id="dot"><rect width="40" height="9"/></symbol></svg>'
SQUARE = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40"><rect width="40" height="40"/></svg>'


@pytest.fixture(scope="module")
def crawled(up, tmp_path_factory):
    archive = tmp_path_factory.mktemp("widgets") / "widgets.zim"
    routes = {f"/in/{name}": f"{HEAD}<title>{name}</title>{INTRO}{body}" for name, body in PAGES.items()}
    routes |= {
        "/in/": HEAD + INTRO + "".join(f'<p><a href="{name}">{name}</a>' for name in PAGES),
        "/robots.txt": "User-agent: *\nDisallow: /in/private",
        "/in/fetched.json": json.dumps("fetchedword"),
        "/in/sprite.svg": ICON,
        "/in/square.svg": SQUARE,
        "/files/plan.pdf": b"%PDF-1.4",
        "/in/get?id=7": Reply(
            b"a,b", headers={"Content-Disposition": 'attachment; filename="crop.csv"'}, media_type="text/csv"
        ),
        "/files/File:About.jpg": Reply(f"{HEAD}{INTRO}", media_type="text/html"),
        "/sitemap.xml": Reply(status=404),
        "/favicon.ico": Reply(status=404),
        "*": lambda request: f"{HEAD}{INTRO}<p>Arrived at {request.path}",
    }
    with Site(routes) as site:
        summary = up.crawl(site.url("/in/"), "-o", archive)
    with kiwix_serve(archive) as port, sync_playwright() as playwright:
        yield SimpleNamespace(
            site=site, summary=summary, archive=archive, port=port, browser=launch(playwright)
        )


class Reading:
    def __init__(self, page):
        self.page = page

    def press(self, *labels):
        """With the mouse, on whatever lies there."""
        for label in labels:
            control = self.page.get_by_text(label, exact=True).locator("visible=true").first
            control.evaluate("element => element.scrollIntoView({block: 'nearest'})")
            box = control.bounding_box()
            self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def showing(self, words):
        asked = f"{json.dumps(words.split())}.filter({scripts.KEY}.shows)"
        return " ".join(self.page.evaluate(scripts.sight(SHOWS) + asked))


@pytest.fixture
def read(crawled):
    contexts = []

    def read(name, width=1280, **options):
        size = {"width": width, "height": 800}
        contexts.append(crawled.browser.new_context(java_script_enabled=False, viewport=size, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        page.goto(
            f"http://127.0.0.1:{crawled.port}/widgets/{quote(archive_path(crawled.site.url(f'/in/{name}')))}"
        )
        return Reading(page)

    yield read
    for context in contexts:
        context.close()


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.parametrize(
    ("name", "first", "steps"),
    [
        ("tabs", "oakpane", {"Elm": "elmpane", "Yew": "yewpane", "Oak": "oakpane"}),
        ("made-tabs", "oakpane", {"Yew": "yewpane", "Elm": "fetchedword", "Oak": "oakpane"}),
        ("code-group", "pipline", {"conda": "condaline", "pip": "pipline"}),
        ("accordion", "", {"Why?": "whyword", "How?": "whyword howword", "Why? ": "howword"}),
        ("one-open-accordion", "whyword", {"When?": "whenword", "How?": "howword", "How? ": ""}),
        ("read-more", "", {"Read more": "endword", "Read less": ""}),
        ("menu", "", {"Shops": "northword", "Shops ": ""}),
        ("sidebar", "", {"Guide": "pruneword", "Tools": "pruneword sawword", "Guide ": ""}),
        ("dialog", "", {"Terms": "termsword", "Close": ""}),
        ("carousel", "oneword", {">": "twoword", "> ": "threeword", "<": "twoword", "< ": "oneword"}),
        ("deck", "oneword", {"Next": "twoword", "Next ": "threeword", "Back": "twoword"}),
        ("paged", "row01", {"Next": "row04", "3": "row07", "1": "row01"}),
        ("taken-details", "", {"More": "moreword", "More ": ""}),
    ],
)
def test_each_press_shows_what_it_did_on_the_live_page(read, name, first, steps, width):
    reading = read(name, width)
    words = " ".join(dict.fromkeys(" ".join([first, *steps.values()]).split()))
    assert reading.showing(words) == first
    for label, shown in steps.items():
        reading.press(label.strip())
        assert set(reading.showing(words).split()) == set(shown.split()), label


def test_phone_menu_opens_and_the_wide_page_needs_none(read):
    assert read("phone-menu").showing("Menu priceword") == "priceword"
    phone = read("phone-menu", 390)
    assert phone.showing("Menu priceword") == "Menu"
    phone.press("Menu")
    assert phone.showing("priceword") == "priceword"


def test_menu_that_a_script_opens_on_hover_opens_on_hover(read):
    reading = read("hover")
    assert reading.showing("hoverword") == ""
    reading.page.get_by_text("Range").hover()
    assert reading.showing("hoverword") == "hoverword"


def test_dialog_that_only_escape_closed_gets_a_button(read):
    reading = read("bare-dialog")
    reading.press("Terms")
    assert reading.showing("termsword") == "termsword"
    reading.page.get_by_title("Close").click()
    assert reading.showing("termsword") == ""


def test_tabs_can_be_worked_from_the_keyboard(read):
    reading = read("tabs")
    reading.page.keyboard.press("Tab")
    reading.page.keyboard.press("ArrowRight")
    assert reading.showing("oakpane elmpane") == "elmpane"


def test_list_that_switches_parts_still_does(read):
    reading = read("switch")
    reading.page.select_option("select", "Welsh")
    assert reading.showing("helloword shwmaeword") == "shwmaeword"


@pytest.mark.parametrize(
    ("name", "labels", "path"),
    [
        ("jump", ["Choose", "1700s"], "/in/c18"),
        ("jump", ["north", "south"], "/in/find?part=south"),
        ("buttons", ["Plate 1"], "/in/plate1"),
        ("buttons", ["Plate 2"], "/in/plate2"),
        ("buttons", ["Plate 3"], "/in/plate3"),
        ("load-more", ["Story 6"], "/in/story6"),
    ],
)
def test_page_behind_a_control_is_captured_and_led_to(read, name, labels, path):
    reading = read(name)
    reading.press(*labels)
    reading.page.get_by_text(f"Arrived at {path}").wait_for()
    assert "/widgets/" in reading.page.url


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("rows", "row1 row5 row9"),
        ("folded", "foldedword"),
        ("fading", "firstword middleword lastword"),
        ("autoplay", "oneword twoword threeword"),
        ("strip", "oneword twoword threeword"),
    ],
)
def test_nothing_that_was_served_or_revealed_is_lost(read, name, words, width):
    assert read(name, width).showing(words) == words


def test_panels_that_no_press_switches_stand_each_under_its_label(read):
    text = read("dead-tabs").page.inner_text("main").split()
    assert text == ["Oak", "oakpane", "Elm", "elmpane"]


def test_no_dead_control_looks_alive(read):
    page = read("unsafe").page
    assert page.locator("button:enabled").count() == 0
    assert not page.get_by_label("Copy").is_visible()


def test_pressing_sends_only_get_and_keeps_to_the_crawls_rules(crawled):
    assert {request.method for request in crawled.site.requests} == {"GET"}
    assert not [
        path for path in crawled.site.paths if any(w in path for w in ("private", "logout", "erase", "/out/"))
    ]


@pytest.mark.parametrize(("scheme", "colour"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(0, 0, 0)")])
def test_theme_follows_the_reader(read, scheme, colour):
    page = read("theme", color_scheme=scheme).page
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == colour


def test_canvas_is_as_wide_as_a_phone(read):
    assert read("canvas", 390).page.locator("img").bounding_box()["width"] == 374


@pytest.mark.parametrize(("label", "name"), [("Plan", "plan.pdf"), ("Crop", "crop.csv")])
def test_linked_file_is_taken_with_its_name(read, crawled, label, name):
    page = read("files").page
    address = page.get_by_text(label).evaluate("link => link.href")
    assert (address.rpartition("/")[2], page.request.get(address).status) == (name, 200)
    assert f":{crawled.port}/" in address


def test_link_to_a_routes_heading_opens_the_route_there(read, crawled, up):
    reading = read("routes")
    reading.press("Feeding")
    reading.page.wait_for_url("**#feeding")
    sql = "select count(*) from pages where crawl_id = ? and url like '%/hive%'"
    assert up.rows(sql, crawled.summary["crawl_id"]) == [(1,)]


def test_icons_show_in_a_folder_opened_from_disk(crawled, up, tmp_path):
    up.run("export", crawled.summary["crawl_id"], "-o", tmp_path / "out")
    page = crawled.browser.new_page(java_script_enabled=False)
    page.goto(next((tmp_path / "out").rglob("icons*")).as_uri())
    assert page.evaluate("document.querySelector('use').getBBox().width") == 40
    assert page.evaluate("getComputedStyle(document.querySelector('i')).maskImage").startswith(
        'url("data:image/svg'
    )


def test_only_the_endless_page_is_damaged_and_verify_finds_nothing_else(crawled, up):
    sql = "select url, damage from documents where crawl_id = ? and damage is not null"
    limit = '"More" still brought more after 50 presses'
    assert up.rows(sql, crawled.summary["crawl_id"]) == [(crawled.site.url("/in/endless"), limit)]
    assert crawled.summary["damaged"] == 1
    failed = up.rows("select url, stage from failures where crawl_id = ?", crawled.summary["crawl_id"])
    assert failed == [(crawled.site.url("/files/plan.pdf"), "compress")]  # It is only a PDF's first line.
    found = json.loads(up.run("verify", crawled.archive, "--json", "--sample", 100, status=1).stdout)
    faults = {kind: each for kind, each in found["findings"].items() if each and kind != "left_out"}
    assert [(kind, finding["reason"]) for kind in faults for finding in faults[kind]] == [("damaged", limit)]
