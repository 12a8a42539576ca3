"""A tab freezes a page; the result is cleaned, and read in a browser with scripts off."""

import asyncio
import gzip
import io

import pytest
from PIL import Image
from playwright.async_api import async_playwright
from tests.sanitize.cleaning import pack
from tests.support.browser import launch
from tests.support.site import Reply, Site

from flowstone.events.work import Redirected
from flowstone.render import gate
from flowstone.render.results import Unreadable
from flowstone.render.tab import Tab

RED, GREEN = (255, 0, 0), (0, 128, 0)


def png(colour):
    Image.new("RGB", (40, 40), colour).save(file := io.BytesIO(), "png")
    return file.getvalue()


class Bench:
    def __init__(self, run):
        self.run = run
        self.driver = run(async_playwright().start())
        self.browser = run(launch(self.driver, ["*.test", "ad.doubleclick.net"]))
        self.context = run(self.browser.new_context(accept_downloads=False))
        run(self.context.grant_permissions(["local-network-access"]))  # the second origin is on loopback too
        self.tab = run(Tab.open(self.context))
        self.reader = run(run(self.browser.new_context(java_script_enabled=False)).new_page())

    def render(self, url, stored=None, seconds=10, tab=None):
        tab = tab or self.tab
        try:
            return self.run(asyncio.wait_for(tab.render(url, stored, seconds), 30))
        finally:
            self.run(tab.park())

    def freeze(self, site, markup, seconds=10):
        result = self.render(site.url(), (f"<!DOCTYPE html>{markup}".encode(), "text/html"), seconds)
        for url, file in result.loaded.items():
            site.routes[url.removeprefix(site.url(""))] = file.body
        self.read(site, result.html, rendered=True)
        return result

    def read(self, site, html, **options):
        site.routes["/frozen"] = pack(html, url=site.url(), locate=lambda url: url, **options)[0]
        self.run(self.reader.goto(site.url("/frozen")))

    def ask(self, expression):
        return self.run(self.reader.evaluate(expression))

    def shows(self, text):
        return self.run(self.reader.get_by_text(text, exact=True).is_visible())

    def colour(self, x, y):
        return Image.open(io.BytesIO(self.run(self.reader.screenshot()))).convert("RGB").getpixel((x, y))


@pytest.fixture(scope="module")
def bench():
    with asyncio.Runner() as runner:
        bench = Bench(runner.run)
        yield bench
        runner.run(bench.browser.close())
        runner.run(bench.driver.stop())


@pytest.fixture
def site():
    with Site({"/red.png": png(RED), "/green.png": png(GREEN)}) as site:
        yield site


def test_shadow_roots_keep_their_content_and_manual_slots(bench, site):
    result = bench.freeze(
        site,
        """<body style=margin:0><div id=a></div><div id=b><i>used</i><i>unused</i>text</div><script>
        const inner = document.createElement('div');
        a.attachShadow({mode: 'closed'}).append(inner);
        inner.attachShadow({mode: 'closed'}).innerHTML = '<img src=red.png><a href=next>link</a>';
        const root = b.attachShadow({mode: 'open', slotAssignment: 'manual'});
        root.innerHTML = '<slot></slot>';
        root.firstChild.assign(b.lastChild, b.firstChild)</script>""",
    )
    assert bench.colour(20, 20) == RED
    assert [bench.shows(text) for text in ("used", "unused", "text")] == [True, False, True]
    assert result.mended == 3


def test_styles_made_by_scripts_are_kept_and_a_shared_sheet_is_stored_once(bench, site):
    site.routes["/css/a.css"] = "#linked { background: url(../red.png) }"
    result = bench.freeze(
        site,
        """<link rel=stylesheet href=css/a.css><style id=s></style><body style=margin:0>
        <div id=linked></div><div id=ruled></div><div id=adopted></div><script>
        document.styleSheets[0].insertRule('div { height: 40px }');
        s.sheet.insertRule('#ruled { background: green }');
        const sheet = css => { const made = new CSSStyleSheet(); made.replaceSync(css); return made };
        document.adoptedStyleSheets = [sheet('#adopted { background: red }')];
        const shared = sheet(':host { background: url(green.png); --mark: ' + 'on' + 'ce }');
        for (let i = 0; i < 500; i++) document.body.appendChild(document.createElement('div'))
            .attachShadow({mode: 'open'}).adoptedStyleSheets = [shared]</script>""",
    )
    assert [bench.colour(9, y) for y in (20, 60, 100, 140)] == [RED, GREEN, RED, GREEN]
    assert (result.html + b"".join(file.body for file in result.loaded.values())).count(b"once") == 1


