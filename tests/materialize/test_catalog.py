import asyncio

import duckdb
import pytest
from tests.materialize.samples import make, one_of_each

from flowstone.events.facts import Page
from flowstone.materialize.agent import MaterializeAgent
from flowstone.materialize.catalog import publish
from flowstone.materialize.tables import TABLES
from flowstone.materialize.writer import TableWriter
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.streams.stage import Context, Input

BY_CRAWL = [table for table in TABLES if table.name != "memories"]


def client(storage):
    return duckdb.connect(storage.path("flowstone.duckdb"), read_only=True)


@pytest.mark.parametrize("folder", ["plain", 'it\'s "a" [b]*? {c,d} 100% é', "crawl_id=x/crawl-y.z"])
def test_an_open_read_only_client_sees_new_rows(tmp_path, folder):
    storage = Storage(str(tmp_path / folder))
    publish(storage)
    with client(storage) as database:
        for crawls in ([], [("c",)]):
            for table in BY_CRAWL:
                assert database.sql(f"select distinct crawl_id from {table.name}").fetchall() == crawls
            TableWriter(storage).write(one_of_each())


def test_the_file_is_there_as_soon_as_a_workers_first_rows_are(tmp_path):
    storage = Storage(str(tmp_path))
    agent = MaterializeAgent(Context(None, None, BodyStore(storage)))
    asyncio.run(agent.handle([Input(make(Page), 0, "", 0)]))
    with client(storage) as database:
        assert database.sql("select count(*) from pages").fetchall() == [(1,)]


def test_the_file_is_replaced_only_when_it_is_stale(tmp_path):
    storage, file = Storage(str(tmp_path / "a")), tmp_path / "a" / "flowstone.duckdb"
    TableWriter(storage).write([make(Page)])
    publish(storage)
    first = file.stat()
    publish(storage)
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (first.st_ino, first.st_mtime_ns)

    storage = Storage(str((tmp_path / "a").rename(tmp_path / "b")))
    file = tmp_path / "b" / "flowstone.duckdb"
    for harm in (lambda: None, file.unlink, lambda: file.write_text("damaged")):
        harm()
        publish(storage)
        with client(storage) as database:
            assert database.sql("select count(*) from pages").fetchall() == [(1,)]
