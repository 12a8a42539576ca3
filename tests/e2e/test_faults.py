"""Kills, full disks and damage: nothing is lost or doubled, and a good archive stays."""

import hashlib
import json
import random
import resource
import subprocess
import threading

import pytest
from libzim.reader import Archive
from tests.support import chaos
from tests.support.command import eventually
from tests.support.garden import chain
from tests.support.site import Reply, Site

from flowstone.streams.topics import CONFIGS

PLAIN = ("--render", "never", "--no-memory")


def titles(path):
    archive = Archive(path)
    entries = map(archive._get_entry_by_id, range(archive.entry_count))
    return {entry.title for entry in entries if not entry.is_redirect}


def test_kills_of_each_process_lose_and_double_nothing(cold):
    found = chaos.crawl(cold, 120, ["broker", "worker-0", "worker-1"], seed=1)
    assert len(found.recoveries) == 3
    counts = {name: (rows.total(), len(rows)) for name, rows in found.contents.items()}
    expected = {"pages": 120, "assets": 1, "records": 360, "extractions": 120, "failures": 0}
    assert {name: counts[name] for name in expected} == {name: (n, n) for name, n in expected.items()}
    assert len({sha256 for _, _, sha256 in found.contents["archive"]}) == 121
    # A body or a part that a worker was writing as it died may stay, but no draft of an archive.
    drafts = set(cold.folder.rglob(".flowstone-*"))
    assert drafts <= {*cold.home.glob("bodies/**/.flowstone-*"), *cold.home.glob("tables/**/.flowstone-*")}


def test_crawl_that_lost_pages_to_errors_keeps_the_fuller_archive(up):
    output = up.folder / "fuller.zim"
    with Site(chain(4)) as site:
        up.crawl(site.url(), *PLAIN, "-o", output)
        good = output.read_bytes()
        site.routes["/3"] = Reply(status=500)
        said = up.run("crawl", site.url(), *PLAIN, "--retries", 0, "-o", output, status=3).stderr
        assert output.read_bytes() == good
        assert f"Kept {output}" in said and f"Wrote {up.folder / 'fuller.partial.zim'}" in said
        assert titles(output) - titles(up.folder / "fuller.partial.zim") == {"Page 3"}
        site.routes["/3"] = Reply(status=404)
        up.crawl(site.url(), *PLAIN, "-o", output)
    assert "Page 3" not in titles(output)


def test_output_that_cannot_be_written_keeps_the_old_file_and_needs_no_second_fetch(up):
    output = up.folder / "large.zim"
    output.write_text("earlier")
    noise = Reply(random.Random(1).randbytes(2 << 20), media_type="image/png")
    with Site({"/": '<title>Noise</title><img src="/noise.png">', "/noise.png": noise}) as site:
        with up.start("crawl", site.url(), *PLAIN, "-o", output) as command:
            resource.prlimit(command.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
            _, said = command.communicate(timeout=120)
        assert (command.returncode, output.read_text()) == (1, "earlier")
        assert said.endswith("File too large. The same command tries again.\n")
        assert list(up.folder.glob(".flowstone-*")) == []
        up.crawl(site.url(), *PLAIN, "-o", output)
    assert "Noise" in titles(output) and site.paths.count("/") == 1


def test_fetching_a_corrupt_body_again_repairs_it(up):
    html = b"<title>Mended</title>"
    sha256 = hashlib.sha256(html).hexdigest()
    body = up.home / "bodies" / sha256[:2] / f"{sha256}.zst"
    body.parent.mkdir(parents=True, exist_ok=True)
    body.write_bytes(bytes(30))
    with Site({"/": html}) as site:
        assert up.crawl(site.url(), *PLAIN, "-o", "mended.zim")["failures"] == 0
    assert "Mended" in titles(up.folder / "mended.zim")


def test_crawls_in_one_home_share_a_url_and_wait_for_a_slow_page(up):
    release = threading.Event()
    routes = {
        "/": '<a href="/slow">slow</a>',
        "/slow": lambda _: release.wait(60) and '<a href="/last">last</a>',
        "/last": "<title>Last</title>",
    }
    with Site(routes) as site, Site(chain(3), host="127.0.0.2") as other:
        crawl = ("crawl", site.url(), *PLAIN, "--json", "-o")
        with up.start(*crawl, "first.zim") as first:
            eventually(lambda: "/slow" in site.paths)
            with up.start(*crawl, "second.zim") as second:
                assert "Resuming" in second.stderr.readline()
                assert up.crawl(other.url(), *PLAIN, "--no-archive")["pages"] == 3
                release.set()
                summaries = [json.loads(command.communicate(timeout=120)[0]) for command in (first, second)]
    assert [summary["pages"] for summary in summaries] == [3, 3]
    assert (up.folder / "first.zim").read_bytes() == (up.folder / "second.zim").read_bytes()
    assert site.paths.count("/last") == 1


def test_poison_on_every_topic_becomes_failures_and_stops_nothing(attached, settings):
    poison = b'\xff not json\n{"type": "page"}\n[]\n'
    attached.run("up")
    for topic in CONFIGS:
        command = ["kcat", "-b", settings.broker, "-P", "-t", f"{settings.prefix}.{topic}"]
        command += ["-k", "key"] * (topic == "schedules")  # which is compacted, and takes none without
        subprocess.run(command, input=poison, check=True, timeout=60)
    with Site(chain(3)) as site:
        summary = attached.crawl(site.url(), *PLAIN)
    assert (summary["pages"], summary["failures"]) == (3, 0)
    sql = r"select distinct regexp_extract(reason, '\.(\w+), partition', 1) from failures"
    eventually(lambda: {topic for (topic,) in attached.rows(sql)} == CONFIGS.keys() - {"progress"})


@pytest.mark.parametrize("column", ["pages.sha256", "documents.sha256"])
def test_body_damaged_during_a_crawl_is_fetched_again(up, column):
    release = threading.Event()
    routes = {"/": "<a href=/a></a><a href=/slow></a>", "/a": f"<title>{column}</title>"}
    routes["/slow"] = lambda _: release.wait(60) and "<title>Slow</title>"
    with Site(routes) as site, up.start("crawl", site.url(), *PLAIN, "-o", f"{column}.zim") as command:
        sql = f"select {column}, crawl_id from pages join documents using (crawl_id, url) where url = ?"
        [(sha256, crawl_id)] = eventually(lambda: up.rows(sql, site.url("/a")))
        (up.home / "bodies" / sha256[:2] / f"{sha256}.zst").write_bytes(bytes(30))
        release.set()
        _, said = command.communicate(timeout=120)
    assert command.returncode == 0, said
    assert {column, "Slow"} <= titles(up.folder / f"{column}.zim")
    assert (site.paths.count("/"), site.paths.count("/a"), site.paths.count("/slow")) == (1, 2, 1)
    assert up.rows("select url from failures where crawl_id = ?", crawl_id) == []
