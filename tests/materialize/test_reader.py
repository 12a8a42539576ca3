import subprocess
import sys
from pathlib import Path

import pytest
from tests.materialize.samples import make

from flowstone.events.derived import Document, Links
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import Asset, CrawlFetched, Failure, Page, Redirect
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.writer import TableWriter

FETCHED = make(CrawlFetched, pages=2, assets=1, redirects=1, failures=2)
NEEDED = [
    make(Page, "1"),
    make(Page, "2"),
    make(Asset, "3"),
    make(Redirect),
    make(Failure, "4"),
    make(Failure, "5", stage="render"),
    make(Document, "1", capture_id=make(Page, "1").id, siblings={"links": 2}),
    make(Document, "2", capture_id=make(Page, "2").id, siblings={"links": 1}),
    make(Document, "3", capture_id=make(Asset, "3").id),
    *(make(Links, key) for key in "abc"),
]
DECOYS = [
    make(Failure, "6", stage="sanitize"),
    make(Page, "7", "another"),
    make(Links, "d", derivation="other"),
    make(Document, "8", capture_id=make(Asset, "3").id, derivation="other"),
]


@pytest.mark.parametrize("last", NEEDED, ids=lambda event: type(event).__name__)
def test_a_crawl_is_complete_only_with_its_last_event(storage, last):
    reader, writer = CrawlReader(storage, "c"), TableWriter(storage)
    others = [event for event in NEEDED if event is not last]
    for batch in ([], others, others * 2 + DECOYS):
        writer.write(batch)
        assert not reader.is_complete(FETCHED, "c")
    writer.write([last])
    assert reader.is_complete(FETCHED, "c")
    assert not reader.is_complete(FETCHED, "other")


def test_a_crawl_that_captured_nothing_is_complete(storage):
    assert CrawlReader(storage, "c").is_complete(make(CrawlFetched), "c")


def test_reading_leaves_no_thread_that_could_abort_the_exit(storage):
    TableWriter(storage).write(NEEDED)
    program = f"""
import psutil
from flowstone.events.facts import Page
from flowstone.materialize.reader import CrawlReader, Storage
before = psutil.Process().num_threads()
pages = CrawlReader(Storage({storage.location!r}), "c").events(Page)
print(len(pages), psutil.Process().num_threads() - before)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"2", b"0"]


def test_a_poll_reads_no_part_twice(storage):
    reader = CrawlReader(storage, "c")
    TableWriter(storage).write(NEEDED[:-1])
    assert not reader.is_complete(FETCHED, "c")
    for part in Path(storage.root).rglob("*.parquet"):
        part.write_text("not Parquet")
    TableWriter(storage).write(NEEDED[-1:])
    assert reader.is_complete(FETCHED, "c")
    with pytest.raises(FlowstoneError, match=r"\.parquet is corrupt"):
        reader.events(Page)


def test_a_sibling_that_no_table_takes_is_an_error_and_not_an_endless_wait(storage):
    TableWriter(storage).write([make(Document, siblings={"future": 1})])
    with pytest.raises(FlowstoneError, match="'future'"):
        CrawlReader(storage, "c").is_complete(make(CrawlFetched), "c")


def test_events_come_once_each_by_id_and_derivation(storage):
    b, a, other = make(Links, id="b"), make(Links, id="a"), make(Links, id="c", derivation="other")
    for batch in ([other, b], [b, a]):
        TableWriter(storage).write(batch)
    assert CrawlReader(storage, "c").events(Links, "c") == [a, b]
    assert CrawlReader(storage, "c").events(Links) == [a, b, other]


def test_parts_that_are_merged_during_a_read_lose_no_event(storage, monkeypatch):
    pages = [make(Page, id=key) for key in "ab"]
    for page in pages:
        TableWriter(storage).write([page])

    def merge_then_open(name):
        monkeypatch.undo()
        replaced = list(Path(storage.root).rglob("*.parquet"))
        TableWriter(storage).write(pages)
        for part in replaced:
            part.unlink()
        return storage.open(name)

    monkeypatch.setattr(storage, "open", merge_then_open)
    assert CrawlReader(storage, "c").events(Page) == pages
