import contextlib
import html
import json
import re
import sys
import threading
from urllib.parse import urlencode

import pytest
from libzim.writer import Creator, Hint, Item, StringProvider
from playwright.sync_api import sync_playwright
from tests.support.archives import request
from tests.support.browser import launch
from tests.support.old_zim import old_zim

from flowstone.archive.index import page_words
from flowstone.sanitize.page import POLICY
from flowstone.viewer import fulltext, titles
from flowstone.viewer.server import Viewer
from flowstone.viewer.titles import fold, page_text
from flowstone.zim.reader import Reader
from flowstone.zim.writer import Writer

HOSTILE = '"><img src=x> & heron'
HOME = f"""<!DOCTYPE html><meta http-equiv="Content-Security-Policy" content="{POLICY}"><title>Home</title>
    <script>document.title = "ran"; unseen</script><form action=cafe><button id=own>Go</button></form>"""
PAGES = {
    "home": ("Home", HOME),
    "cafe": ("Le Café Noir", "<p>Cr&egrave;me for <b>walk</b>ers. 東京の地図"),
    "loop": ("The Event Loop", "<p>Running tasks. A heron &lt;script&gt; stands here."),
    "odd ?#": (HOSTILE, "<p>A heron, and a heron."),
    "hindi": ("Hindi", "<p>हिन्दी भाषा"),
    "greek": ("Greek", "<p>Ένας καφές, الكتاب הספר"),
    "days": ("Days", "<p>हम दिन скот"),
    "cv": ("Re\u0301sume\u0301", "<p>Bru\u0302le\u0301e Donau&shy;dampfer"),
    **{f"n/{n}": (f"Note {n}", "<p>common") for n in range(25)},
}


class Page(Item):
    def __init__(self, path, title, body):
        self.get_path, self.get_title = lambda: path, lambda: title
        self.get_mimetype, self.get_hints = lambda: "text/html", lambda: {Hint.FRONT_ARTICLE: True}
        self.get_contentprovider = lambda: StringProvider(f"<html><body>{body}</body></html>")


def write(path, pages):
    with Writer(path, ["text/html"]) as writer:
        for name, (title, body) in pages.items():
            writer.add(name, "text/html", [body.encode()], title=title, front=True)
        writer.finish(next(iter(pages)))
    return path


@contextlib.contextmanager
def serving(path, **options):
    with Reader(path) as reader, Viewer(reader, **options) as viewer:
        threading.Thread(target=viewer.serve_forever, args=[0.01], daemon=True).start()
        yield viewer.server_address[1]
        viewer.shutdown()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write(tmp_path_factory.mktemp("search") / "plain.zim", PAGES)


@pytest.fixture(scope="module")
def indexed(plain):
    with Creator(plain.with_name("indexed.zim")).config_indexing(True, "eng") as creator:
        for name, (title, body) in PAGES.items():
            creator.add_item(Page(name, title, body))
    return plain.with_name("indexed.zim")


@pytest.fixture(scope="module")
def port(plain):
    with serving(plain) as port:
        yield port


def search(port, q, **more):
    """The results' addresses, and the whole page."""
    page = request(port, "/_flowstone/search?" + urlencode({"q": q, **more})).body.decode()
    return re.findall(r'href="([^"]*)">[^<]*</a><small>', page), page


def suggest(port, q, root="_flowstone"):
    reply = json.loads(request(port, f"/{root}/suggest?" + urlencode({"q": q})).body)
    return [one["title"] for one in reply["suggestions"]], reply["complete"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("CREME walkers", ["/cafe"]),
        ("京の", ["/cafe"]),
        ("heron", ["/odd%20%3F%23", "/loop"]),
        ("heron\0tasks", ["/loop"]),
        ("हिन्दी", ["/hindi"]),
        ("СКО", ["/days"]),
        ("brulee donaudampfer", ["/cv"]),
        ("ΚΑΦΕΣ كتاب ספר", ["/greek"]),
        ("runni", ["/loop"]),
        ('"running tasks"', ["/loop"]),
        ('"tasks running"', []),
        ("NEAR(heron OR -", []),
        ("".join(map(chr, range(0x4E00, 0x4EC8))), []),
        ("eron", []),
        ("кот", []),
        ("unseen", []),
        ("(*", []),
        ("", []),
    ],
)
def test_without_an_index_the_visible_text_is_searched(port, query, found):
    assert search(port, query)[0] == found


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("loop EV", ["The Event Loop"]),
        ("cafe", ["Le Café Noir"]),
        ("résumé", ["Re\u0301sume\u0301"]),
        ("zz", []),
        (" ", []),
    ],
)
def test_titles_match_anywhere_in_any_case(port, query, found):
    assert suggest(port, query) == (found, True)


@pytest.mark.parametrize("archive", ["plain", "indexed"])
def test_paging_gives_each_result_once(request, archive):
    with serving(request.getfixturevalue(archive)) as port:
        (first, one), (second, two) = search(port, "common"), search(port, "common", page=2)
    assert sorted(first + second) == sorted(f"/n/{n}" for n in range(25))
    assert "1 to 20 of 25" in one and "Next" in one and "21 to 25 of 25" in two and "Next" not in two


