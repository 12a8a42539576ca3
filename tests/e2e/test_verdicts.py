"""A bad day at the site, or on the disk, costs nothing that an earlier crawl got."""

import json
import os
import threading

import pytest
from libzim.reader import Archive
from tests.support.command import eventually
from tests.support.site import Reply, Site

from flowstone.broker.server import LocalBroker
from flowstone.settings import Settings

PLAIN = ("--render", "never", "--no-memory", "--retries", 0)
QUICK = (*PLAIN, "--no-archive")


def site_of(count, folder="/", word="Leaf"):
    links = "".join(f"<a href={folder}{n}>{n}</a>" for n in range(count))
    pages = {f"{folder}{n}": f"<title>{word} {n}</title><h1>{word} {n}</h1>" for n in range(count)}
    return {folder: f"<title>{word} index</title>{links}", **pages}


def titles(path):
    archive = Archive(path)
    return {archive._get_entry_by_id(n).title for n in range(archive.entry_count)}


def removed(flowstone, summary):
    found = flowstone.rows("select url from removals where crawl_id = ?", summary["crawl_id"])
    return sorted(url.rpartition("/")[2] for (url,) in found)


def body_file(flowstone, sha256):
    return flowstone.home / "bodies" / sha256[:2] / f"{sha256}.zst"


def test_broken_site_replaces_nothing_until_it_is_accepted(up):
    output, whole = up.folder / "kept.zim", site_of(8)
    outages = [
        {"*": "<title>Hello</title>We are working on it."},
        {"*": Reply("", media_type="text/html")},
        {"/": Reply(status=302, headers={"Location": "/status/"}), "/status/": "<title>Status</title>Red"},
        {"/": whole["/"], "*": Reply(status=401)},
    ]
    with Site(whole) as site:
        up.crawl(site.url(), *PLAIN, "-o", output)
        good = output.read_bytes()
        for site.routes in outages:
            summary = up.crawl(site.url(), *PLAIN, "-o", output, status=3)
            assert (summary["state"], removed(up, summary)) == ("suspect", [])
            assert output.read_bytes() == good
        assert summary["output"] == str(up.folder / "kept.suspect.zim")
        site.routes = site_of(1)
        accepted = up.crawl(site.url(), *PLAIN, "-o", output, "--accept")
    assert removed(up, accepted) == ["", *"1234567"]  # and /status/, which consumers had been sent
    assert "Leaf 0" in titles(output) and "Leaf 1" not in titles(output)


def test_url_is_removed_by_its_last_known_state_and_failing_is_not_being_removed(up):
    routes = site_of(4) | {"/notes.txt": "Water the ferns."}
    routes["/"] += "<a href=/notes.txt>notes</a>"
    with Site(dict(routes)) as site:
        good = up.crawl(site.url(), *QUICK)
        site.routes |= {"/1": Reply(status=503), "/2": Reply(status=503)}
        troubled = up.crawl(site.url(), *QUICK, status=3)
        site.routes = routes | {"/1": Reply(status=404), "/notes.txt": Reply(status=404)}
        after, again = up.crawl(site.url(), *QUICK), up.crawl(site.url(), *QUICK)
    assert [removed(up, each) for each in (troubled, after, again)] == [[], ["1", "notes.txt"], []]
    found = json.loads(up.run("diff", good["crawl_id"], troubled["crawl_id"], "--json").stdout)
    said = [(each["kind"], each["change"], each["url"][-1]) for each in found]
    assert said == [(kind, "failed", page) for kind in ("page", "chunk") for page in "12"]


def test_default_name_never_replaces_the_archive_of_another_site(up):
    with Site(site_of(1, "/docs/", "Doc") | site_of(1, "/blog/", "Post"), host="127.0.0.77") as site:
        written = [up.crawl(site.url(path), *PLAIN)["output"] for path in ("/docs/", "/blog/", "/blog/")]
    assert written == ["127.0.0.77.zim", *[f"127.0.0.77_{site.port}_blog.zim"] * 2]
    assert "Doc 0" in titles(up.folder / written[0]) and "Post 0" in titles(up.folder / written[1])


