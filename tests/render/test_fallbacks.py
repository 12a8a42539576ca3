"""A page comes out whole, or its outcome says why not."""

import asyncio
import contextlib
import ssl

import pytest
import trustme
from msgspec.structs import replace
from tests.render.pooling import Lender
from tests.render.test_renderer import MADE, Worker
from tests.support.fetching import lease
from tests.support.garden import png
from tests.support.site import Reply, Site

from flowstone.events.work import Captured, Failed, Redirected, Render
from flowstone.render import pool, settle
from flowstone.storage.sessions import Session

APP = "<title>App</title><div id=app></div>"
PROSE = f"<p>{'The tide comes in twice a day. ' * 5}</p>"
DRAW = "app.textContent = 'drawn ' + 'late'"


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with contextlib.closing(Worker(tmp_path_factory.mktemp("render"))) as worker:
        yield worker


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(settle, "TIMEOUT", 0.3)
    with Site() as site:
        yield site


@pytest.fixture
def render(worker, request):
    """As a crawl of its own, with default settings."""

    async def visit(url, **options):
        fetch = lease(url, crawl_id=request.node.name, **options)
        served, _ = await worker.fetcher.fetch(fetch)
        return await worker.renderer.render(Render(id="job", crawl_id="", at=0, fetch=fetch, served=served))

    return lambda url, **options: worker.run(visit(url, **options))


@pytest.mark.parametrize(
    "script",
    [
        f"onload = () => {{ for (const t = Date.now(); Date.now() - t < 2200; ); {DRAW} }}",
        f"setTimeout(() => {DRAW}, 2600)",
    ],
    ids=["busy", "timer"],
)
def test_a_slow_page_gets_more_time(worker, render, site, monkeypatch, script):
    monkeypatch.setattr(pool, "GRACE", 0.5)
    site.routes["/"] = f"{APP}<script>{script}</script>"
    page = render(site.url(), timeout=1.5)
    assert page.rendered_sha256 and "drawn late" in worker.dom(page)
    assert page.unrendered is None


def test_a_loading_notice_beside_content_waits_for_its_timer(worker, render, site):
    site.routes["/"] = f"{PROSE}<p id=app>Loading prices…</p><script>setTimeout(() => {DRAW}, 2600)</script>"
    assert "drawn late" in worker.dom(render(site.url()))


@pytest.mark.parametrize("rest", ["", PROSE], ids=["shell", "content"])
def test_a_script_that_failed_to_load_is_asked_for_again(worker, render, site, rest):
    replies = iter([Reply(status=503)])
    site.routes |= {"/": f"{APP}{rest}<script src=a.js></script>", "/a.js": lambda _: next(replies, DRAW)}
    page = render(site.url())
    assert "drawn late" in worker.dom(page) and page.unrendered is None


@pytest.mark.parametrize(
    ("markup", "cause"),
    [
        (f"{APP}<script src=gone.js?token=1></script>", "/gone.js did not load (HTTP 404)"),
        (f"{APP}<script type=module src=/></script>", "a web page came instead"),
        (f"{APP}<script>start()</script>", "start is not defined"),
        (f"{APP}<script>fetch('/gone')</script>", "/gone did not load (HTTP 404)"),
        ("<div id=app>Loading…</div><script>0</script>", "never replaced the notice"),
    ],
)
def test_a_page_that_stays_blank_is_a_curable_failure(render, site, markup, cause):
    site.routes["/"] = markup
    failed = render(site.url())
    assert isinstance(failed, Failed)
    assert failed.reason.startswith("blank page: ") and cause in failed.reason
    assert (failed.curable, failed.retry) == (True, False)


def test_a_blank_page_keeps_the_links_of_its_navigation(render, site):
    site.routes["/"] = f"<nav><a href=/about>About</a></nav>{APP}<script>start()</script>"
    failed = render(site.url())
    assert isinstance(failed, Failed) and [ref.url for ref in failed.refs] == [site.url("/about")]


@pytest.mark.parametrize(
    "markup",
    [
        f"{APP}<script>0</script>",
        "<img src=/a.png><script>setInterval(() => {}, 100)</script>",
        "<canvas id=c></canvas><script>c.getContext('2d').fillRect(0, 0, 9, 9)</script>",
        "<iframe src=/a.png></iframe><script>0</script>",
        f"{PROSE}<script src=gone.js></script><script>start()</script>",
    ],
)
def test_a_page_that_is_all_there_is_no_failure(render, site, markup):
    site.routes |= {"/": markup, "/a.png": png("blue")}
    page = render(site.url())
    assert isinstance(page, Captured) and page.rendered_sha256 and page.unrendered is None


def test_a_blank_frame_is_kept_with_its_reason(render, site):
    site.routes["/"] = "<script>start()</script>"
    frame = render(site.url(), purpose="frame", referrer="http://other.test/")
    assert "start is not defined" in frame.unrendered


def test_a_sample_whose_script_did_not_load_vouches_for_nothing(render, site):
    site.routes |= {"/": f"{PROSE}<script src=a.js></script>", "/a.js": Reply(status=503)}
    page = render(site.url())
    assert (page.static, page.rendered_sha256) == (False, None)
    assert "/a.js did not load (HTTP 503)" in page.unrendered


@pytest.mark.parametrize(("method", "is_whole"), [("GET", False), ("POST", True)])
def test_content_is_kept_while_a_request_hangs(worker, render, site, method, is_whole):
    script = f"document.title = 'Drawn'; fetch('/never', {{method: '{method}'}})"
    site.routes |= {"/": f"{PROSE}<script>{script}</script>", "/never": Reply(stall=99)}
    page = render(site.url(), timeout=1, purpose="frame", referrer="http://other.test/")
    assert page.title == "Drawn"
    assert page.unrendered == (None if is_whole else f"{site.url('/never')} had not come after 1 s")


