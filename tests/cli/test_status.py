import json

import pytest
from tests.support.command import Flowstone, eventually

from flowstone.client import status
from flowstone.events.facts import CrawlFinished, CrawlStarted
from flowstone.events.seed import Options
from flowstone.materialize.writer import TableWriter
from flowstone.storage.files import Storage
from flowstone.streams.topics import READS


def test_status_says_where_the_results_are(tmp_path):
    flowstone = Flowstone(tmp_path)
    assert f"Storage: {flowstone.home}" in flowstone.run("status").stdout.splitlines()
    assert json.loads(flowstone.run("status", "--json").stdout)["storage"] == str(flowstone.home)


def started(flowstone):
    url = "http://127.0.0.1:9/"
    event = CrawlStarted(id="s", crawl_id="c", at=1.7e9, url=url, urls=(url,), options=Options())
    TableWriter(Storage(str(flowstone.home))).write([event])
    return flowstone


def report(flowstone):
    return json.loads(flowstone.run("status", "--json").stdout)


def test_crawl_is_running_only_while_it_has_workers(attached):
    assert report(started(attached))["crawls"][0]["state"] == "stalled"
    attached.run("up")
    eventually(lambda: report(attached)["crawls"][0]["state"] == "running")
    assert "No worker" not in attached.run("status").stdout
    attached.run("down")
    said = attached.run("status").stdout
    assert "c  stalled" in said and "No worker is running." in said
    assert set(report(attached)["workers"].values()) == {0}


def test_crawl_is_not_running_without_its_broker(tmp_path):
    assert report(started(Flowstone(tmp_path)))["crawls"][0]["state"] == "stalled"


@pytest.mark.parametrize(
    ("missing", "lag", "stalled"), [("sink", 0, True), ("render", 0, False), ("render", 1, True)]
)
def test_missing_role_stalls_a_crawl_that_needs_it(missing, lag, stalled):
    workers = dict.fromkeys(READS, 1) | {missing: 0}
    assert status.is_stalled(workers, dict.fromkeys(READS, lag)) == stalled


@pytest.mark.parametrize("kept", [0, 100])
def test_damaged_part_is_told_in_one_line(tmp_path, kept):
    flowstone = started(Flowstone(tmp_path))
    for part in flowstone.home.glob("tables/*/crawl_started/**/*.parquet"):
        part.write_bytes(part.read_bytes()[:kept])
    said = flowstone.run("status", status=1).stderr
    assert said.count("\n") == 1 and "flowstone rebuild" in said


@pytest.mark.parametrize(("state", "verdict"), [("finished", "incomplete"), ("suspect", "suspect")])
def test_crawl_that_is_not_good_says_why(tmp_path, state, verdict):
    flowstone = started(Flowstone(tmp_path))
    end = CrawlFinished(id="f", crawl_id="c", at=1.8e9, state=state, verdict=verdict, reason="9 pages failed")
    TableWriter(Storage(str(flowstone.home))).write([end])
    said = flowstone.run("status").stdout
    assert f"c  {state}" in said and f"It is {verdict}: 9 pages failed." in said
    assert report(flowstone)["crawls"][0]["verdict"] == verdict
