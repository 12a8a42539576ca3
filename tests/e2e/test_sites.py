"""One awkward site, crawled with default flags and read through kiwix-serve in Chromium."""

import io
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from tests.support.archives import follow, kiwix_serve, zimcheck
from tests.support.awkward import DOCTYPES, IMAGES, LOOKALIKES, TEXTS, awkward, moved, page, png, unlinked
from tests.support.browser import launch
from tests.support.site import Reply, Site

GREEN = "rgb(0, 128, 0)"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture(scope="module")
def copy(up, browser):
    far = {"/cdn.png": png(3), "/page": page("elsewhere")}
    with Site(far, host="127.0.0.2") as elsewhere, Site() as site:
        routes = awkward(site, elsewhere)
        hidden = ("/i/", "/css/", "/new/", "/good", "/landing", "/below", "/%E4")
        linked = [path for path in routes if not path.startswith(hidden) and not path.endswith(".css")]
        links = "".join(f'<a href="{path.replace("&", "&amp;")}">{path}</a> ' for path in linked)
        site.routes = (
            routes | unlinked(site) | {"/": page("Home", f'<a href="{site.url("//")}">x</a>{links}')}
        )
        site.routes["//"] = Reply("Forbidden", 403)
        summary = up.crawl(site.url("/#top"), "-o", "awkward.zim")
    failures = dict(up.rows("select url, reason from failures where crawl_id = ?", summary["crawl_id"]))
    with kiwix_serve(up.folder / "awkward.zim") as port:
        copy = SimpleNamespace(site=site, elsewhere=elsewhere, port=port, failures=failures, summary=summary)
        copy.path, copy.tab = up.folder / "awkward.zim", browser.new_page()
        copy.tab.goto(f"http://127.0.0.1:{port}/awkward/")
        copy.links = dict(copy.tab.evaluate("[...document.links].map(a => [a.text, a.href])"))
        yield copy


def visit(copy, path, tab=None):
    """Follows the home page's link to `path`, and checks that all it loads is in the archive."""
    tab = tab or copy.tab
    faults = []

    def check(request):
        if not request.url.startswith((f"http://127.0.0.1:{copy.port}/", "data:")):
            faults.append(request.url)

    def answered(response):
        if response.status >= 400 and not response.url.endswith("/favicon.ico"):
            faults.append(response.url)

    tab.on("request", check)
    tab.on("response", answered)
    try:
        tab.goto(copy.links[path])
    finally:
        tab.remove_listener("request", check)
        tab.remove_listener("response", answered)
    assert faults == []
    return tab


def fetched(copy, url):
    parts = urlsplit(url)
    assert parts.port == copy.port, f"{url} is not in the archive"
    return follow(copy.port, parts.path)[1]


def of(tab, selector, expression):
    return tab.evaluate(f"selector => (e => {expression})(document.querySelector(selector))", selector)


def test_archive_is_sound_and_opens_on_the_good_twin_of_the_root(copy):
    zimcheck(copy.path)
    assert b"<h1>Home</h1>" in fetched(copy, copy.links["x"]).body


@pytest.mark.parametrize("number", range(len(LOOKALIKES)), ids=[path[-20:] for path in LOOKALIKES])
def test_lookalike_url_leads_to_its_own_page(copy, number):
    assert f"<h1>like {number}</h1>" in fetched(copy, copy.links[f"/like/{LOOKALIKES[number]}"]).body.decode()


@pytest.mark.parametrize(
    ("path", "media_type", "ending"),
    [
        ("/caf%C3%A9%20menu.pdf", "application/pdf", "/caf%C3%A9%20menu.pdf"),
        ("/download", "application/gzip", ".gz"),
    ],
)
def test_download_keeps_its_bytes_under_a_name_and_type_that_suit_it(copy, path, media_type, ending):
    response, served = fetched(copy, copy.links[path]), copy.site.routes[path]
    assert (response.headers["Content-Type"], response.body) == (media_type, getattr(served, "body", served))
    assert copy.links[path].endswith(ending)


@pytest.mark.parametrize(
    "path",
    ["/view?u=http://b.test/c/../d", "/long", "/min", "/old", "/bare/", "/bare", "/folder", "/doc.xhtml"],
)
def test_stylesheet_applies(copy, path):
    assert of(visit(copy, path), "h1", "getComputedStyle(e).color") == GREEN


def test_long_names_stay_distinct(copy):
    assert of(visit(copy, "/long"), "h1", "e.offsetWidth") == 9


