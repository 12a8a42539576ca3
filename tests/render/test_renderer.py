import asyncio
import contextlib
import dataclasses
import socket

import pytest
from tests.support.fetching import PublicSiteGuard, lease
from tests.support.site import Reply, Site

from flowstone.events.work import Redirected, Ref, Render
from flowstone.render import pool
from flowstone.render.renderer import Renderer
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.web.fetcher import Fetcher

MADE = "<body><script>document.body.append('made ' + 'here')</script>"


class Worker:
    def __init__(self, folder, **settings):
        self.run = asyncio.Runner().run
        self.bodies = BodyStore(Storage(str(folder)))
        self.fetcher = Fetcher(self.bodies, PublicSiteGuard())
        settings = dataclasses.replace(Settings.load(), **settings)
        self.renderer = Renderer(settings, self.bodies, PublicSiteGuard(), self.fetcher, tabs=2)

    async def visit(self, url, **options):
        fetch = lease(url, **{"render": "always"} | options)
        served, needs_browser = await self.fetcher.fetch(fetch)
        assert needs_browser
        return await self.renderer.render(Render(id="job", crawl_id="one", at=0, fetch=fetch, served=served))

    def render(self, url, **options):
        return self.run(self.visit(url, **options))

    def dom(self, captured):
        return self.bodies.get(captured.rendered_sha256).decode()

    def close(self):
        self.run(self.renderer.close())
        self.run(self.fetcher.close())
        self.run.__self__.close()


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with contextlib.closing(Worker(tmp_path_factory.mktemp("render"))) as worker:
        yield worker


@pytest.fixture
def site():
    with Site() as site:
        yield site


def test_a_shell_is_rendered_from_its_stored_body(worker, site):
    site.routes |= {
        "/": "<!DOCTYPE html><meta charset=gbk><p>中</p><div id=app></div><script src=a.js></script>".encode(
            "gbk"
        ),
        "/a.js": """fetch('/data').then(r => r.text()).then(text => {
            document.title = 'Made'; app.innerHTML = `<a href=/next>${text}</a>` })""",
        "/data": Reply("café", stall=0.7),
    }
    page = worker.render(site.url(), render="auto")
    assert worker.dom(page).startswith("<!DOCTYPE html><html>")
    assert '<p>中</p><div id="app"><a href="/next">café</a>' in worker.dom(page)
    assert (page.title, page.refs) == ("Made", (Ref(site.url("/next"), "page"),))
    assert site.paths.count("/") == 1


@pytest.mark.parametrize(
    "script",
    [
        "alert(1); confirm(2); onbeforeunload = () => 'stay'; open('/popup')",
        "setInterval(() => fetch('/poll?' + Math.random()), 100)",
        "fetch('/never'); setInterval(() => document.body.append('.'), 50)",
        "onload = () => location.reload()",
    ],
)
def test_a_restless_page_is_captured_within_the_cap(worker, site, script):
    site.routes |= {"/": f"{MADE}<script>{script}</script>", "/never": Reply(stall=99)}
    assert "made here" in worker.dom(worker.render(site.url(), timeout=1))
    assert site.paths.count("/") == 1
    assert "/popup" not in site.paths


@pytest.mark.parametrize("script", ["location = '/b#c'", "setTimeout(() => location.replace('/b'), 100)"])
def test_a_script_that_navigates_away_is_a_redirect(worker, site, script):
    site.routes["/"] = f"<script>{script}</script>"
    assert worker.render(site.url()) == Redirected(status=302, target=site.url("/b"))
    assert "/b" not in site.paths


def test_links_made_after_push_state_resolve_as_in_the_browser(worker, site):
    site.routes["/"] = "<script>history.pushState(0, '', '/en/')</script><a href=b>b</a>"
    assert worker.render(site.url()).refs == (Ref(site.url("/en/b"), "page"),)


def test_cookies_pass_both_ways_within_one_crawl(worker, site):
    script = "<script>fetch('/api').then(() => document.cookie = 'made=2')</script>text"
    site.routes |= {
        "/": Reply(script, headers={"Set-Cookie": "served=1; HttpOnly"}),
        "/api": "",
        "/after": MADE,
    }
    url = f"http://cookies.test:{site.port}"
    worker.render(f"{url}/")
    worker.run(worker.fetcher.fetch(lease(f"{url}/after")))
    sent = {request.path: request.headers["Cookie"] for request in site.requests}
    assert sent["/api"] == "served=1"
    assert set(sent["/after"].split("; ")) == {"served=1", "made=2"}
    site.routes["/after"] = "<body><script>document.write(`[${document.cookie}]`)</script>"
    assert "</script>[]" in worker.dom(worker.render(f"{url}/after", crawl_id="other"))


@pytest.mark.parametrize("allow_private", [False, True])
def test_only_a_private_crawls_scripts_reach_loopback(worker, site, allow_private):
    with Site() as inside, socket.socket(type=socket.SOCK_DGRAM) as stun:
        stun.bind(("127.0.0.1", 0))
        site.routes["/hop"] = Reply(status=302, headers={"Location": inside.url("/hop")})
        site.routes["/"] = f"""text<img src=/hop><iframe src={inside.url("/frame")}></iframe>
            <img src=http://localhost:{inside.port}/local><img src=http://inside.test:{inside.port}/named>
            <script>
            new WebSocket('ws://127.0.0.1:{inside.port}/socket');
            fetch('{inside.url("/fetch")}', {{mode: 'no-cors'}});
            const urls = 'stun:127.0.0.1:{stun.getsockname()[1]}';
            const peer = new RTCPeerConnection({{iceServers: [{{urls}}]}});
            peer.createDataChannel('a'); peer.setLocalDescription();
            </script>"""
        worker.render(f"http://public.test:{site.port}/", allow_private=allow_private)
        everything = {"/hop", "/frame", "/local", "/named", "/socket", "/fetch"}
        assert set(inside.paths) == (everything if allow_private else set())
        assert "/hop" in site.paths
        with pytest.raises(BlockingIOError):
            stun.recv(1, socket.MSG_DONTWAIT)


def test_a_page_that_hangs_costs_only_its_own_tab(worker, site, monkeypatch):
    site.routes |= {"/hang": "<script>for (;;);</script>", "/": MADE}
    with monkeypatch.context() as patch:
        patch.setattr(pool, "GRACE", 0.5)
        assert "never let the browser answer" in worker.render(site.url("/hang"), timeout=0.5).reason
    assert "made here" in worker.dom(worker.render(site.url()))


@pytest.mark.parametrize("program", ["no-such-browser", "false"])
def test_without_chromium_auto_keeps_the_served_page_and_always_fails(site, tmp_path, caplog, program):
    site.routes["/"] = f"<p>Served</p>{MADE}"
    with contextlib.closing(Worker(tmp_path, chromium=program)) as worker:
        assert worker.render(site.url(), render="auto").rendered_sha256 is None
        assert "FLOWSTONE_CHROMIUM" in worker.render(site.url()).reason
    assert caplog.text.count("FLOWSTONE_CHROMIUM") == 1
