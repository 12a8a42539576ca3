import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tests.materialize.samples import ask, make, one_of_each

from flowstone.events.errors import OutageError
from flowstone.events.facts import Asset, Failure, Page
from flowstone.events.work import Tick
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.writer import TableWriter, UnstorableError
from flowstone.storage.files import Storage


def test_every_event_type_reads_back_as_written(storage):
    events = one_of_each()
    TableWriter(storage).write(events + one_of_each("another"))
    assert [CrawlReader(storage, "c").events(type(event)) for event in events] == [[e] for e in events]


def test_any_crawl_id_stays_in_the_folder_and_apart_from_the_others(either_storage, tmp_path):
    ids = [
        "",
        ".",
        "..",
        "../../../../x",
        str(tmp_path / "x"),
        "a\\b",
        "a\0b",
        "a\n",
        "*",
        "a",
        "A",
        "é",
        "NULL",
    ]
    ids += ["x" * 64, "x" * 5000]
    TableWriter(either_storage).write([make(Failure, "", crawl) for crawl in ids])

    parts = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.parent.parent for path in parts} == {Path(either_storage.path("tables/v1/failure"))}
    assert len({path.parent.name.lower() for path in parts}) == len(ids)
    assert sorted(ask(either_storage, "select crawl_id from failures")) == sorted((crawl,) for crawl in ids)
    for crawl in ids:
        assert CrawlReader(either_storage, crawl).events(Failure) == [make(Failure, "", crawl)]
    for crawl in ("", "A", ".."):
        assert ask(either_storage, "select crawl_id from failures where crawl_id = ?", crawl) == [(crawl,)]


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (make(Asset, bytes=2**63), "field bytes"),
        (make(Asset, url="\ud800"), "field url"),
        (make(Asset, headers=(("a", "\ud800"),)), "field headers"),
        (make(Asset, crawl_id="\ud800"), "field crawl_id"),
        (make(Asset, at=1e18), "field at"),
        (make(Asset, at=float("nan")), "field at"),
        (Tick(id="1", crawl_id="c", at=1), "no table"),
    ],
)
def test_an_unstorable_event_is_refused_before_anything_is_written(storage, event, cause):
    with pytest.raises(UnstorableError, match=cause) as caught:
        TableWriter(storage).write([make(Page), event])
    assert not isinstance(caught.value, OutageError)
    assert storage.listing("", recursive=True) == []


def test_broken_storage_is_an_outage(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutageError):
        TableWriter(Storage(str(tmp_path / "file"))).write([make(Page)])


def test_queries_see_only_whole_parts_while_several_writers_write(storage):
    batches = [[make(Page, f"{batch}/{row}") for row in range(10)] for batch in range(30)]
    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(TableWriter(storage).write, batch) for batch in batches * 2]
        counts = [ask(storage, "select count(*) from pages")[0][0] for _ in range(4)]
    assert [write.exception() for write in writes] == [None] * 60
    assert [count % 10 for count in counts] == [0] * 4
    assert ask(storage, "select count(*) from pages") == [(300,)]


def test_the_writer_and_reader_do_not_import_duckdb():
    code = "import sys, flowstone.materialize.writer, flowstone.materialize.reader; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pyarrow", "duckdb", "pandas"} & set(modules) == {"pyarrow"}