def test_every_real_url_of_a_minified_sheet_is_saved_and_no_other(copy):
    tab = visit(copy, "/min")
    for name in "abc":
        url = of(tab, f"#{name}", "getComputedStyle(e).backgroundImage").split('"')[1]
        assert fetched(copy, url).body == png(3)
    assert "/css/no.png" not in copy.site.paths


@pytest.mark.parametrize("path", ["bare", "bare/", "folder", "folder/", "old"])
def test_redirect_source_opens_at_its_own_address(copy, path):
    copy.tab.goto(f"http://127.0.0.1:{copy.port}/awkward/127.0.0.1:{copy.site.port}/{path}")
    assert of(copy.tab, "h1", "getComputedStyle(e).color") == GREEN


@pytest.mark.parametrize(
    ("name", "text"), [*((n, case[0]) for n, case in TEXTS.items()), ("cut", "é\ufffd ü")]
)
def test_text_reads_the_same_under_one_declaration(copy, name, text):
    tab = visit(copy, f"/text/{name}")
    assert of(tab, "h1", "[e.textContent, document.characterSet]") == [text, "UTF-8"]
    assert tab.content().lower().count("charset") == 1


@pytest.mark.parametrize(
    ("path", "mode"),
    [*((f"/mode/{n}", mode) for n, (_, mode) in DOCTYPES.items()), ("/doc.xhtml", "CSS1Compat")],
)
def test_rendering_mode_is_kept(copy, path, mode):
    assert visit(copy, path).evaluate("document.compatMode") == mode


@pytest.mark.parametrize("name", IMAGES)
def test_image_shows(copy, name):
    assert visit(copy, f"/img/{name}").evaluate("[...document.images].map(i => i.naturalWidth)") == [3]


@pytest.mark.parametrize("path", ["/utf8.txt", "/koi8.txt"])
def test_plain_text_keeps_its_encoding(copy, path):
    assert visit(copy, path).inner_text("body") == "Привет"


def test_image_shows_at_both_densities(copy, browser):
    for density, width in (1, 3), (2, 4):
        with browser.new_context(device_scale_factor=density) as context:
            assert of(visit(copy, "/dense", context.new_page()), "img", "e.naturalWidth") == width


def test_sprite_from_another_file_is_drawn(copy):
    drawn = "[...document.querySelectorAll('use')].map(use => use.getBBox().width).join() == '7,7'"
    tab = visit(copy, "/sprite")
    assert any(tab.evaluate(drawn) or tab.wait_for_timeout(50) for _ in range(100))


def test_sandboxed_frame_shows_its_text_and_image(copy):
    frame = visit(copy, "/framed").frames[1]
    assert (frame.title(), of(frame, "img", "e.naturalWidth")) == ("inside", 3)


def test_files_that_failed_are_reported_and_never_asked_for(copy):
    visit(copy, "/holes")
    assert (
        copy.failures[copy.elsewhere.url("/gone.png")]
        == copy.failures[copy.site.url("/gone.css")]
        == "HTTP 404"
    )


@pytest.mark.parametrize(("path", "title"), [("/big5", "big5 target"), ("/bad", "good"), ("/deep", "below")])
def test_link_on_an_odd_page_is_followed(copy, path, title):
    url = visit(copy, path).evaluate("[...document.links].find(a => a.text == 'go').href")
    assert f"<h1>{title}</h1>" in fetched(copy, url).body.decode()


def test_link_keeps_its_fragment(copy):
    assert of(visit(copy, "/section"), "a", "e.href").endswith("/good#%C3%A9%201")


def test_refresh_leads_to_its_target_offline(copy):
    copy.tab.goto(copy.links["/stub"], wait_until="commit")
    copy.tab.wait_for_url(f"http://127.0.0.1:{copy.port}/**/landing#part")
    assert copy.tab.title() == "landing"


def test_redirect_does_not_carry_the_crawl_off_the_site(copy):
    assert set(copy.elsewhere.paths) <= {"/robots.txt", "/cdn.png", "/gone.png"}
    assert copy.links["/away"] == copy.site.url("/away")


def test_redirect_loops_are_reported(copy):
    loops = sorted(
        urlsplit(url).path[:5] for url, reason in copy.failures.items() if reason == "redirect loop"
    )
    assert loops == ["/loop", "/self"]