def test_canvases_and_blob_images_become_pictures(bench, site):
    bench.freeze(
        site,
        f"""<style>canvas, #d {{ display: block; width: 40px; height: 40px }}</style><body style=margin:0>
        <canvas id=a></canvas><canvas id=b></canvas><canvas id=c></canvas><img id=d><script>
        const flat = a.getContext('2d'); flat.fillStyle = 'red'; flat.fillRect(0, 0, 300, 150);
        const far = new Image(); far.src = 'http://other.test:{site.port}/green.png';
        far.onload = () => b.getContext('2d').drawImage(far, 0, 0, 300, 150);
        const gl = c.getContext('webgl'); gl.clearColor(1, 0, 0, 1); gl.clear(gl.COLOR_BUFFER_BIT);
        fetch('green.png').then(r => r.blob()).then(blob => d.src = URL.createObjectURL(blob));
        d.onload = () => URL.revokeObjectURL(d.src)</script>""",
    )
    assert [bench.colour(20, y) for y in (20, 60, 100, 140)] == [RED, GREEN, RED, GREEN]


def test_form_state_is_kept_but_never_a_password(bench, site):
    result = bench.freeze(
        site,
        """<input id=a><input id=b type=checkbox><select id=c><option>1<option>2</select>
        <textarea id=d></textarea><input id=e type=password><script>
        a.value = 'x'; b.checked = true; c.value = 2; d.value = '<y>';
        e.value = e.defaultValue = 'hun' + 'ter'</script>""",
    )
    assert bench.ask("[a.value, b.checked, c.value, d.value]") == ["x", True, "2", "<y>"]
    assert b"hunter" not in result.html


def test_frames_keep_what_scripts_put_in_them(bench, site):
    site.routes["/in/frame"] = (
        "<body><script>setTimeout(() => document.body.innerHTML = '<img src=a.png>', 300)</script>"
    )
    site.routes["/in/a.png"] = png(GREEN)
    bench.freeze(
        site,
        """<style>iframe { display: block; border: 0; height: 100px }</style><body style=margin:0>
        <iframe id=a></iframe><iframe src=in/frame></iframe>
        <script>a.contentDocument.write('<img src=red.png>'); a.contentDocument.close()</script>""",
    )
    assert [bench.colour(20, y) for y in (20, 120)] == [RED, GREEN]


def test_an_inner_scroller_is_driven_and_every_image_candidate_stays(bench, site):
    result = bench.freeze(
        site,
        """<body style="margin:0;height:100vh;overflow:hidden">
        <div id=box style="height:100%;overflow:auto">
        <img srcset="red.png 1x, green.png 2x"><p style=height:3000px>top</p><img id=lazy width=9 height=9>
        <p style=height:3000px></p></div><script>
        new IntersectionObserver(([e]) => e.isIntersecting && (lazy.src = 'green.png')).observe(lazy);
        let n = 0;
        box.onscroll = () => n < 3 && box.scrollTop + box.clientHeight > box.scrollHeight - 5 &&
            fetch('red.png').then(() =>
                box.insertAdjacentHTML('beforeend', `<p style=height:900px>more ${++n}`))
        </script>""",
    )
    assert bench.shows("more 3")
    assert bench.ask("[lazy.naturalWidth, document.images[0].srcset.split(',').length]") == [40, 2]
    assert result.mended == 0


def test_an_endless_feed_ends_at_the_cap(bench, site):
    feed = "onscroll = () => document.body.insertAdjacentHTML('beforeend', '<p style=height:900px>item')"
    result = bench.freeze(site, f"<p style=height:2000px>top</p><script>{feed}</script>", seconds=4)
    assert result.html.count(b">item") > 2


PANELS = """<style>.x, .tab-pane:not(.active) { display: none } .y { max-height: 0; overflow: hidden }</style>
    <nav><button aria-expanded=false aria-controls=m>Go</button><ul id=m class=x><li>menu</ul></nav>
    <div class="modal x"><div class=tab-pane>modal</div></div><div class="tab-pane">tab</div>
    <button aria-expanded=false aria-controls=p>Q</button><div id=p class=y>aria</div>
    <h3>Q</h3><p hidden>inline</p><h3>Q</h3><p hidden>again</p>
    <h4>Q</h4><div class=x>styled</div><h4>Q</h4><div class=x>too</div>"""


def test_panels_are_readable_but_menus_and_modals_stay_shut(bench, site):
    texts = ("tab", "aria", "inline", "menu", "modal", "styled")
    assert bench.freeze(site, PANELS).mended == 6
    assert list(map(bench.shows, texts)) == [True, True, True, False, False, True]
    bench.read(site, PANELS)
    assert list(map(bench.shows, texts)) == [True, True, True, False, False, False]
    assert bench.ask("p.clientHeight") > 0


