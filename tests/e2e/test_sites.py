"""One awkward site, crawled with default flags and read through kiwix-serve in Chromium."""

import base64
import gzip
import hashlib
import io
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from tests.support.archives import follow, kiwix_serve, zimcheck
from tests.support.browser import launch
from tests.support.site import Reply, Site

GREEN = "rgb(0, 128, 0)"
SHEET = "h1{color:green}"
LONG = "n" * 300


def png(width):
    Image.new("RGB", (width, width), "red").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def page(name, more=""):
    return f"<!doctype html><title>{name}</title><h1>{name}</h1>{more}"


def styled(name, sheet):
    return page(name, f'<link rel=stylesheet href="{sheet}">')


def moved(target, status=301):
    return Reply(status=status, headers={"Location": target})


def encoded(text, codec, declaration="", header=""):
    return Reply(f"{declaration}<h1>{text}</h1>".encode(codec), media_type=f"text/html{header}")


def sitemap(*locations, root="urlset"):
    return (
        f"<{root}>{''.join(f'<url><loc>{location}</loc></url>' for location in locations)}</{root}>".encode()
    )


# Each is linked as written, and answers with a page that names it.
LOOKALIKES = [
    "q?a=1", "q?a=2", "q?a=+", "q?a=%2B", "q?a=1&b=2", "q?a=1%26b=2", "q?f=../../x", "q?u=http://b.test//c/",
    "Case", "case", "a%23b", "a%2523b", "100%25", "a%3Fb", "a%2Fb", "a/b", "a//b", "a", "c++", "c%20%20",
    "caf%C3%A9", "caf%E9", "cafe%CC%81", "dot.", "semi;v=1", "it's", "%F0%9F%98%80", "a%5Cb", "v1/v1/v1/doc",
    "x:y", f"{LONG}1", f"{LONG}2",
]  # fmt: skip
TEXTS = {
    "meta": ("Größe", "latin-1", "<meta charset=iso-8859-1>"),
    "header": ("Größe €", "cp1252", "", "; charset=iso-8859-1"),
    "stale-meta": ("Größe", "utf-8", "<meta charset=koi8-r>", "; charset=utf-8"),
    "quoted": ("Привет", "koi8-r", "", '; charset="KOI8-R"'),
    "invented": ("Größe", "utf-8", "<meta charset=utf-9>", "; charset=none"),
    "late": ("Привет", "cp1251", f"<head><!--{' ' * 1000}--><meta charset=windows-1251>"),
    "gbk": ("简体中文镕", "gbk", '<meta http-equiv=Content-Type content="text/html; charset=gb2312">'),
    "sjis": ("日本語①", "cp932", "<meta charset=x-sjis>"),
    "utf16": ("日本語", "utf-16"),
    "bom": ("Größe", "utf-8-sig", "", "; charset=iso-8859-1"),
    "undeclared": ("Größe", "utf-8"),
    "undeclared-western": ("Die Größe der Straße, à côté du café", "cp1252"),
    "undeclared-cyrillic": ("Привет, как у вас сегодня дела?", "cp1251"),
    "undeclared-japanese": ("これは日本語で書かれたページです。", "cp932"),
}
DOCTYPES = {
    "none": ("", "BackCompat"),
    "old": ('<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 4.01 Transitional//EN">', "BackCompat"),
    "strict": ('<!-- hi --><!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 4.01//EN">', "CSS1Compat"),
}
IMAGES = {
    "base": '<base href="/i/" target=_top><base href="/no/"><img src=3.png>',
    "commas": '<img srcset="/i/w_3,h_3/a.png, /i/6.png 2x">',
    "inline": f'<img srcset="data:image/png;base64,{base64.b64encode(png(3)).decode()} 1x">',
    "lazy": '<img src="data:," class=lazyload data-src=/i/3.png>',
    "lazy-set": '<picture><source data-srcset="/i/3.png"><img src=/i/blank.gif></picture>',
    "noscript": "<img class=lazy><noscript><img src=/i/3.png></noscript>",
    "unnamed": "<img src=/i/photo>",
    "mislabelled": "<img src='/i/get.php?id=1&amp;s=2'>",
    "redirected": "<img src=/i/old.png>",
    "spaced": '<img src=" /i/a b+é.png\n">',
    "lost-candidate": '<img src=/i/3.png srcset="/i/gone.png 1x">',
}
SPRITE = '<svg xmlns="http://www.w3.org/2000/svg"><symbol id="s"><rect width="7" height="7"/></symbol></svg>'
MINIFIED = (
    '@import"deep/more.css";#a{background:url(a\\(1\\).png)}#b{background:URL( "b).png" )}'
    '#c{--x:myurl(no.png);content:"url(no.png)";background:image-set("c.png" 1x)}'
)
XHTML = (
    '<?xml version="1.0" encoding="iso-8859-1"?><html xmlns="http://www.w3.org/1999/xhtml"><head>'
    '<title>Café</title><link rel="stylesheet" href="s.css"/></head>'
    '<body><a id="x"/><h1>Café</h1></body></html>'
)


