import json

import pytest
from tests.materialize.samples import SEED, make
from tests.support.command import Flowstone

from flowstone.events.derived import Record
from flowstone.events.facts import CrawlStarted, Page
from flowstone.history.diff import changes
from flowstone.materialize.writer import TableWriter
from flowstone.storage.files import Storage


@pytest.fixture
def storage(tmp_path):
    storage = Storage(str(tmp_path / "home"))
    TableWriter(storage).write([make(CrawlStarted, "", "a"), make(CrawlStarted, "", "b", at=2000.0)])
    return storage


def write(storage, crawl, *rows):
    events = [make(Record, str(n), crawl, key=key, data=data) for n, (key, data) in enumerate(rows)]
    TableWriter(storage).write(events)


def test_records_are_matched_by_key_wherever_they_stand(storage):
    write(storage, "a", ("same", {"x": 1, "y": 2}), ("dearer", {"x": 1, "y": 2}), ("gone", {"x": 3}))
    write(storage, "b", ("new", {"x": 4}), ("dearer", {"x": 1, "y": None}), ("same", {"y": 2, "x": 1}))
    assert [(c.change, c.key, c.fields, c.old, c.new) for c in changes(storage, "a", "b")] == [
        ("changed", "dearer", ["y"], {"x": 1, "y": 2}, {"x": 1, "y": None}),
        ("removed", "gone", [], {"x": 3}, None),
        ("added", "new", [], None, {"x": 4}),
    ]


def test_rows_with_no_key_are_added_or_removed_and_repeats_count(storage):
    write(storage, "a", (None, {"x": 1, "y": [1]}), (None, {"x": 1, "y": [1]}), (None, {"x": 2}))
    write(storage, "b", (None, {"x": 3}), (None, {"y": [1], "x": 1}))
    found = sorted((c.change, (c.old or c.new)["x"]) for c in changes(storage, "a", "b"))
    assert found == [("added", 3), ("removed", 1), ("removed", 2)]


def test_page_changes_with_what_was_served_or_drawn_but_not_with_being_rendered(storage):
    pages = {
        "drawn": ({"rendered_sha256": "1"}, {"rendered_sha256": "2"}),
        "sampled": ({}, {"rendered_sha256": "2", "static": True}),
        "served": ({}, {"sha256": "2"}),
    }
    for path, (old, new) in pages.items():
        TableWriter(storage).write([make(Page, path, "a", **old), make(Page, path, "b", **new)])
    assert [c.url for c in changes(storage, "a", "b")] == [SEED + "drawn", SEED + "served"]


def test_crawled_text_cannot_drive_the_terminal_or_forge_a_line(storage, tmp_path):
    text = "\x1b[2J\x9b\n+ page forged"
    write(storage, "a", (text, {"x": 1}))
    write(storage, "b", (text, {"x": text}))
    flowstone = Flowstone(tmp_path)
    lines = flowstone.run("diff", "a", "last").stdout.splitlines()
    assert len(lines) == 2 and all(map(str.isprintable, lines))
    assert json.loads(flowstone.run("diff", "a", "b", "--json").stdout)[0]["new"] == {"x": text}
    assert "no crawl 'z'" in flowstone.run("diff", "a", "z", status=2).stderr