@pytest.mark.parametrize("start", ["/trap/", "/escape?"])
def test_trap_is_cut_short_and_reported(copy, start):
    assert sum(path.startswith(start) for path in copy.site.paths) < 10
    assert any(start in url and "crawler trap" in reason for url, reason in copy.failures.items())


def test_sitemaps_are_read_whatever_their_packing_and_a_bad_one_is_isolated(copy):
    assert {"/listed/1", "/listed/2?a=1&b=2", "/listed/3"} <= set(copy.site.paths)
    assert "damaged" in copy.failures[copy.site.url("/maps/bad.gz")]


def test_robots_with_a_byte_order_mark_and_wildcards_is_obeyed(copy):
    assert {"/private?key=1", "/notes.bak", "/notes.bak.html"} & set(copy.site.paths) == {"/notes.bak.html"}


def test_suggestions_offer_pages_by_title_and_no_files(copy):
    def suggested(term):
        return follow(copy.port, f"/suggest?content=awkward&term={term}")[1].body.decode()

    assert "landing" in suggested("landi") and "untitled.html" in suggested("untit")
    assert ".png" not in suggested("127") + suggested("3")


def test_seed_that_redirects_to_another_host_takes_the_scope_and_the_metadata_along(up):
    head = f"<html lang=de-AT><meta name=description content='{'Wort ' * 40}'><link rel=icon href=i.png>"
    routes = {"/a": moved("/de/"), "/de/i.png": png(64), **{f"/de/{n}": page(n) for n in range(4)}}
    routes["/de/"] = head + page(
        "Ein sehr langer Titel " * 3, "".join(f"<a href={n}>x</a>" for n in range(4))
    )
    with Site(routes, host="127.0.0.2") as twin, Site({"/?q=%7e%2f": moved(twin.url("/a"))}) as apex:
        up.crawl(apex.url("/?q=%7e%2f"), "-o", "moved.zim")
    assert {f"/de/{n}" for n in range(4)} <= set(twin.paths)
    zimcheck(up.folder / "moved.zim")
    with kiwix_serve(up.folder / "moved.zim") as port:
        assert follow(port, "/moved/")[0].endswith("/de")
        title, description, language, icon = (
            follow(port, f"/raw/moved/meta/{name}")[1].body
            for name in ("Title", "Description", "Language", "Illustration_48x48@1")
        )
    assert title.startswith(b"Ein sehr") and len(title.decode()) <= 30
    assert description.startswith(b"Wort") and len(description.decode()) <= 80
    assert language == b"deu" and Image.open(io.BytesIO(icon)).convert("RGB").getpixel((24, 24)) == (
        255,
        0,
        0,
    )


APP = """<!doctype html><nav><a href="#/">home</a> <a href="#/a">a</a> <a href="#!/b/1?x=é">b</a>
<a href="#end">end</a></nav><h1></h1><p id=end><script>
onhashchange = () => document.querySelector('h1').textContent = 'at ' + decodeURI(location.hash.slice(2))
onhashchange()
</script>"""


def test_hash_routes_are_pages_that_link_to_each_other(up, browser):
    with Site({"/": APP}) as site:
        crawl_id = up.crawl(site.url("/#/a"), "-o", "app.zim")["crawl_id"]
    urls = {url for (url,) in up.rows("select url from pages where crawl_id = ?", crawl_id)}
    assert urls == {site.url(path) for path in ("/", "/#/a", "/#!/b/1?x=%C3%A9")}
    with kiwix_serve(up.folder / "app.zim") as port, browser.new_context() as context:
        tab = context.new_page()
        tab.goto(f"http://127.0.0.1:{port}/app/")
        assert tab.inner_text("h1") == "at a"
        for link, heading in ("b", "at /b/1?x=é"), ("home", "at"), ("a", "at a"), ("end", "at a"):
            tab.goto(tab.evaluate("text => [...document.links].find(a => a.text == text).href", link))
            assert tab.inner_text("h1") == heading


def test_redirect_by_location_or_refresh_header_leads_to_its_target(up):
    routes = {
        "/": page("Home", "<a href=/short>a</a> <a href=/refresh>b</a>"),
        "/short": moved("/long#part"),
        "/refresh": Reply("", headers={"Refresh": "0; url=/other"}),
        "/long": page("Long"),
        "/other": page("Other"),
    }
    with Site(routes) as site:
        up.crawl(site.url(), "-o", "hops.zim")
    with kiwix_serve(up.folder / "hops.zim") as port:
        home = follow(port, "/hops/")[1].body.decode()
    assert 'href="long#part"' in home and 'href="other"' in home
