"""diff, delete, rebuild and the ways to consume, on real crawls."""

import json
import subprocess
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest
from tests.support.site import Site

from flowstone.client import Client
from flowstone.events.errors import InputError

ROOT = Path(__file__).parents[2]
RULE = {"name": "stock", "item": "li", "key": ["sku"], "fields": {"sku": "b", "price": "i"}}


@pytest.fixture(scope="module")
def client(up):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOWSTONE_HOME", str(up.home))
        with Client(up.broker) as client:
            yield client


@pytest.fixture(scope="module")
def twice(client):
    """Two crawls of a shop that changed, and a time between them."""
    with Site({"/": "<li><b>A</b><i>1</i></li><a href=/old>.</a>", "/old": "old", "/new": "new"}) as site:
        first = client.wait(client.publish(site.url(), rules=[RULE]), timeout=90)
        between = datetime.now(UTC)
        site.routes["/"] = "<li><b>A</b><i>2</i></li><a href=/new>.</a>"
        second = client.wait(client.publish(site.url(), rules=[RULE]), timeout=90)
    return first, between, second


def test_diff_shows_pages_and_the_old_and_new_value(up, twice):
    first, _, second = twice
    found = json.loads(up.run("diff", first.crawl_id, second.crawl_id, "--json").stdout)
    pages = [(each["change"], each["url"].rpartition("/")[2]) for each in found if each["kind"] == "page"]
    assert pages == [("changed", ""), ("added", "new"), ("removed", "old")]
    [row] = (each for each in found if each["kind"] == "record")
    assert (row["old"]["price"], row["new"]["price"]) == ("1", "2")


def test_tail_and_the_client_start_at_the_beginning_an_offset_or_a_time(up, client, twice):
    first, between, second = twice

    def tail(start):
        lines = up.run("tail", "crawls", "--from", start).stdout.splitlines()
        events = [json.loads(line) for line in lines]
        return [each["id"] for each in events if each["crawl_id"] in (first.crawl_id, second.crawl_id)]

    def read(crawl, start="beginning"):
        return [event.id for event in client.events("crawls", start=start, crawl_id=crawl.crawl_id)]

    assert sorted(tail("beginning")) == sorted(read(first) + read(second))
    assert tail(between.isoformat()) == read(second, between) == read(second) and not read(first, between)
    offset = _offset_of(up, first.crawl_id) + 1
    assert read(first, offset) == read(first)[1:]
    assert sorted(tail(offset)) == sorted(read(first, offset) + read(second, offset))


def _offset_of(up, crawl_id):
    command = ["kcat", "-C", "-b", up.broker, "-t", "flowstone.crawls", "-eq", "-f", "%k %o\n"]
    lines = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.splitlines()
    return min(int(line.split()[1]) for line in lines if line.startswith(f"{crawl_id} "))


def test_deleted_crawl_loses_its_archive_and_stays_gone_in_a_rebuild(up, client, twice, tmp_path):
    with Site({"/": "<title>Soon gone</title>"}) as site:
        gone = client.wait(client.publish(site.url()), timeout=90)
    assert Path(gone.archive_path).exists()
    assert "remain in Kafka" in up.run("delete", gone.crawl_id).stderr
    assert not Path(gone.archive_path).exists()

    empty = up.neighbour(tmp_path)
    empty.run("rebuild")
    ids = [gone.crawl_id, twice[0].crawl_id, twice[2].crawl_id]
    for table, count in {"crawls": 2, "pages": 4, "records_stock": 2, "archives": 2}.items():
        sql = f"select t::varchar from {table} t where crawl_id in ? order by 1"
        assert empty.rows(sql, ids) == up.rows(sql, ids) and len(up.rows(sql, ids)) == count


def test_client_refuses_bad_input_and_gives_up_waiting(client):
    with pytest.raises(InputError, match="max_page"):
        client.publish("http://127.0.0.1/", max_page=1)
    with pytest.raises(InputError, match="no topic"):
        client.events("page")
    with pytest.raises(TimeoutError, match="nobody"):
        client.wait("nobody", timeout=0.2)


def prints(up, command, *words):
    """Whether a program that never ends prints a line with all those words."""
    with subprocess.Popen(command, env=up.env, cwd=ROOT / "examples", stdout=subprocess.PIPE) as process:
        (limit := threading.Timer(90, process.kill)).start()
        try:
            return any(all(word.encode() in line for word in words) for line in process.stdout)
        finally:
            limit.cancel()
            process.kill()


def test_examples_in_the_manual_run(up):
    manual = (ROOT / "docs/service.md").read_text()
    for name in ("crawl_and_read.py", "with_aiokafka.py", "with_kcat.sh"):
        assert f"(../examples/{name})" in manual
    with Site({"/": "<title>Example</title>"}) as site:
        assert prints(up, [sys.executable, "crawl_and_read.py", site.url()], site.url(), "'Example'")
        assert prints(up, [sys.executable, "with_aiokafka.py", up.broker], site.url())
        seed = json.dumps({"url": site.url(), "crawl_id": "by-kcat", "no_archive": True})
        assert prints(up, ["sh", "with_kcat.sh", up.broker, seed], '"by-kcat"', '"crawl_finished"')
