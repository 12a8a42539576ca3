"""A seed in, tables and an archive out: through the command, real Kafka and Kiwix."""

import json
import re
import signal
import subprocess
import threading
from collections import Counter
from urllib.parse import urljoin

import pytest
from tests.support.archives import follow, kiwix_serve, zimcheck
from tests.support.command import eventually
from tests.support.garden import PAGES, chain, garden
from tests.support.site import Reply, Site


@pytest.fixture
def site():
    with Site(host="127.0.0.2") as elsewhere, Site(garden(elsewhere)) as site:
        site.elsewhere = elsewhere
        yield site


def kcat(up, *arguments, stdin=None):
    command = ["kcat", "-b", up.broker, "-q", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, check=True, timeout=60).stdout


def consumed(up, topic):
    return [json.loads(line) for line in kcat(up, "-C", "-e", "-t", f"flowstone.{topic}").splitlines()]


def test_crawl_gives_tables_and_an_archive_and_leaves_no_process(cold, site):
    done = cold.run("crawl", f"127.0.0.1:{site.port}", "--render", "never")

    assert cold.processes() == []
    assert f"Scope: 127.0.0.1:{site.port}/*" in done.stderr
    assert "4 pages, 5 assets, 2 failures" in done.stderr
    assert max(Counter(site.paths).values()) == 1
    assert "/shed" not in site.paths and "/shop" not in site.elsewhere.paths
    pages = json.loads(cold.run("query", "select url from pages", "--format", "json").stdout)
    assert {row["url"].removeprefix(site.url("")).partition("?")[0] for row in pages} == PAGES
    assert set(cold.rows("select url, reason from failures")) == {
        (site.url("/gone.html"), "HTTP 404"),
        (site.url("/shed"), "disallowed by robots.txt"),
    }
    assert cold.rows("select state, url from crawls") == [("finished", site.url("/"))]
    assert (site.url("/"), site.elsewhere.url("/shop")) in cold.rows("select source, target from links")
    assert "finished" in cold.run("status", "last").stdout

    archive = (cold.folder / done.stdout.strip()).rename(cold.folder / "garden.zim")
    zimcheck(archive)
    with kiwix_serve(archive) as port:
        path, home = follow(port, "/garden/")
        html = home.body.decode()
        assert "<h1>The garden</h1>" in html and "<script" not in html and "onload" not in html
        targets = re.findall(r'(?:href|src)="([^"]+)"', html)
        live = {target for target in targets if target.startswith("http")}
        assert live == {site.url("/shed"), site.url("/gone.html"), site.elsewhere.url("/shop")}
        for target in set(targets) - live:
            assert follow(port, urljoin(path, target).partition("#")[0])[1].status == 200
        sheet_path, sheet = follow(port, urljoin(path, "style.css"))
        embedded = re.findall(r'url\("([^"]+)"\)', sheet.body.decode())
        assert [follow(port, urljoin(sheet_path, url))[1].status for url in embedded] == [200, 200]


def test_seed_from_kcat_gives_an_archive_and_bad_messages_stop_nothing(up, site):
    bad = [b"not json", b'{"url": "%b", "max_pagse": 1}' % site.url().encode(), b'{"url": "ftp://a/"}', b"{}"]
    seed = json.dumps({"url": site.url()}).encode()
    kcat(up, "-P", "-t", "flowstone.seeds", stdin=b"\n".join([*bad, seed]))

    [event] = eventually(lambda: [e for e in consumed(up, "archives") if e["url"] == site.url()])
    zimcheck(event["path"])
    assert up.rows("select count(*) from pages where crawl_id = ?", event["crawl_id"]) == [(4,)]
    sql = "select reason from failures where stage = 'intake'"
    reasons = eventually(lambda: len(rows := up.rows(sql)) == len(bad) and str(rows))
    for cause in ("malformed", "max_pagse", "only http and https", 'no "url"'):
        assert cause in reasons
    tailed = [json.loads(line) for line in up.run("tail", "archives").stdout.splitlines()]
    assert event in tailed


def test_seed_sent_twice_with_an_id_is_one_crawl(up, site):
    for _ in range(2):
        assert up.run("publish", site.url(), "--crawl-id", "twice", "--no-archive").stdout == "twice\n"
        eventually(lambda: up.rows("from crawls where crawl_id = 'twice' and state = 'finished'"))
    eventually(lambda: not any(json.loads(up.run("status", "--json").stdout)["lag"].values()))
    assert site.paths.count("/") == 1


