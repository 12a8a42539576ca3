import asyncio
import json
import time

import pytest
from tests.support.command import Flowstone, eventually

from flowstone.cli.memory_hints import remembered_rules
from flowstone.events.memory import Observation
from flowstone.materialize.writer import TableWriter
from flowstone.memory.palace import Palace
from flowstone.memory.reader import MemoryReader
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.streams.client import Client


def test_lessons_are_set_switched_off_explained_and_pruned_across_a_restart(tmp_path):
    flowstone = Flowstone(tmp_path)

    def memory(*arguments):
        return json.loads(flowstone.run("memory", *arguments, "--json").stdout)

    async def fail_three_times(settings):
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

    first = memory("set", "https://www.a.org/x", "tier", "browser")
    assert not flowstone.processes()
    try:
        broker = flowstone.run("up").stdout.split("FLOWSTONE_BROKER=")[1].split()[0]
        second = memory("set", "a.org", "tier", "stealth")
        assert second["replaces"] == first["id"]
        asyncio.run(fail_three_times(Settings.load(broker)))
        assert eventually(lambda: flowstone.rows("SELECT lesson, failures FROM alerts")) == [
            (second["id"], 3)
        ]
        eventually(lambda: flowstone.rows("FROM memories WHERE state = 'off'"))
        states = [step["state"] for step in memory("show", first["id"])["history"]]
        assert states == ["active", "replaced", "active", "off"]
        pace = memory("set", "a.org", "pace", "0.5")
        said = flowstone.run("memory", "why", "a.org/page").stdout
        assert f"Wait 0.5 s between requests. Lesson {pace['id']}: you set it" in said
        assert "failed 3 times in a row, off until" in said
        assert memory("prune") == {"forgotten": [second["id"]]}
        assert memory("forget", "a.org") == {"forgotten": [pace["id"]]}
        assert memory("list") == []
    finally:
        flowstone.run("down")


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
def test_a_mistake_is_named_before_anything_starts(tmp_path, arguments, cause):
    flowstone = Flowstone(tmp_path)
    assert cause in flowstone.run("memory", *arguments.split(), status=2).stderr
    assert not (flowstone.home / "run").exists()


def test_hints_are_the_rules_of_the_site_and_then_of_similar_ones(tmp_path):
    storage, palace = Storage(str(tmp_path)), Palace()
    for site, tags in {"alike": ("x.js",), "own": (), "unlike": ("y.js",)}.items():
        rule = BodyStore(storage).put(json.dumps({"name": site, "fields": {"title": "h1"}}).encode())
        for subject, value in {"profile": {"static": True}, f"rule:{site}": {"definition": rule}}.items():
            about = {"room": "structures", "site": site, "subject": subject, "value": value, "tags": tags}
            seen = Observation(id=site + subject, crawl_id="c", at=time.time(), outcome="learned", **about)
            TableWriter(storage).write(palace.fold(seen).lessons)
    assert [rule.name for rule in remembered_rules(storage, "own", ["x.js"])] == ["own", "alike"]