def test_the_index_is_used_and_a_failing_one_is_replaced_by_reading(indexed, monkeypatch):
    with serving(indexed) as port:
        assert search(port, "herons")[0]  # only the index knows stems
        monkeypatch.setattr(sys, "executable", "false")
        found, page = search(port, "tasks")
    assert found == ["/loop"] and "index could not be read" in page


def test_past_its_limits_search_says_so_and_finds_titles_by_their_start(plain, monkeypatch):
    monkeypatch.setattr(titles, "MAX_TITLES", 2)
    monkeypatch.setattr(fulltext, "MAX_PAGES", 3)
    with serving(plain) as port:
        assert suggest(port, "the event") == (["The Event Loop"], False)
        assert "stopped early, after 3 pages" in search(port, "common")[1]


def test_format_5_is_searched(tmp_path):
    data = old_zim(b"<p>ancient words")
    (tmp_path / "old.zim").write_bytes(data)
    with serving(tmp_path / "old.zim") as port:
        assert (search(port, "ancient")[0], suggest(port, "old")[0]) == (["/A/00"], ["Old"])


def test_titles_snippets_and_queries_stay_text(port):
    page = search(port, "heron")[1] + search(port, HOSTILE)[1]
    assert "<img" not in page and html.escape(HOSTILE) in page
    assert "<mark>heron</mark> &lt;script&gt;" in page


@pytest.mark.parametrize("query", ["q=a&page=0", "q=a&page=x", "q=" + "a" * 201])
def test_a_bad_request_is_refused(port, query):
    assert request(port, f"/_flowstone/search?{query}").status == 400


def test_the_routes_make_way_for_an_entry(tmp_path):
    with serving(write(tmp_path / "a.zim", {"_flowstone/suggest": ("Mine", "mine")})) as port:
        assert request(port, "/_flowstone/suggest?q=m").body == b"mine"
        assert suggest(port, "m", "_flowstone_")[0] == ["Mine"]


@pytest.mark.parametrize(("destination", "box"), [("", True), ("iframe", True), ("document", False)])
def test_only_a_tab_gets_the_box(plain, destination, box):
    with serving(plain, search_box=box) as port:
        assert request(port, "/home", **{"Sec-Fetch-Dest": destination}).body == HOME.encode()


@pytest.mark.parametrize("unclosed", ["<a ", "<!--", "<script>", "<p "])
def test_unclosed_markup_hides_the_rest(unclosed):
    assert page_text("seen" + unclosed * 50_000) == "seen"


def test_titles_lose_case_and_accents():
    assert fold("İÉßΣς한") == "ießσσ한"


def test_in_a_browser_the_box_works_and_the_archive_stays_inert(port):
    with sync_playwright() as playwright:
        page = launch(playwright).new_page()
        page.goto(home := f"http://127.0.0.1:{port}/home#top")
        with page.expect_console_message(lambda message: "form-action" in message.text):
            page.locator("#own").evaluate("button => button.click()")
        page.reload()
        assert (page.url, page.title()) == (home, "Home")
        assert page.locator("option").first.get_attribute("value") == HOSTILE
        page.fill("[name=q]", "crème")
        page.press("[name=q]", "Enter")
        assert page.locator("mark").inner_text() == "Crème"
        page.fill("[name=q]", "img")
        page.get_by_role("link", name=HOSTILE).click()
        assert page.locator("p").inner_text() == "A heron, and a heron."


def test_an_index_of_no_language_which_finds_nothing_is_replaced_by_reading(tmp_path):
    with Creator(tmp_path / "a.zim").config_indexing(True, "und") as creator:
        creator.add_item(Page("loop", *PAGES["loop"]))
        creator.add_metadata("Language", "und")
    with Reader(tmp_path / "a.zim") as reader:
        assert fulltext.FullText(reader, titles.Titles(reader)).find("heron", 0, 9).total == 1


def test_on_a_phone_the_box_is_shut_covers_no_link_and_stays_on_the_screen(tmp_path):
    tall = "<!doctype html><body style='transform:translateZ(0)'>"
    tall += "<p style='height:3000px'><p align=right><a href=a>Last</a>"
    with serving(write(tmp_path / "a.zim", {"a": ("A", tall)})) as port, sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": 390, "height": 700})
        page.goto(f"http://127.0.0.1:{port}/a")
        turn, field = page.get_by_label("Show or hide the search"), page.locator("[name=q]")
        assert turn.bounding_box()["y"] < 700 and field.is_hidden()
        turn.click()
        page.evaluate("scrollTo(0, 9999)")
        last = page.get_by_role("link").bounding_box()
        assert last["y"] + last["height"] <= field.bounding_box()["y"]
        turn.click()
        assert field.is_hidden()


def test_words_in_shadow_roots_adjacent_links_and_formulas_are_found():
    markup = "<a href=a>north</a><a href=b>south</a> H<sub>2</sub>O "
    markup += "<div><template shadowrootmode=open>inner</template></div>"
    assert page_text(markup) == "north south H2O inner"
    assert sorted(page_words(markup.encode(), "text/html").text.split()) == ["h2o", "inner", "north", "south"]