def test_pictures_that_cannot_be_frozen_are_owned_up_to(render, site):
    with Site({"/a.png": png("blue")}) as other:
        draw = "for (const c of document.querySelectorAll('canvas')) c.getContext('2d').drawImage(this, 0, 0)"
        canvases = "<canvas width=9 height=9></canvas>" * 21
        site.routes["/"] = f'{canvases}<img src={other.url("/a.png")} onload="{draw}"><script>0</script>'
        page = render(site.url(), purpose="frame", referrer="http://other.test/")
    assert page.unrendered == "1 of the pictures that its scripts drew could not be kept"


def test_second_tries_in_vain_stop(render, site, monkeypatch):
    from flowstone.render import renderer

    monkeypatch.setattr(renderer, "ALLOWANCE", renderer.MIN_COST / 100)
    monkeypatch.setattr(renderer, "SHARE", 0)
    site.routes |= {"/": f"{APP}<script src=a.js></script>", "/a.js": Reply(status=503)}
    assert [render(site.url()).curable for _ in range(3)] == [True] * 3
    assert site.paths.count("/a.js") == 4


def test_a_second_try_has_the_browser_to_itself():
    lender, order = Lender(), []

    async def page(name, is_alone=False):
        async with lender.pool.alone() if is_alone else contextlib.nullcontext(), lender.pool._slot("crawl"):
            order.append(f"+{name}")
            await asyncio.sleep(0.01)
            order.append(f"-{name}")

    async def pages():
        await asyncio.gather(page("a"), page("b", True), page("c", True), page("d"), page("e"))
        await asyncio.gather(page("f"), page("g"))

    with contextlib.closing(lender):
        lender.run(pages())
    for name in "bc":
        before = order[: order.index(f"+{name}")]
        assert order[len(before) + 1] == f"-{name}"
        assert sum(step[0] == "+" for step in before) * 2 == len(before)
    assert order[-4:-2] == ["+f", "+g"]


def test_without_chromium_a_shell_fails_and_other_pages_say_why(site, tmp_path):
    site.routes |= {"/shell": f"{APP}<script>{DRAW}</script>", "/text": f"{APP}{PROSE}<script>0</script>"}
    with contextlib.closing(Worker(tmp_path, chromium="no-such-browser")) as worker:
        shell, text = (worker.render(site.url(path), render="auto") for path in ("/shell", "/text"))
    assert isinstance(shell, Failed) and shell.curable and shell.reason.startswith("blank page: ")
    assert "FLOWSTONE_CHROMIUM" in text.unrendered


@pytest.mark.parametrize(("markup", "is_blank"), [(APP, True), (PROSE, False)])
def test_render_never_counts_an_empty_shell(worker, site, markup, is_blank):
    site.routes["/"] = f"{markup}<script>{DRAW}</script>"
    page, _ = worker.run(worker.fetcher.fetch(lease(site.url(), render="never")))
    assert bool(page.unrendered) == is_blank


def secure(certificate, routes):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate.configure_cert(context)
    site = Site(routes)
    site._server.socket = context.wrap_socket(site._server.socket, server_side=True)
    return site


def test_chromium_trusts_ssl_cert_file_and_still_verifies(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    certificates = {
        "ours": authority.issue_cert("127.0.0.1"),
        "misnamed": authority.issue_cert("other.test"),
        "strangers": trustme.CA().issue_cert("127.0.0.1"),
    }
    with contextlib.ExitStack() as stack:
        scripts = ""
        for name, certificate in certificates.items():
            site = stack.enter_context(secure(certificate, {"/a.js": f"document.write('[{name}]')"}))
            scripts += f"<script src=https://127.0.0.1:{site.port}/a.js></script>"
        lender = stack.enter_context(contextlib.closing(Lender()))
        html = lender.html(f"https://127.0.0.1:{site.port}/", body=PROSE + scripts)
    assert [name for name in certificates if f"[{name}]" in html] == ["ours"]


def on_browser_tier(worker, url, **options):
    fetch = replace(lease(url, **options), tier="browser")
    return worker.run(worker.renderer.render(Render(id="job", crawl_id="", at=0, fetch=fetch, served=None)))


def test_only_a_challenge_may_lead_the_tab_to_a_url_that_robots_has_not_allowed(worker, site):
    site.routes |= {"/": "<script>location = '/private'</script>", "/private": MADE}
    assert on_browser_tier(worker, site.url()) == Redirected(status=302, target=site.url("/private"))
    assert site.paths == ["/"]


def test_a_lost_login_pauses_the_crawl_on_the_browser_tier(worker, site, monkeypatch):
    cookie = {"name": "id", "value": "1", "domain": "127.0.0.1", "path": "/"}
    session = Session(name="shop", revision="1", cookies=(cookie,))
    monkeypatch.setattr(worker.fetcher.sessions, "for_fetch", lambda _: session)
    options = {"session": "shop", "referrer": site.url()}
    login = Reply(status=302, headers={"Location": "/login"})
    site.routes |= {"/": PROSE, "/admin": login}
    closed = on_browser_tier(worker, site.url("/admin"), **options)
    site.routes["*"] = site.routes["/"] = login
    lost = on_browser_tier(worker, site.url("/orders"), **options)
    assert isinstance(lost, Failed) and lost.block == "session"
    assert closed.block is None and "does not open it" in closed.reason
