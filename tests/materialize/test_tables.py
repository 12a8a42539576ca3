from datetime import datetime
from pathlib import Path

import pytest
from pyarrow import parquet
from tests.materialize.samples import SEED, ask, make, one_of_each

from flowstone.events.derived import Archive, Document, Links
from flowstone.events.facts import (
    Asset,
    CrawlFetched,
    CrawlFinished,
    CrawlPaused,
    CrawlStarted,
    Failure,
    Page,
)
from flowstone.materialize.database import connect
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.tables import TABLES
from flowstone.materialize.writer import TableWriter
from flowstone.storage.files import Storage

PROMISED = {
    "crawls": "url, state, started_at, finished_at, archive_path",
    "pages": "url, referrer, status, title, rendered, sha256, fetched_at",
    "assets": "url, media_type, bytes, sha256",
    "links": "source, target",
    "failures": "url, stage, reason",
}

BY_CRAWL = [table for table in TABLES if table.name != "memories"]


def write_singly(storage, events):
    for event in events:
        TableWriter(storage).write([event])


def test_tables_with_no_parts_are_empty_and_have_their_columns(either_storage):
    with connect(either_storage) as database:
        for table in BY_CRAWL:
            sql = f"select crawl_id, {PROMISED.get(table.name, '*')} from {table.name}"
            assert database.execute(sql).fetchall() == []


def test_a_page_row_shows_its_event_with_a_utc_time(either_storage):
    write_singly(either_storage, [make(Page, at=86400.25, rendered_sha256="f" * 64)])
    assert ask(either_storage, f"select {PROMISED['pages']} from pages") == [
        (SEED, None, 200, "Título", True, "0" * 64, datetime(1970, 1, 2, 0, 0, 0, 250000))
    ]


def test_a_filter_on_crawl_id_shows_each_row_once_and_opens_no_other_crawl(either_storage):
    for crawl in ("A", "m", "z"):
        TableWriter(either_storage).write(one_of_each(crawl))
        TableWriter(either_storage).write(one_of_each(crawl) * 2)
    others = list(Path(either_storage.root).glob("tables/*/*/crawl-[Az].*/*"))
    assert len(others) == 4 * len(one_of_each())
    for part in others:
        part.write_text("not Parquet")
    with connect(either_storage) as database:
        for table in BY_CRAWL:
            rows = database.execute(f"from {table.name} where crawl_id = 'm'").fetchall()
            assert len(rows) == (2 if table.name == "links" else 1), table.name


def test_the_same_duplicate_is_kept_by_every_reader_in_any_order(tmp_path):
    copies = [make(Page, title=title, at=at) for title, at in [("late", 9), ("a", 1), ("b", 1), ("c", 1)]]
    kept = set()
    for turn in range(len(copies)):
        storage = Storage(str(tmp_path / str(turn)))
        TableWriter(storage).write(copies[turn:] + copies[:turn])
        [(shown,)], [read] = ask(storage, "select title from pages"), CrawlReader(storage, "c").events(Page)
        kept |= {shown, read.title}
    assert kept in ({"a"}, {"b"}, {"c"})


@pytest.mark.parametrize(
    ("history", "state"),
    [
        ([], "running"),
        ([make(CrawlPaused, at=2)], "paused"),
        ([make(CrawlPaused, at=2), make(CrawlStarted, at=3)], "running"),
        ([make(CrawlPaused, at=2), make(CrawlStarted, "again", at=3)], "running"),
        ([make(CrawlPaused, at=2), make(CrawlStarted, at=3), make(CrawlPaused, at=4)], "paused"),
        ([make(CrawlPaused, at=2), make(CrawlFetched, at=3)], "packing"),
        ([make(CrawlFetched, at=3), make(CrawlFinished, at=2)], "finished"),
        ([make(CrawlFinished, at=2, state="abandoned")], "abandoned"),
        ([make(CrawlFinished, at=2, state="failed"), make(CrawlFinished, "again", at=3)], "finished"),
    ],
)
def test_a_crawl_shows_its_latest_state_and_first_start(storage, history, state):
    write_singly(storage, [*reversed(history), make(CrawlStarted, at=1)])
    ended = state in ("finished", "abandoned")
    assert ask(storage, "select url, state, epoch(started_at), finished_at is not null from crawls") == [
        (SEED, state, 1, ended)
    ]


@pytest.mark.parametrize(
    ("failure", "shown"),
    [
        (make(Failure, "page"), False),
        (make(Failure, "page", stage="render"), False),
        (make(Failure, "asset"), False),
        (make(Failure, "page", stage="sanitize"), True),
        (make(Failure, "page", "another"), True),
        (make(Failure, "gone"), True),
        (make(Failure, "", "", url=None), True),
    ],
)
def test_a_failed_visit_is_hidden_once_its_crawl_has_the_url(storage, failure, shown):
    write_singly(storage, [failure, make(Page, "page"), make(Asset, "asset")])
    assert ask(storage, "select url from failures") == ([(failure.url,)] if shown else [])


@pytest.mark.parametrize(
    ("kind", "table"), [(Document, "documents"), (Links, "links"), (Archive, "archives")]
)
def test_derived_tables_show_one_derivation(storage, kind, table):
    write_singly(storage, [make(kind, derivation="other")])
    assert ask(storage, f"from {table}") == []
    write_singly(storage, [make(kind, at=2000)])
    assert ask(storage, f"select distinct crawl_id from {table}") == [("c",)]


def test_a_link_named_by_two_events_is_one_row(storage):
    write_singly(storage, [make(Links, "1", targets=("a", "b")), make(Links, "2", targets=("b", "c"))])
    assert ask(storage, "select target from links order by 1") == [("a",), ("b",), ("c",)]


def test_parts_of_older_and_newer_versions_read_with_defaults(either_storage):
    old, new = make(Document, "old", icons=()), make(Document, "new", language="fr", removed={"a": 1})
    write_singly(either_storage, [old])
    [part] = Path(either_storage.root).rglob("*.parquet")
    table = parquet.ParquetFile(part).read().drop_columns(["language", "icons", "removed", "slots_sha256"])
    parquet.write_table(table.append_column("future", [[1]]), part)
    write_singly(either_storage, [new])
    assert ask(either_storage, "select language, icons, removed from documents order by 1") == [
        ("", [], "{}"),
        ("fr", ["i"], '{"a":1}'),
    ]
    assert CrawlReader(either_storage, "c").events(Document) == sorted([old, new], key=lambda e: e.id)
