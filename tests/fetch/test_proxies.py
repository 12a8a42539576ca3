import base64
import socket
import socketserver
import threading

import pytest
from tests.support.site import Reply, Site

from flowstone.storage.sessions import Session

URL = "http://public.test/page"


@pytest.fixture
def through(get, fetcher):
    def through(*proxies, url=URL, **options):
        fetcher.sessions.put(Session(name="p", revision="1", proxies=proxies))
        return get(url=url, session="p", **options)

    return through


@pytest.fixture
def dead():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://ann:hunter2@127.0.0.1:{unheard.getsockname()[1]}"


class Socks(socketserver.StreamRequestHandler):
    """Asks for a password, notes the target, and answers in its place."""

    def handle(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        self.rfile.read(1), counted()
        self.wfile.write(b"\5\2")
        _, user, password = self.rfile.read(1), counted(), counted()
        self.wfile.write(b"\1\0")
        target = counted().decode() if self.rfile.read(4)[3] == 3 else socket.inet_ntoa(self.rfile.read(4))
        self.rfile.read(2)
        self.server.seen.append((user, password, target))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nhi")


def test_proxies_take_turns_and_dead_ones_are_passed_over(through, dead, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Site({URL: "one"}) as one, Site({URL: "two"}) as two, Site({URL: Reply(status=407)}) as closed:
        proxies = (dead, closed.url(""), f"http://ann:p%40ss@127.0.0.1:{one.port}", two.url(""))
        assert [through(*proxies).status for _ in range(9)] == [200] * 9
    assert (len(closed.requests), sorted([len(one.requests), len(two.requests)])) == (1, [4, 5])
    assert one.requests[0].headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"


def test_a_silent_proxy_is_passed_over_on_the_retry(through):
    with Site({URL: Reply(stall=9)}) as silent, Site({URL: "page"}) as good:
        first, *others = (through(silent.url(""), good.url(""), timeout=0.5) for _ in range(4))
    assert first.retry and [other.status for other in others] == [200] * 3


def test_with_no_live_proxy_the_site_is_not_asked_and_no_password_shows(through, site, dead):
    failed = through(dead, url=site.url("/"))
    assert failed.retry and "no proxy of the session 'p' works" in failed.reason
    assert "hunter2" not in failed.reason and site.requests == []


def test_a_refused_tunnel_is_not_taken_for_the_answer_of_the_site(through, site):
    failed = through(site.url(""), url="https://public.test/")  # Site has no CONNECT
    assert "answers HTTP 501" in failed.reason and failed.status is None


@pytest.mark.parametrize(
    ("scheme", "host", "target"),
    [
        ("socks5", "public.test", "127.0.0.1"),
        ("socks5h", "public.test", "public.test"),
        ("socks5", "hidden.invalid", "hidden.invalid"),
    ],
)
def test_socks_is_given_the_checked_address_or_else_the_name(through, bodies, scheme, host, target):
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as server:
        server.seen = []
        threading.Thread(target=server.handle_request, daemon=True).start()
        captured = through(f"{scheme}://ann:pw@127.0.0.1:{server.server_address[1]}", url=f"http://{host}/")
    assert bodies.get(captured.sha256) == b"hi" and server.seen == [(b"ann", b"pw", target)]


@pytest.mark.parametrize("host", ["127.0.0.1", "inner.test", "app.localhost"])
def test_a_private_target_is_refused_before_the_proxy_hears_of_it(through, site, host):
    failed = through(site.url(""), url=f"http://{host}:{site.port}/", allow_private=False)
    assert host in failed.reason and not failed.retry and site.requests == []