def test_a_cookie_wall_goes_with_its_backdrop_and_lock(bench, site):
    bench.freeze(
        site,
        """<style>.l { overflow: hidden; position: fixed } .f { position: fixed; inset: 0; background: red }
        </style><body class=l><p style=height:3000px>Cookies are baked.</p><div class=f></div>
        <div class=f style=top:80%>We use cookies <button>Got it</button></div>""",
    )
    assert bench.shows("Cookies are baked.")
    assert RED not in (bench.colour(99, 99), bench.colour(600, 700))
    assert bench.ask(
        "[getComputedStyle(document.body).overflowY, document.documentElement.scrollHeight > 2999]"
    ) == ["visible", True]


def test_a_late_timer_is_awaited_and_a_restless_page_is_not(bench, site):
    script = """alert(1); setInterval(() => fetch('/poll'), 100);
        setTimeout(() => document.body.innerHTML += '<p>late</p>', 1800)"""
    bench.freeze(site, f"<p>early</p><script>{script}</script>")
    assert bench.shows("late")


def test_trackers_and_logout_are_never_requested(bench, site):
    paths = f"http://ad.doubleclick.net:{site.port}/ad", "/LogOut", "/sign-out", "/about"
    bench.render(site.url(), ("".join(f"<img src={path}>" for path in paths).encode(), "text/html"))
    assert set(site.paths) - {"/favicon.ico"} == {"/about"}


def test_loaded_files_are_handed_back_once(bench, site):
    site.routes["/a.css"] = "p { color: red }"
    stored = b"<link rel=stylesheet href=a.css><img src=red.png><img src=gone.png>", "text/html"
    loaded = bench.render(site.url(), stored).loaded
    assert {url: file.body for url, file in loaded.items()} == {
        site.url("/a.css"): b"p { color: red }",
        site.url("/red.png"): png(RED),
    }
    assert bench.render(site.url(), stored).loaded == {}


@pytest.mark.parametrize(
    ("media_type", "body"),
    [
        ("text/plain", "é中".encode("gbk") * 400_000),
        ("application/pdf", bytes(range(256))),
        ("text/plain", b""),
    ],
    ids=["text", "pdf", "empty"],
)
def test_a_file_comes_back_as_its_bytes(bench, site, media_type, body):
    headers = {"Content-Encoding": "gzip", "Content-Disposition": "attachment"}
    site.routes["/"] = Reply(gzip.compress(body), 404, headers, media_type)
    result = bench.render(site.url())
    assert (result.status, result.body == body) == (404, True)


def test_a_file_past_the_limit_is_refused(bench, site, monkeypatch):
    monkeypatch.setattr(gate, "MAX_PAGE", 50)
    with pytest.raises(Unreadable, match="larger than"):
        bench.render(site.url("/red.png"))


def test_a_redirect_is_reported_and_not_followed(bench, site):
    site.routes["/"] = Reply(status=308, headers={"Location": "/b"})
    assert bench.render(site.url()) == Redirected(status=308, target=site.url("/b"))
    assert site.paths == ["/"]


@pytest.mark.parametrize(
    "step", ["document.cookie = `p${location.port}=1`; location.reload()", "location = '/check'"]
)
def test_a_challenge_is_followed_to_the_page(bench, site, step):
    cookie = f"p{site.port}=1"
    page = "<meta charset=gbk><p>中<script>document.write(location.hash)</script>".encode("gbk")
    block = Reply(f"Wait<script>setTimeout(() => {{ {step} }}, 200)</script>", 503)
    site.routes["/"] = lambda request: page if cookie in request.headers.get("Cookie", "") else block
    site.routes["/check"] = Reply(status=302, headers={"Set-Cookie": cookie, "Location": "/#/x"})
    result = bench.render(site.url("/#/x"))
    assert (result.document.status, result.document.body) == (200, page)
    assert "中" in result.html.decode() and b"#/x" in result.html


def test_a_page_that_always_reloads_is_given_up_on(bench, site):
    site.routes["/"] = Reply("Wait<script>onload = () => location.reload()</script>", 403)
    assert bench.render(site.url()).document.status == 403
    assert site.paths.count("/") == 5


def test_added_headers_follow_each_hop_and_reach_no_other_host(bench, site):
    far = f"http://other.test:{site.port}"
    site.routes |= {
        "/": "<img src=/out>",
        "/out": Reply(status=302, headers={"Location": f"{far}/far"}),
        "/far": Reply(status=302, headers={"Location": site.url("/red.png")}),
    }
    tab = bench.run(Tab.open(bench.context, lambda url: {} if url.startswith(far) else {"X-Key": "1"}))
    bench.render(site.url(), tab=tab)
    sent = {request.path: request.headers["X-Key"] for request in site.requests}
    assert [sent[path] for path in ("/", "/out", "/far", "/red.png")] == ["1", "1", None, "1"]
