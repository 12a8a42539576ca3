"""Many small crawls in few parts."""

from pathlib import Path

import pytest
from tests.materialize.samples import ask, make, one_of_each

from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import Page
from flowstone.materialize.compaction import Compactor, Policy
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.tables import TABLES
from flowstone.materialize.writer import TableWriter
from flowstone.storage.files import Storage

CRAWLS = [f"c{number:02}" for number in range(12)]


def parts(storage):
    return sorted(Path(storage.path("tables/v1/page")).rglob("*.parquet"))


def tables(storage):
    return {table.name: sorted(map(str, ask(storage, f"from {table.name}"))) for table in TABLES}


def test_a_crowd_shares_one_part_and_reads_as_it_would_alone(either_storage, tmp_path):
    events = [event for crawl in reversed(CRAWLS) for event in one_of_each(crawl)]
    TableWriter(alone := Storage(str(tmp_path / "alone"))).write(events)
    TableWriter(either_storage).write(events, is_crowded=True)
    assert len(parts(either_storage)) == 1
    assert tables(either_storage) == tables(alone)
    for event in one_of_each("c05"):
        assert CrawlReader(either_storage, "c05").events(type(event)) == [event]


def test_a_large_crawl_and_an_odd_id_keep_folders_of_their_own(storage):
    events = [*(make(Page, str(n), "large") for n in range(500)), make(Page, "", "../x"), make(Page)]
    TableWriter(storage).write(events, is_crowded=True)
    assert len({part.parent for part in parts(storage)}) == 3
    assert [len(CrawlReader(storage, crawl).events(Page)) for crawl in ("large", "../x", "c")] == [500, 1, 1]


def test_small_crawls_at_rest_are_folded_together_and_no_step_hides_a_row(either_storage):
    storage = either_storage
    for crawl in CRAWLS:
        TableWriter(storage).write([make(Page, "", crawl)])
    for grace, files in (600, 13), (600, 13), (0, 1):
        compactor = Compactor(storage, Policy(crowd=8, quiet=0, grace=grace))
        compactor.compact(compactor.folders())
        assert len(parts(storage)) == files
        assert ask(storage, "select crawl_id from pages order by 1") == list(zip(CRAWLS))
        assert CrawlReader(storage, "c03").events(Page) == [make(Page, "", "c03")]
    assert storage.names("tables/v1/page") == ["other.shared"]


def test_a_damaged_shared_part_fails_only_the_crawls_of_its_time(storage):
    for crowd in CRAWLS[:6], CRAWLS[6:]:
        TableWriter(storage).write([make(Page, "", crawl) for crawl in crowd], is_crowded=True)
    parts(storage)[0].write_bytes(b"spoilt")
    assert len(CrawlReader(storage, "c07").events(Page)) == 1
    with pytest.raises(FlowstoneError, match=r"corrupt.*rebuild"):
        CrawlReader(storage, "c02").events(Page)