def test_tables_can_be_read_while_the_crawl_runs(up):
    release = threading.Event()
    routes = {
        "/": '<a href="/slow">slow</a>',
        "/slow": lambda _: release.wait(60) and "<title>At last</title>",
    }
    with Site(routes) as site:
        crawl_id = up.run("publish", site.url()).stdout.strip()
        eventually(lambda: up.rows("from pages where crawl_id = ?", crawl_id))
        eventually(lambda: up.rows("from crawls where crawl_id = ? and state = 'running'", crawl_id))
        eventually(lambda: "1 to go" in up.run("status", crawl_id).stdout)
        release.set()
        eventually(lambda: up.rows("from crawls where crawl_id = ? and state = 'finished'", crawl_id))
    assert site.paths.count("/slow") == 1


def test_several_seeds_make_one_crawl_with_a_budget_each(up):
    with Site(chain(10)) as one, Site(chain(10), host="127.0.0.2") as other:
        (up.folder / "seeds.txt").write_bytes(f"\ufeff# shops\r\n{other.url()}\r\n\r\n".encode())
        summary = up.crawl(one.url(), "--seeds", "seeds.txt", "--max-pages", 3, "-o", "both.zim")
    urls = [url for (url,) in up.rows("select url from pages where crawl_id = ?", summary["crawl_id"])]
    assert sorted(urls) == sorted(site.url(path) for site in (one, other) for path in ("/", "/1", "/2"))
    zimcheck(up.folder / "both.zim")


def test_empty_shell_is_rendered_and_its_links_followed(up):
    script = "<script>app.innerHTML = '<h1>Drawn</h1><a href=/next>Next</a>'</script>"
    with Site({"/": f"<div id=app></div>{script}", "/next": "<title>Next</title><p>Plain"}) as site:
        summary = up.crawl(site.url(), "--no-archive")
    rows = up.rows("select url, rendered from pages where crawl_id = ? order by url", summary["crawl_id"])
    assert rows == [(site.url(), True), (site.url("/next"), False)]
    assert summary["archive_path"] is None


def test_page_with_more_links_than_a_message_holds(up):
    links = "".join(f'<a href="/outside/{"x" * 100}/{n}">.</a>' for n in range(12_000))
    with Site({"/in/": f'{links}<a href="last">.</a>', "/in/last": "<p>The end"}) as site:
        summary = up.crawl(site.url("/in/"), "--no-archive")
    assert summary["pages"] == 2
    assert up.rows("select count(*) from links where crawl_id = ?", summary["crawl_id"]) == [(12_001,)]


def test_page_lost_to_a_passing_error_gives_status_3_and_an_archive(up):
    with Site({"/": '<a href="/down">down</a>', "/down": Reply(status=500)}) as site:
        summary = up.crawl(site.url(), "--retries", 1, "-o", "partial.zim", status=3)
    assert (summary["pages"], summary["curable"], site.paths.count("/down")) == (1, 1, 2)
    zimcheck(up.folder / "partial.zim")


def test_seed_that_fails_keeps_the_earlier_archive(up):
    (up.folder / "kept.zim").write_text("earlier")
    with Site({}) as site:
        done = up.run("crawl", site.url(), "-o", "kept.zim", status=1)
    assert done.stderr.splitlines()[-1] == f"flowstone: Nothing was captured: {site.url()}: HTTP 404."
    assert (up.folder / "kept.zim").read_text() == "earlier"


def test_worker_refuses_a_private_seed_unless_allowed(attached, site):
    with attached.start("worker") as worker:
        try:
            done = attached.run("crawl", site.url(), "--no-worker", status=1)
        finally:
            worker.terminate()
    assert "--allow-private" in done.stderr
    assert (site.requests, worker.returncode) == ([], 0)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_same_command_resumes_a_stopped_crawl(cold, stop):
    with Site(chain(40, stall=0.1)) as site:
        with cold.start("crawl", site.url(), "-o", "site.zim") as first:
            eventually(lambda: len(site.requests) > 10)
            first.send_signal(stop)
            _, said = first.communicate(timeout=60)
        if stop == signal.SIGINT:
            assert (first.returncode, cold.processes()) == (130, [])
            assert "resumes" in said and "Traceback" not in said
            assert not (cold.folder / "site.zim").exists()
        done = cold.run("crawl", site.url(), "-o", "site.zim")
    assert "Resuming" in done.stderr
    assert cold.rows("select count(*), count(distinct url) from pages") == [(40, 40)]
    assert site.paths.count("/") == 1
    assert cold.processes() == []
    zimcheck(cold.folder / "site.zim")
