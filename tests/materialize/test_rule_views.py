import datetime

import pytest
from tests.materialize.samples import ask, make

from flowstone.events.derived import Record, RuleUsed
from flowstone.events.facts import CrawlFinished
from flowstone.materialize.writer import TableWriter
from flowstone.storage.files import Storage

DAY, NOON = datetime.datetime(2030, 1, 2), datetime.datetime(2030, 1, 2, 12)


def version(crawl, derivation, at, kind, value):
    return [
        make(RuleUsed, derivation, crawl, derivation=derivation, at=at, name="r", columns=(("x", kind),)),
        make(Record, derivation, crawl, derivation=derivation, rule="r", data={"x": value}),
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (("DOUBLE", 9.5), ("BIGINT", 9), [9.5, 9]),
        (("DOUBLE[]", [9.5]), ("BIGINT[]", [9]), [[9.5], [9]]),
        (("TIMESTAMP", NOON.isoformat()), ("DATE", "2030-01-02"), [NOON, DAY]),
        (("VARCHAR", "£9"), ("DOUBLE", 9.5), ["£9", "9.5"]),
        (("BIGINT", 7), ("BOOLEAN", True), ["7", "true"]),
        (("VARCHAR", "a"), ("VARCHAR[]", ["a", "b"]), ["a", '["a","b"]']),
    ],
)
def test_old_rows_keep_their_values_when_a_field_changes_its_type(tmp_path, old, new, expected):
    storage = Storage(str(tmp_path))
    TableWriter(storage).write([*version("a", "a", 1.0, *old), *version("b", "b", 2.0, *new)])
    assert [x for (x,) in ask(storage, "select x from records_r order by crawl_id")] == expected


def test_type_of_rows_that_a_replay_has_replaced_no_longer_counts(tmp_path):
    storage = Storage(str(tmp_path))
    events = [*version("a", "a", 1.0, "VARCHAR", "£9"), *version("a", "again", 2.0, "DOUBLE", 9.0)]
    TableWriter(storage).write([*events, make(CrawlFinished, "again", "a", replay="again")])
    assert ask(storage, "select x from records_r") == [(9.0,)]
