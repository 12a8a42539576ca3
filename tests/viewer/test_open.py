import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright
from tests.support.archives import follow, request
from tests.support.browser import launch

from flowstone.viewer.server import Viewer
from flowstone.zim.reader import Reader
from flowstone.zim.writer import Writer

FLOWSTONE = Path(sys.executable).with_name("flowstone")


@pytest.fixture(scope="module")
def outside():
    """Another origin, which notes what it is asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def archive(tmp_path_factory, outside):
    away = f"http://127.0.0.1:{outside.server_port}"
    files = {
        "h/é ?.html": "<p>home",
        "h/stub": '<meta http-equiv="Refresh" content="0; URL=old#part">',
        "h/live": f"""<title>inert</title><script>document.title="ran"</script>
            <link rel=stylesheet href=s.css><link rel=stylesheet href="{away}/sheet"><img src="{away}/image">
            <iframe src="{away}/frame"></iframe><meta http-equiv=refresh content="0;url={away}/refresh">
            <a href="{away}/clicked">away</a>""",
    }
    path = tmp_path_factory.mktemp("viewer") / "a.zim"
    with Writer(path, ["text/html", "text/css", "video/mp4"]) as writer:
        for name, body in files.items():
            writer.add(name, "text/html", [body.encode()])
        writer.add("h/s.css", "text/css", [b"a{color:rgb(1,2,3)}"])
        writer.add("h/film", "video/mp4", [b"0123456789"])
        writer.redirect("h/old", "h/é ?.html")
        writer.finish("h/é ?.html")
    return path


@pytest.fixture(scope="module")
def port(archive):
    with Reader(archive) as reader, Viewer(reader) as viewer:
        viewer.start()
        yield viewer.server_address[1]
        viewer.shutdown()


@pytest.mark.parametrize("path", ["/", "/h/old?v=1"])
def test_redirects_lead_to_the_entry_at_its_own_address(port, path):
    address, response = follow(port, path)
    assert (address, response.body) == ("/h/%C3%A9%20%3F.html", b"<p>home")


def test_a_timed_refresh_within_the_archive_becomes_a_redirect(port):
    assert request(port, "/h/stub").headers["Location"] == "/h/old#part"


@pytest.mark.parametrize(
    ("asked", "status", "body", "content_range"),
    [
        ("bytes=2-4", 206, b"234", "bytes 2-4/10"),
        ("bytes=8-", 206, b"89", "bytes 8-9/10"),
        ("bytes=8-99", 206, b"89", "bytes 8-9/10"),
        ("bytes=-3", 206, b"789", "bytes 7-9/10"),
        ("bytes=10-", 416, b"", "bytes */10"),
        ("bytes=5-2", 200, b"0123456789", None),
        ("bytes=0-1,4-5", 200, b"0123456789", None),
    ],
)
def test_a_range_gets_just_those_bytes(port, asked, status, body, content_range):
    response = request(port, "/h/film", Range=asked)
    assert (response.status, response.body, response.headers["Content-Range"]) == (
        status,
        body,
        content_range,
    )


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:9", 200), ("a.test", 403), ("localhost.a.test", 403)]
)
def test_only_loopback_names_are_served(port, host, status):
    assert request(port, "/h/film", "HEAD", Host=host).status == status


def test_a_missing_path_is_shown_as_text(port):
    response = request(port, "/%3Cb%3E%FF")
    assert (response.status, response.headers["X-Content-Type-Options"]) == (404, "nosniff")
    assert b"&lt;b&gt;" in response.body


def test_in_a_browser_no_script_runs_and_only_a_click_leaves(port, outside):
    with sync_playwright() as playwright:
        page = launch(playwright).new_page()
        page.goto(f"http://127.0.0.1:{port}/h/live", wait_until="networkidle")
        assert page.title() == "inert"
        assert page.locator("a").evaluate("a => getComputedStyle(a).color") == "rgb(1, 2, 3)"
        with page.expect_response("**/clicked"):
            page.click("a", no_wait_after=True)
    assert outside.asked == ["/clicked"]


def test_the_command_prints_its_address_opens_the_browser_and_stops_on_ctrl_c(archive):
    environment = {**os.environ, "BROWSER": "echo browser %s"}
    with subprocess.Popen([FLOWSTONE, "open", archive], stdout=subprocess.PIPE, env=environment) as viewer:
        try:
            url = viewer.stdout.readline().decode().strip()
            assert follow(urlsplit(url).port, "/")[1].body == b"<p>home"
            assert viewer.stdout.readline().decode().split() == ["browser", url]
            viewer.send_signal(signal.SIGINT)
            assert viewer.wait(10) == 0
        finally:
            viewer.kill()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("none.zim", "No such file"), ("", "not a file"), ("cut.zim", "truncated"), ("a.zim", "Cannot listen")],
)
def test_bad_input_gets_one_line(archive, port, name, cause):
    archive.with_name("cut.zim").write_bytes(archive.read_bytes()[:200])
    command = [FLOWSTONE, "open", archive.parent / name, "--no-browser", "--port", str(port)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
