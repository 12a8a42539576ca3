import pytest
from tests.materialize.samples import make

from flowstone.client.status import MAX_LISTED, summarize
from flowstone.dashboard import panels
from flowstone.events.derived import Digest
from flowstone.events.facts import CrawlStarted
from flowstone.events.seed import Options
from flowstone.events.work import Progress
from flowstone.materialize import database, tables
from flowstone.materialize.writer import TableWriter
from flowstone.storage.files import Storage


@pytest.fixture
def storage(tmp_path):
    storage, url = Storage(str(tmp_path)), "http://a.test/" + "x" * 5000
    start = {"id": "s", "url": url, "urls": (url,), "options": Options()}
    TableWriter(storage).write([CrawlStarted(crawl_id=f"c{n}", at=n, **start) for n in range(25)])
    return storage


def use_digests(monkeypatch, sql):
    kept = [table for table in tables.TABLES if table.name != "digests"]
    for module in (tables, database):
        monkeypatch.setattr(module, "TABLES", [*kept, tables.Table("digests", (), sql)])


def test_only_the_latest_crawls_are_read_and_long_text_is_cut(storage):
    crawls = panels.read_panels(storage)["crawls"]
    assert [row["crawl_id"] for row in crawls] == [f"c{n}" for n in range(24, 4, -1)]
    assert len(crawls[0]["url"]) == panels.MAX_TEXT + 1


def test_tokens_are_summed_over_the_crawls_shown(storage):
    rows = [("c24", 900, 100), ("c23", 50, 20), ("c0", 7, 7)]
    TableWriter(storage).write([make(Digest, "", c, tokens_before=a, tokens_after=b) for c, a, b in rows])
    assert panels.read_panels(storage)["tokens"] == [{"pages": 2, "before": 950, "after": 120}]


def test_endless_query_is_stopped_and_the_other_panels_are_shown(storage, monkeypatch):
    endless = "SELECT 'c24' AS crawl_id, n AS tokens_before, n AS tokens_after FROM range(1e15::BIGINT) t(n)"
    use_digests(monkeypatch, endless)
    monkeypatch.setattr(panels, "MAX_SECONDS", 0.5)
    found = panels.read_panels(storage)
    assert "Cannot read digests: the query took over 0.5 s." in found["problems"]
    assert len(found["crawls"]) == MAX_LISTED


@pytest.mark.parametrize(("now", "rate"), [(104, 10), (110, 4), (90, 10)])
def test_rate_falls_while_a_crawl_stalls_and_survives_a_clock_that_is_behind(now, rate):
    rest = {"id": "p", "crawl_id": "c", "assets": 0, "failures": 0, "pending": 1, "bytes": 0}
    reports = [Progress(at=104, pages=50, **rest), Progress(at=100, pages=10, **rest)]
    assert summarize(reports, now)["rate"] == rate
