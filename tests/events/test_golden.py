"""What earlier versions wrote must stay readable. If one of these fails, mend the code, not the sample."""

import json

import msgspec
import pytest
from tests.events.golden import freeze
from tests.materialize.samples import ask

from flowstone.events import codec
from flowstone.events.facts import Page
from flowstone.frontier import records
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.files import Storage

LINES = freeze.EVENTS.read_bytes().splitlines()


def known_to(old, new):
    """`new` without the fields that were added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: known_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list):
        return [known_to(*pair) for pair in zip(old, new, strict=False)]
    return new


def test_every_event_type_has_a_golden_sample():
    assert not freeze.missing(), "Run `python -m tests.events.golden.freeze` and commit what it adds."


@pytest.mark.parametrize("line", LINES, ids=lambda line: json.loads(line)["type"])
def test_a_golden_event_is_read_with_every_field(line):
    old = json.loads(line)
    assert known_to(old, json.loads(codec.encode(codec.decode(line)))) == old
    assert codec.decode(json.dumps(old | {"from_a_later_release": [1]}).encode()) == codec.decode(line)


def test_a_golden_seed_is_read_with_every_field():
    text = (freeze.FOLDER / "seed.json").read_bytes()
    old = json.loads(text)
    assert known_to(old, json.loads(codec.encode(codec.decode_seed(text)))) == old


@pytest.mark.parametrize(
    ("name", "decode"), [("record", records.decode_record), ("entry", records.decode_entry)]
)
def test_a_golden_frontier_row_is_read_with_every_field(name, decode):
    row = (freeze.FOLDER / f"frontier-{name}.msgpack").read_bytes()
    old = msgspec.msgpack.decode(row)
    assert known_to(old, msgspec.msgpack.decode(records.encode(decode(row)))) == old


def test_a_golden_part_is_read_where_it_was_written(tmp_path):
    storage = Storage(str(tmp_path))
    name = "tables/v1/page/crawl-golden.dd56de4137951d9c9268/g0-0.parquet"
    storage.write(name, (freeze.FOLDER / "page.parquet").read_bytes())
    page = next(event for event in map(codec.decode, LINES) if isinstance(event, Page))
    assert CrawlReader(storage, "golden").events(Page) == [page]
    assert ask(storage, "select crawl_id, url, title, status from pages") == [("golden", "url", "title", 2)]
