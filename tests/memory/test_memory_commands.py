import asyncio
import json
import os
import time
from unittest import mock

import pytest
from tests.support.command import Flowstone, eventually

from flowstone import client as flowstone_client
from flowstone.cli.main import main
from flowstone.client.memory import remembered_rules
from flowstone.events.memory import Observation
from flowstone.materialize.writer import TableWriter
from flowstone.memory.palace import Palace
from flowstone.memory.reader import MemoryReader
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.streams.client import Client


@pytest.fixture
def in_process(capsys):
    """`flowstone memory` in this process, which spares each call a second or more of imports."""

    def called(flowstone, *arguments, status=0):
        with (
            mock.patch.dict(os.environ, flowstone.env, clear=True),
            mock.patch("sys.argv", ["flowstone", "memory", *arguments]),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return called


def test_lessons_are_set_switched_off_explained_and_pruned_across_a_restart(attached, settings, in_process):
    flowstone = attached

    def memory(*arguments):
        return json.loads(in_process(flowstone, *arguments, "--json").out)

    async def fail_three_times():
        reader = MemoryReader(settings)
        about = {"crawl_id": "c", "room": "requests", "site": "a.org", "subject": "tier", "at": time.time()}
        try:
            recalled = (await reader.current()).recall("requests", "a.org", "tier", time.time())
            assert recalled.lesson_id == second["id"]
            async with Client(settings) as client:
                await client.bus.send(Observation(id=n, outcome="failure", **about) for n in "1123")
            for palace in await asyncio.gather(reader.current(), reader.current()):
                assert palace.recall("requests", "a.org", "tier", time.time()) is None
        finally:
            await reader.close()

    first = json.loads(
        flowstone.run("memory", "set", "https://www.a.org/x", "tier", "browser", "--json").stdout
    )
    assert not flowstone.processes()
    flowstone.run("up")
    second = memory("set", "a.org", "tier", "stealth")
    assert second["replaces"] == first["id"]
    asyncio.run(fail_three_times())
    eventually((flowstone.home / "flowstone.duckdb").exists)  # which the sink builds in the background
    assert eventually(lambda: flowstone.rows("SELECT lesson, failures FROM alerts")) == [(second["id"], 3)]
    eventually(lambda: flowstone.rows("FROM memories WHERE state = 'off'"))
    states = [step["state"] for step in memory("show", first["id"])["history"]]
    assert states == ["active", "replaced", "active", "off"]
    with flowstone_client.Client(settings) as client:
        pace = client.set_lesson("a.org", "pace", 0.5)
        assert [lesson["id"] for lesson in client.list_lessons("a.org")] == [pace["id"], second["id"]]
        assert [lesson["applies"] for lesson in client.why("a.org")["lessons"]] == [True, False]
    said = in_process(flowstone, "why", "a.org/page").out
    assert f"Wait 0.5 s between requests. Lesson {pace['id']}: you set it" in said
    assert "failed 3 times in a row, off until" in said
    assert memory("prune") == {"forgotten": [second["id"]]}
    assert memory("forget", "a.org") == {"forgotten": [pace["id"]]}
    assert memory("list") == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("set a.org tier fast", "http, browser or stealth"),
        ("set a.org pace nan", "seconds between requests"),
        ("set a.org colour red", "cannot be set"),
        ("forget a.org", "No lesson"),
        ("show 123", "no lesson"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(tmp_path, in_process, arguments, cause):
    flowstone = Flowstone(tmp_path)
    assert cause in in_process(flowstone, *arguments.split(), status=2).err
    assert not (flowstone.home / "run").exists()


def test_hints_are_the_rules_of_the_site_and_then_of_similar_ones(tmp_path):
    storage, palace = Storage(str(tmp_path)), Palace()
    for site, tags in {"alike": ("x.js",), "own": (), "unlike": ("y.js",)}.items():
        rule = BodyStore(storage).put(json.dumps({"name": site, "fields": {"title": "h1"}}).encode())
        for subject, value in {"profile": {"static": True}, f"rule:{site}": {"definition": rule}}.items():
            about = {"room": "structures", "site": site, "subject": subject, "value": value, "tags": tags}
            seen = Observation(id=site + subject, crawl_id="c", at=time.time(), outcome="learned", **about)
            TableWriter(storage).write(palace.fold(seen).lessons)
    assert [
        rule.name for rule in remembered_rules(Settings.load(storage=str(tmp_path)), "own", ["x.js"])
    ] == ["own", "alike"]