def test_seed_that_is_not_found_among_others_is_no_success(up):
    with Site(site_of(1)) as site:
        said = up.run("crawl", site.url("/0"), site.url("/nowhere"), *QUICK, status=3).stderr
    assert f"incomplete: it did not get {site.url('/nowhere')}" in said


def test_replay_that_has_lost_input_changes_no_row(up, tmp_path):
    (rule := tmp_path / "cut.yaml").write_text("fields: {heading: h1}")
    with Site(site_of(5, word="Cut")) as site:
        crawl_id = up.crawl(site.url(), *QUICK, "--rules", rule)["crawl_id"]
    rows = "select url, data, derivation from records where crawl_id = ? order by url"
    before = up.rows(rows, crawl_id)
    for (sha256,) in up.rows("select sha256 from pages where crawl_id = ? and depth = 1 limit 4", crawl_id):
        os.truncate(body_file(up, sha256), 10)
    assert "4 bodies" in up.run("replay", crawl_id, status=1).stderr
    assert up.rows(rows, crawl_id) == before and len(before) >= 5


def test_empty_part_ends_each_command_with_one_line_that_names_rebuild(attached):
    attached.run("up")
    with Site(site_of(1)) as site:
        attached.crawl(site.url(), *QUICK)
        for part in attached.home.glob("tables/v1/crawl_fetched/*/*.parquet"):
            part.write_bytes(b"")
        for command in (("crawl", site.url(), *QUICK), ("status",), ("query", "from crawls")):
            [line] = [
                each for each in attached.run(*command, status=1).stderr.splitlines() if "Scope" not in each
            ]
            assert line.startswith("flowstone: ") and "flowstone rebuild" in line
        attached.run("rebuild")
        assert attached.crawl(site.url(), *QUICK)["pages"] == 2


@pytest.mark.long
def test_same_command_finishes_a_crawl_after_a_power_cut(cold):
    release, routes, visits = threading.Event(), site_of(12), iter(range(100))
    routes["/0"] = lambda _: f"<title>Visit {next(visits)}</title>"
    routes["/11"] = lambda _: release.wait(120) and "<title>Leaf 11</title>"
    with Site(routes) as site:
        command = ("crawl", site.url(), *PLAIN, "--timeout", 120, "-o", "site.zim")
        with cold.start(*command) as first:
            eventually(lambda: (cold.home / "flowstone.duckdb").exists(), 120)
            eventually(lambda: cold.rows("select count(*) from documents") == [(12,)], 120)
            broker = LocalBroker(Settings(cold.home, cold.home, str(cold.home))).daemon.find()
            for process in (first, broker, *cold.processes()):
                process.kill()
        # What was not synced: some bodies, one partition of the pages, and so the rows that came from it.
        spoilt = cold.rows("select sha256 from pages where url in ?", [site.url("/0"), site.url("/1")])
        spoilt += cold.rows("select sha256 from documents where url = ?", site.url("/2"))
        for (sha256,) in spoilt:
            os.truncate(body_file(cold, sha256), 0)
        log = max(cold.home.glob("kafka/**/flowstone.pages-*/*.log"), key=os.path.getsize)
        os.truncate(log, log.stat().st_size - 40)
        for part in cold.home.glob("tables/v1/page/*/*.parquet"):
            if site.url("/10") in {url for (url,) in cold.rows(f"select url from '{part}'")}:
                part.unlink()
        release.set()
        cold.run(*command)
        visit = f"Visit {next(visits) - 1}"
    assert {visit, *(f"Leaf {n}" for n in range(1, 12))} <= titles(cold.folder / "site.zim")
    assert cold.rows("select count(*), count(distinct url), count(distinct crawl_id) from pages") == [
        (13, 13, 1)
    ]
    assert cold.rows("select title from pages where url = ?", site.url("/0")) == [(visit,)]
    assert cold.rows("select state, verdict from crawls") == [("finished", "good")]
    assert cold.rows("from failures") == []
    cold.run("replay", "last")
