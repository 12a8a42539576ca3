"""paused_table.json holds the rows that commit 475511e wrote when its crawl of SITE was paused after 2 s."""

import json
from pathlib import Path

import msgspec
from tests.support.simulation import Body, Simulation, Slow, error, file, page, redirect, robots, sitemap

SITE = {
    "/robots.txt": robots("# Ours\nUser-agent: *\nDisallow: /secret"),
    "/sitemap.xml": sitemap("/listed"),
    "/": page("/a", "/a/", "/old", "/gone", "/slow", "/held", "/flaky", "/list?p=1", assets=["/logo.png"]),
    "/logo.png": file(),
    "/a": page(),
    "/old": redirect("/listed"),
    "/listed": page(),
    "/slow": Slow(5, page("/late", "/secret", "/a", "/list?p=1")),
    "/held": Slow(1.5, Body(template="t")),
    "/flaky": [error(503)] * 3 + [page()],
    "/list?p=1": page("?p=2"),
    "/list?p=2": Slow(5, page("?p=3")),
    "/list?p=3": page("?p=1"),
    "/late": page(),
}


def test_crawl_paused_by_an_earlier_release_goes_on():
    rows = json.loads(Path(__file__).with_name("paused_table.json").read_text())
    run = Simulation(SITE | {"/flaky": page()})
    run.table = {key.encode(): msgspec.msgpack.encode(row) for key, row in rows.items()}
    run.now += 3600
    run.rebuild().start(max_variants=50).run()
    assert run.pages == ["/flaky", "/held", "/late", "/list?p=2", "/list?p=3", "/slow"]
    assert sorted(run.asked) == ["/flaky", "/late", "/list?p=2", "/list?p=3", "/slow"]
    assert run.failures == {"/secret": "disallowed by robots.txt"}
    assert (run.summary.pages, run.summary.assets, run.summary.failures) == (10, 1, 2)