def styles():
    digest = base64.b64encode(hashlib.sha256(MINIFIED.encode()).digest()).decode()
    sheet = f'<link rel=stylesheet href=css/min.css integrity="sha256-{digest}" crossorigin>'
    return {
        "/s.css": SHEET,
        "/view?u=http://b.test/c/../d": styled("view", "s.css"),
        "/long": styled("long", f"{LONG}1.css") + f"<link rel=stylesheet href={LONG}2.css>",
        f"/{LONG}1.css": SHEET,
        f"/{LONG}2.css": "h1{width:9px}",
        "/min": page("min", f"{sheet}<p id=a>a<p id=b>b<p id=c>c"),
        "/css/min.css": MINIFIED,
        "/css/deep/more.css": SHEET,
        **dict.fromkeys(["/css/a(1).png", "/css/b).png", "/css/c.png"], png(3)),
        "/old": moved("/new/dir/page"),
        "/new/dir/page": styled("new", "n.css"),
        "/new/dir/n.css": SHEET,
        "/bare/": moved("/bare", 308),
        "/bare": styled("bare", "s.css"),
        "/folder": moved("/folder/"),
        "/folder/": styled("folder", "f.css"),
        "/folder/f.css": SHEET,
        "/doc.xhtml": Reply(XHTML.encode("latin-1"), media_type="application/xhtml+xml"),
    }


def images(elsewhere):
    return {
        **{f"/img/{name}": page(name, markup) for name, markup in IMAGES.items()},
        **dict.fromkeys(["/i/3.png", "/i/w_3,h_3/a.png", "/i/a%20b+%C3%A9.png"], png(3)),
        "/i/6.png": png(8),
        "/i/photo": Reply(png(3), media_type=""),
        "/i/get.php?id=1&s=2": Reply(png(3), media_type="text/html"),
        "/i/old.png": moved(elsewhere.url("/cdn.png"), 302),
        "/dense": page("dense", '<img src=i/3.png srcset="i/3.png 1x, i/6.png 2x">'),
        "/sprite": page("sprite", '<svg><use href="i/s.svg#s"/><use xlink:href="i/s.svg?v=2#s"/></svg>'),
        **dict.fromkeys(["/i/s.svg", "/i/s.svg?v=2"], SPRITE),
        "/framed": page("framed", "<iframe sandbox src=i/frame></iframe>"),
        "/i/frame": page("inside", "<img src=3.png>"),
        "/holes": page(
            "holes",
            f"<img src={elsewhere.url('/gone.png')}><link rel=stylesheet href=gone.css>"
            "<p style='background:url(gone2.png)'>x<video poster=gone3.png src=gone.mp4></video>",
        ),
    }


def awkward(site, elsewhere):
    big5 = '<meta charset=big5><a href="中文.html?字=文">go</a>'.encode("big5")
    hosts = f"<a href={elsewhere.url('/like/a')}>out</a>"
    return {
        **{f"/like/{path}": page(f"like {number}") for number, path in enumerate(LOOKALIKES)},
        **{f"/text/{name}": encoded(*case) for name, case in TEXTS.items()},
        **{f"/mode/{name}": f"{doctype}<h1>{name}</h1>" for name, (doctype, _) in DOCTYPES.items()},
        **styles(),
        **images(elsewhere),
        "/text/cut": Reply("<meta charset=utf-8><h1>é".encode() + b"\xe2\x80 " + "ü".encode()),
        "/utf8.txt": "Привет",
        "/koi8.txt": Reply("Привет".encode("koi8-r"), media_type="text/plain; charset=koi8-r"),
        "/big5": Reply(big5, media_type="text/html"),
        f"/{quote('中文')}.html?{quote('字', encoding='big5')}={quote('文', encoding='big5')}": page(
            "big5 target"
        ),
        "/caf%C3%A9%20menu.pdf": b"%PDF-1.4 menu",
        "/download": Reply(gzip.compress(b"data", mtime=0), media_type="text/html"),
        "/bad": page(
            "bad", "<a href=http://>x</a><a href='http://[x'>x</a><a href=//:9>x</a><a href=good>go</a>"
        ),
        "/good": page("good"),
        "/away": moved(elsewhere.url("/page")),
        "/loop/a": moved("b"),
        "/loop/b": moved("c"),
        "/loop/c": moved("b"),
        "/self": moved("/self"),
        "/stub": "<meta http-equiv=Refresh content=\"0; URL='landing#part'\">",
        "/landing": page("landing"),
        "/section": page("section", f"<a href='good#é 1'>go</a>{hosts}"),
        "/deep": page("deep", "<font><div>" * 400 + "<a href=below>go</a>"),
        "/below": page("below"),
        "/untitled.html": "<p>No title",
        "/trap/": page("trap", "<a href=down/>down</a>"),
        "/escape?": page("escape", "<a href='escape?r=%2F'>x</a>"),
        "/private?key=1": page("private"),
        "/notes.bak": page("private"),
        "/notes.bak.html": page("allowed"),
    }


def unlinked(site):
    children = [site.url(f"/maps/{name}") for name in ("gone.xml", "a.xml.gz", "b.xml.gz", "c.xml", "bad.gz")]
    robots = (
        f"User-agent: *\n# café\nDisallow: /*?key=\nDisallow: /*.bak$\nSitemap: {site.url('/maps/all')}\n"
    )
    return {
        "/robots.txt": b"\xef\xbb\xbf" + robots.encode("latin-1"),
        "/maps/all": sitemap(*children, root="sitemapindex"),
        "/maps/a.xml.gz": gzip.compress(sitemap(site.url("/listed/1"))),
        "/maps/b.xml.gz": sitemap(site.url("/listed/2?a=1&amp;b=2")),
        "/maps/c.xml": sitemap(f"\n<![CDATA[{site.url('/listed/3')}]]>\n"),
        "/maps/bad.gz": b"\x1f\x8b\x08 damaged",
        **{f"/listed/{name}": page("listed") for name in ("1", "2?a=1&b=2", "3")},
        "*": endless,
    }


def endless(request):
    if request.path.startswith("/trap/"):
        return page("trap", "<a href=down/>down</a>")
    if request.path.startswith("/escape?"):
        return page("escape", f"<a href='escape?r={quote(request.path, safe='')}'>x</a>")
    return Reply("Not found", 404)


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
