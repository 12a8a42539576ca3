import asyncio
import base64
import contextlib
import json
import socket
import subprocess
import traceback
import uuid
from urllib.parse import urlsplit

import pytest
from tests.render.pooling import MADE, Lender, until
from tests.support.archives import request
from tests.support.site import Site

from flowstone.render.chromium import find_chromium
from flowstone.render.pool import Unavailable
from flowstone.settings import Settings
from flowstone.storage.sessions import Session

LOGIN = "ann:p%40ss"


@pytest.fixture(scope="module")
def lender():
    with contextlib.closing(Lender()) as lender:
        yield lender


@pytest.fixture
def site():
    with Site({"*": MADE}) as site:
        yield site


def session(**fields):
    return Session(name="work", revision=uuid.uuid4().hex, **fields)


class Proxy:
    """Wants a password, speaks HTTP and SOCKS5, and takes every name for this machine."""

    def __init__(self):
        self.asked = []

    async def url(self, scheme):
        self.server = await asyncio.start_server(self.serve, "127.0.0.1", 0)
        return f"{scheme}://{LOGIN}@127.0.0.1:{self.server.sockets[0].getsockname()[1]}"

    async def serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            first = await reader.readexactly(1)
            port, head = await (
                self.socks(reader, writer) if first == b"\5" else self.http(first, reader, writer)
            )
            far = await asyncio.open_connection("127.0.0.1", port)
            far[1].write(head)
            await asyncio.gather(self.copy(reader, far[1]), self.copy(far[0], writer))

    async def socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await counted()
        writer.write(b"\5\2")
        await reader.readexactly(1)
        assert (await counted(), await counted()) == (b"ann", b"p@ss")
        writer.write(b"\1\0")
        is_name = await reader.readexactly(4) == b"\5\1\0\3"
        self.asked.append((await counted()).decode() if is_name else socket.inet_ntoa(await reader.read(4)))
        writer.write(b"\5\0\0\1\0\0\0\0\0\0")
        return int.from_bytes(await reader.readexactly(2)), b""

    async def http(self, first, reader, writer):
        head = (first + await reader.readuntil(b"\r\n\r\n")).decode()
        login = f"Proxy-Authorization: Basic {base64.b64encode(b'ann:p@ss').decode()}\r\n"
        assert login in head
        method, target, _ = head.split(" ", 2)
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.asked.append(url.hostname)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            return url.port, b""
        head = head.replace(f"http://{url.netloc}", "", 1).replace(login, "")
        return url.port, head.replace("Connection: keep-alive", "Connection: close").encode()

    async def copy(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while chunk := await reader.read(65536):
                writer.write(chunk)


def test_a_sessions_cookies_storage_and_headers_reach_only_their_own_host(lender, site):
    own, other = f"http://own.test:{site.port}", f"http://other.test:{site.port}"
    login = session(
        cookies=({"name": "id", "value": "7", "domain": "own.test", "path": "/", "expires": -1},),
        origins=({"origin": own, "localStorage": [{"name": "token", "value": "kept"}]},),
        headers={f"own.test:{site.port}": {"X-Key": "secret"}},
    )
    site.routes["/"] = f"""<body><img src=/mine><img src={other}/theirs>
        <script>document.body.append("token " + localStorage.token)</script>"""
    assert "token kept" in lender.html(f"{own}/", login)
    sent = {each.path: (each.headers["Cookie"], each.headers["X-Key"]) for each in site.requests}
    assert (sent["/"], sent["/mine"], sent["/theirs"]) == (("id=7", "secret"),) * 2 + ((None, None),)
    assert "token undefined" in lender.html(f"{own}/", session())


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks5h"])
def test_a_sessions_proxies_take_turns_and_a_dead_one_is_passed_over(lender, site, scheme):
    proxies = [Proxy(), Proxy()]
    names = [f"{letter}.elsewhere" for letter in "abcd"]  # only the proxies know these
    site.routes["/"] = "".join(f"<img src=http://{name}:{site.port}/{name}>" for name in names) + (
        f"""text<script>new WebSocket("ws://socket.elsewhere:{site.port}/socket");
        fetch("/post", {{method: "POST", body: "x".repeat(100000)}})</script>"""
    )
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        urls = [
            f"{scheme}://127.0.0.1:{dead.getsockname()[1]}",
            *(lender.run(p.url(scheme)) for p in proxies),
        ]
        lender.html(f"http://start.elsewhere:{site.port}/", session(proxies=tuple(urls)))
    for proxy in proxies:
        proxy.server.close()
    assert set(site.paths) >= {"/", "/post", "/socket", *(f"/{name}" for name in names)}
    assert all(proxy.asked for proxy in proxies)
    assert not any("Proxy-Authorization" in each.headers for each in site.requests)


@pytest.mark.parametrize(("scheme", "asked"), [("http", "public.test"), ("socks5", "127.0.0.1")])
def test_the_guard_still_refuses_what_it_can_see_behind_a_proxy(lender, site, scheme, asked):
    proxy = Proxy()
    hosts = ("127.0.0.1", "inside.test", "app.localhost")
    site.routes["/"] = "text" + "".join(f"<img src=http://{host}:{site.port}/inside>" for host in hosts)
    login = session(proxies=(lender.run(proxy.url(scheme)),))
    lender.html(f"http://public.test:{site.port}/", login, allow_private=False)
    proxy.server.close()
    assert set(proxy.asked) == {asked}
    assert "/inside" not in site.paths


def test_a_remote_browser_renders_and_is_left_as_it_was(site, tmp_path):
    def pages():
        targets = json.loads(request(port, "/json/list").body)
        return [target["url"] for target in targets if target["type"] == "page"]

    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-port=0"]
    command = [find_chromium(Settings.load()), *flags, f"--user-data-dir={tmp_path}", site.url("/users")]
    announced = tmp_path / "DevToolsActivePort"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as chromium:
        try:
            asyncio.run(until(lambda: announced.exists() and announced.read_text()))
            port = int(announced.read_text().split()[0])
            cookie = {"name": "id", "value": "7", "domain": "127.0.0.1", "path": "/", "expires": -1}
            login = session(cdp=f"http://127.0.0.1:{port}", cookies=(cookie,))
            with contextlib.closing(Lender(chromium="no-such-browser")) as lender:
                assert "made here" in lender.html(site.url("/ours"), login)
            assert [each.headers["Cookie"] for each in site.requests if each.path == "/ours"] == ["id=7"]
            assert chromium.poll() is None
            assert pages() == [site.url("/users")]
        finally:
            chromium.terminate()


def test_a_remote_browser_that_is_down_is_named_without_its_endpoint(lender, site, caplog):
    token = uuid.uuid4().hex
    with socket.socket() as dead, pytest.raises(Unavailable, match="session 'work'") as raised:
        dead.bind(("127.0.0.1", 0))
        lender.html(site.url(), session(cdp=f"ws://127.0.0.1:{dead.getsockname()[1]}/?token={token}"))
    assert token not in "".join(traceback.format_exception(raised.value)) + caplog.text
    site.routes["/local"] = "<p>Still here"
    assert "Still here" in lender.html(site.url("/local"))
