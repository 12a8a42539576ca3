import asyncio
import json

import pytest
import turbohtml
from tests.support.archives import Captures
from tests.support.command import Flowstone
from tests.support.site import Site

from flowstone.archive.record import Record
from flowstone.render.chromium import find_chromium
from flowstone.settings import Settings
from flowstone.verify.camera import NoPicture, OnePort, open_camera, shoot
from flowstone.verify.compare import compare
from flowstone.web.guard import Guard
from flowstone.zim.reader import Reader

SHEET = "body{font-family:sans-serif;margin:2rem}h1{color:#a30}"
TEXT = "<h1>Tea</h1>" + "<p>Warm the pot, then pour water just off the boil over the leaves.</p>" * 8
STYLED = f"<!DOCTYPE html><link rel=stylesheet href=s.css>{TEXT}"


def test_a_page_without_its_stylesheet_fails_and_crawled_text_stays_text(tmp_path):
    with Site({"/": STYLED, "/bare": STYLED, "/s.css": SHEET}) as site:
        captures = Captures(tmp_path)
        captures.add(site.url("/"), STYLED + "<a href='/gone?&amp;lt;i&amp;gt;'></a>")
        captures.add(site.url("/s.css"), SHEET, "text/css")
        captures.add(site.url("/bare"), f"<!DOCTYPE html>{TEXT}")
        captures.add(site.url("/since-removed"), TEXT)
        captures.add(site.url("/x.xml"), "<a onload='1'><script>&lt;h5&gt;</script></a>", "text/xml")
        captures.pack(site.url("/"))
        done = Flowstone(tmp_path).run("verify", captures.path, "--screenshots", "--json", status=1)
        shots = json.loads(done.stdout)["screenshots"]
        scores = {page["url"].removeprefix(site.url("")): page["score"] for page in shots["pages"]}
    assert scores["/"] == 1 and scores["/bare"] < shots["threshold"] and scores["/since-removed"] is None
    report = turbohtml.parse((tmp_path / "site.report.html").read_text())
    assert len(report.select("img[src^='data:image/png']")) == 5
    assert not report.select("script, h5, a")
    assert all(text in report.text for text in ("<script> <h5>", "?&lt;i&gt;", "HTTP 404", "differs"))


def test_the_archived_side_reaches_one_port():
    async def visit(viewer, other):
        async with open_camera(find_chromium(Settings.load())) as camera:
            context = await camera.context(OnePort(viewer.port), private=True)
            assert (await shoot(context, viewer.url())).startswith(b"\x89PNG")
            with pytest.raises(NoPicture):
                await shoot(context, other.url())

    with Site({"*": "other"}) as other, Site({"/": f"<img src={other.url('/a.png')}>"}) as viewer:
        asyncio.run(visit(viewer, other))
    assert viewer.requests and not other.requests


def test_a_private_page_is_not_visited_unless_its_host_is_a_seed(tmp_path):
    with Site({"/": TEXT}) as site:
        captures = Captures(tmp_path)
        captures.add(site.url(), TEXT)
        captures.pack(site.url())
        page = (f"127.0.0.1:{site.port}/index.html", site.url())
        crawl = Record(version=1, seeds=("https://site.test/",), pages=(page,))
        with Reader(captures.path) as reader:
            (pair,) = asyncio.run(compare(reader, crawl, 1, find_chromium(Settings.load()), Guard()))
    assert pair.archived and pair.score is None and not site.requests
