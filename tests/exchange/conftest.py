"""A small site as wget recorded it, and a way to store a crawl with no broker."""

import gzip
import io
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from PIL import Image

from flowstone.derive.handler import answer
from flowstone.events.facts import Capture
from flowstone.exchange.stored import StoredCrawl
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.writer import TableWriter
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage

LINKS = ("zipped", "chunked", "old", "gone", "docs", "docs/Page", "docs/page", "aux", "list?a=1")
HOME = (
    "<title>Home</title><link rel=stylesheet href=/style><h1>Home</h1><script>alert(1)</script>"
    "<img src=/logo><img src=/copy.png>" + "".join(f'<a href="/{link}">{link}</a> ' for link in LINKS)
)


def _png():
    Image.new("RGB", (7, 7), "red").save(out := io.BytesIO(), "PNG")
    return out.getvalue()


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        status, headers = 200, {"Content-Type": "text/html; charset=utf-8", "Set-Cookie": "id=hunter2"}
        body = f"<title>{self.path}</title><h1>Café {self.path}</h1><a href=/>home</a>".encode()
        match self.path:
            case "/":
                body = HOME.encode()
            case "/style":
                body, headers["Content-Type"] = b"h1{color:rgb(1,2,3)}", "text/css"
            case "/logo" | "/copy.png":
                body, headers["Content-Type"] = _png(), "image/png"
            case "/zipped":
                body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
            case "/old":
                status, headers["Location"] = 301, "/new"
            case "/gone" | "/robots.txt":
                status = 404
        if self.path in ("/zipped", "/chunked"):
            headers["Transfer-Encoding"] = "chunked"
            body = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
        else:
            headers["Content-Length"] = len(body)
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body)


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The site is switched off by the time a test runs. `again` holds revisits of `warc`."""
    folder = tmp_path_factory.mktemp("wget")
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        for flags in (["--warc-file=site", "--warc-cdx"], ["--warc-file=again", "--warc-dedup=site.cdx"]):
            command = ["wget", "-q", "--no-proxy", "-r", "-p", "-nd", "--delete-after", *flags, url]
            assert subprocess.run(command, cwd=folder, timeout=30).returncode == 8  # the 404
        server.shutdown()
    return SimpleNamespace(url=url, warc=folder / "site.warc.gz", again=folder / "again.warc.gz")


@pytest.fixture
def bodies(tmp_path):
    return BodyStore(Storage(str(tmp_path / "storage")))


@pytest.fixture
def store(bodies):
    """Does what the workers do with a crawl's events."""

    def stored(events):
        crawl_id = events[0].crawl_id
        captures = [event for event in events if isinstance(event, Capture)]
        derived = [each for capture in captures for each in answer(capture, crawl_id, bodies)]
        TableWriter(bodies.storage).write([*events, *derived])
        reader = CrawlReader(bodies.storage, crawl_id)
        assert reader.is_complete(events[-1], crawl_id)
        return StoredCrawl(reader, bodies, crawl_id, events[0].urls)

    return stored
