"""An exported WACZ, replayed by pywb on loopback."""

import contextlib
import io
import json
import random
import re
import socket
import subprocess
import zipfile
from pathlib import Path

import pytest
from msgspec.structs import replace
from tests.support.archives import request
from tests.support.command import eventually
from tests.support.imports import read_crawl
from warcio.warcwriter import WARCWriter

from flowstone.events.facts import Page
from flowstone.exchange import wacz
from flowstone.urls.identity import resolve

BIN = Path(__file__).parents[2] / ".tools/pywb/bin"
SITE = "https://site.test"
SERVED = [
    f"{SITE}/",
    f"{SITE}/docs/",
    f"{SITE}/Docs/Read%20Me.HTML",
    f"{SITE}/caf%C3%A9/%7Euser/a%2Cb",
    f"{SITE}/a//b/",
    f"{SITE}/find?q=a%2Fb+c&Page=2&page-size=1&flag",
    f"{SITE}/cart?PHPSESSID={'a1' * 16}&item=7",
    f"{SITE}/Twin",
    f"{SITE}/twin",
    f"{SITE}/twin/",
    "http://www2.site.test:8080/Port/",
]
SHELL = b"<div id=app></div><script src=/app.js></script>"
DRAWN = {
    f"{SITE}/app/": "<h1>Drawn é</h1><a href='#/about'>About</a><script>again()</script>",
    f"{SITE}/app/#/about": "<h1>About us</h1>",
}


@pytest.fixture
def exported(bodies, store, tmp_path):
    pages = {url: f"<p>Page {number}.<a href=/docs/index.html>Docs</a>" for number, url in enumerate(SERVED)}
    with (tmp_path / "in.warc").open("wb") as file:
        writer = WARCWriter(file, gzip=False)
        for url, body in (
            {url: page.encode() for url, page in pages.items()} | dict.fromkeys(DRAWN, SHELL)
        ).items():
            fields = {"WARC-Date": "2025-01-01T00:00:00Z"}
            record = writer.create_warc_record(
                url, "resource", io.BytesIO(body), len(body), "text/html", warc_headers_dict=fields
            )
            writer.write_record(record)
    events = [
        replace(event, rendered_sha256=bodies.put(DRAWN[event.url].encode()))
        if isinstance(event, Page) and event.url in DRAWN
        else event
        for event in read_crawl(tmp_path / "in.warc", bodies, 1).events
    ]
    crawl = store(events)
    wacz.write_wacz(crawl, tmp_path / "site.wacz")
    return crawl, tmp_path / "site.wacz"


@contextlib.contextmanager
def pywb(path):
    for arguments in (["init", "c"], ["add", "--unpack-wacz", "c", path]):
        subprocess.run([BIN / "wb-manager", *arguments], cwd=path.parent, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listens():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    command = [BIN / "wayback", "--bind", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, cwd=path.parent, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(listens)
            yield port
        finally:
            server.kill()


def test_every_page_replays_in_pywb_and_its_links_lead_on(exported):
    with zipfile.ZipFile(exported[1]) as package:
        listed = list(map(json.loads, package.read("pages/pages.jsonl").splitlines()[1:]))
    stamps = {page["url"]: re.sub(r"\D", "", page["ts"]) for page in listed}
    with pywb(exported[1]) as port:

        def shown(url):
            response = request(port, f"/c/{stamps[url]}mp_/{url}")
            return response.body.decode() if response.status == 200 else f"status {response.status}"

        def behind_link(page):
            path = re.search(r'<a href="(?:http://127[^/]*)?([^"]+)"', page)[1]
            for _ in range(5):
                response = request(port, path)
                path = response.headers.get("Location", "").removeprefix(f"http://127.0.0.1:{port}")
                if not path:
                    break
            return response.body.decode()

        assert [url for number, url in enumerate(SERVED) if f"Page {number}." not in shown(url)] == []
        assert "Page 1." in behind_link(shown(SERVED[0]))
        app = shown(f"{SITE}/app/")
        assert "<h1>Drawn é</h1>" in app and "again()" not in app
        assert "<h1>About us</h1>" in behind_link(app)


def test_what_was_added_for_players_is_not_imported(exported, bodies):
    def essence(events):
        names = ("url", "status", "sha256", "rendered_sha256", "at")
        return {tuple(getattr(e, name, None) for name in names) for e in events if hasattr(e, "status")}

    crawl, path = exported
    assert essence(read_crawl(path, bodies, 1).events) == essence(crawl.responses())


def test_index_keys_are_those_of_pywb():
    rng = random.Random(7)
    hosts = ["a.test", "WWW.B.test:81", "www3.a.test.", "127.0.0.1:8", "[::1]:99", "é.test", "a.test:443"]
    pieces = [*"/////aB=&&?-.,;+~|'é %", "%2F", "%2e", "%2E%2e", "%25", "%2541", "%23", "%3F", "%26", "%00"]
    pieces += [f"sid={'A1' * 16}", f";jsessionid={'b' * 32}", "CFID=1&CFTOKEN=2", f"/(S({'c' * 24}))/x.aspx"]
    urls = [
        resolve(f"{rng.choice(['http', 'https'])}://{rng.choice(hosts)}/{tail}", SITE)
        for tail in ("".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(3000))
    ]
    code = "import sys, pywb.utils.canonicalize as c; print(*map(c.canonicalize, sys.stdin.read().split()))"
    theirs = subprocess.check_output([BIN / "python", "-c", code], input="\n".join(urls), text=True).split()
    assert [pair for pair in zip(urls, theirs, strict=True) if wacz.search_key(pair[0]) != pair[1]] == []
