"""Any crawl is paused, resumed, cancelled, replayed and deleted: by command, by kcat and from Python."""

import asyncio
import json
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

import duckdb
import jsonschema
import pytest
from tests.support.command import eventually
from tests.support.site import Reply, Site

from flowstone.client import AsyncClient, Client, CrawlError
from flowstone.events.errors import InputError
from flowstone.exchange.importing import Import
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/json/command.json").read_text())
PLAIN = {"render": "never", "no_memory": True, "no_archive": True, "no_sitemaps": True}
FLAGS = ("--render", "never", "--no-memory", "--no-archive", "--no-sitemaps")
RULE = {"name": "heads", "fields": {"head": "h1"}}


def endless(request):
    number = int(request.path.strip("/") or 0)
    return f"<title>{number}</title><h1>Day {number}</h1><p>{uuid.uuid4()}</p><a href=/{number + 1}>Next</a>"


def endless_site():
    return Site({"*": endless, "/robots.txt": "", "/sitemap.xml": Reply(status=404), "/favicon.ico": b"icon"})


def kcat(up, topic, *messages):
    lines = "".join(f"{json.dumps(message)}\n" for message in messages)
    subprocess.run(
        ["kcat", "-P", "-b", up.broker, "-t", f"flowstone.{topic}"], input=lines, text=True, check=True
    )


def start(up, site):
    crawl_id = uuid.uuid4().hex
    kcat(up, "seeds", {"url": site.url("/"), "crawl_id": crawl_id, "delay": 0.05, **PLAIN})
    return crawl_id


def state(up, crawl_id):
    try:
        return next(iter(up.rows("select state from crawls where crawl_id = ?", crawl_id)), (None,))[0]
    except duckdb.IOException:  # a part that a delete took between its listing and its reading
        return "changing"


def count(up, table, crawl_id):
    return up.rows(f"select count(*) from {table} where crawl_id = ?", crawl_id)[0][0]


def by_command(up, verb, crawl_id):
    up.run(verb, crawl_id)


def by_kcat(up, verb, crawl_id):
    jsonschema.validate(command := {"command": verb, "crawl_id": crawl_id}, SCHEMA)
    kcat(up, "commands", command)
    wanted = {"pause": "paused", "resume": "running", "cancel": "abandoned", "delete": None}[verb]
    eventually(lambda: state(up, crawl_id) == wanted)
    eventually(lambda: verb != "delete" or not list(up.home.glob(f"tables/*/page/crawl-{crawl_id}.*/*")))


def from_python(up, verb, crawl_id):
    with Client() as client:
        getattr(client, verb)(crawl_id)


@pytest.mark.parametrize("ask", [by_command, by_kcat, from_python])
def test_endless_crawl_is_paused_resumed_cancelled_and_deleted(up, ask):
    with endless_site() as site:
        crawl_id = start(up, site)
        eventually(lambda: "/3" in site.paths)
        ask(up, "pause", crawl_id)
        assert state(up, crawl_id) == "paused"
        asked = len(site.requests)
        time.sleep(1)
        assert len(site.requests) <= asked + 1
        ask(up, "resume", crawl_id)
        eventually(lambda: len(site.requests) > asked + 3)
        assert site.paths.count("/1") == 1
    ask(up, "cancel", crawl_id)  # with its site gone
    assert state(up, crawl_id) == "abandoned"
    assert count(up, "pages", crawl_id) == count(up, "documents", crawl_id) > 3
    ask(up, "delete", crawl_id)
    assert state(up, crawl_id) is None and count(up, "pages", crawl_id) == 0


def test_commands_sent_at_once_with_their_seed_take_effect_in_order(up):
    with endless_site() as site:
        crawl_id = start(up, site)
        kcat(
            up,
            "commands",
            *({"command": verb, "crawl_id": crawl_id} for verb in ("pause", "resume", "pause")),
        )
        with Client() as client:
            client.cancel(crawl_id)
            kinds = [type(event).__name__ for event in client.events("crawls", crawl_id=crawl_id)]
            assert kinds == [*["CrawlStarted", "CrawlPaused"] * 2, "CrawlFetched", "CrawlFinished"]


def test_kcat_asks_for_a_replay_with_new_rules(up):
    with endless_site() as site:
        crawl_id = start(up, site)
        eventually(lambda: "/3" in site.paths)
    replay = {"command": "replay", "crawl_id": crawl_id, "rules": [RULE]}
    jsonschema.validate(replay, SCHEMA)
    kcat(up, "commands", {"command": "cancel", "crawl_id": crawl_id}, replay)
    heads = "select data->>'head' from records where crawl_id = ? order by 1"
    assert eventually(lambda: up.rows(heads, crawl_id))[:2] == [("Day 0",), ("Day 1",)]
    assert count(up, "records", crawl_id) == count(up, "pages", crawl_id)
    assert state(up, crawl_id) == "abandoned"


def test_command_that_cannot_be_carried_out_becomes_a_failure(up):
    with endless_site() as site, Client() as client:
        running, unknown = start(up, site), uuid.uuid4().hex
        cases = [
            ({"command": "pause", "crawl_id": unknown}, f"Cannot pause crawl {unknown}: the log has no such"),
            ({"command": "delete", "crawl_id": running}, f"Cannot delete crawl {running}: it is running"),
            ({"command": "replay", "crawl_id": running}, f"Cannot replay crawl {running}: it is running"),
            (
                {"command": f"halt{unknown}", "crawl_id": running},
                f"not a command: Invalid value 'halt{unknown}",
            ),
        ]
        kcat(up, "commands", *(command for command, _ in cases))
        reasons = "select 1 from failures where stage = 'command' and starts_with(reason, ?)"
        for _, reason in cases:
            eventually(lambda reason=reason: up.rows(reasons, reason))
        assert state(up, running) == "running"
        client.cancel(running)
        assert client.wait(running).failures == 0
        with pytest.raises(InputError, match=f"^Cannot resume crawl {running}: it is abandoned.$"):
            client.resume(running)
    assert "no such crawl" in up.run("pause", unknown, status=2).stderr


@pytest.mark.long
def test_killed_import_is_cancelled_or_deleted_and_can_be_made_again(attached, settings):
    with endless_site() as site:
        command = ["wget", "-q", "-r", "-l2", "--delete-after", "--warc-file=old", site.url("/")]
        subprocess.run(command, cwd=attached.folder, check=True)
    read = Import(attached.folder / "old.warc.gz", BodyStore(Storage(settings.storage)))

    async def half_import(void=()):
        events = read.events(time.time(), void=void)
        async with AsyncClient(settings) as client:
            await (await client.log()).send_all(events[:2])
        return events[0].crawl_id

    first = asyncio.run(half_import())
    attached.run("up")
    assert "unfinished import" in attached.run("resume", first, status=2).stderr
    assert "Spared every body" in attached.run("prune", "--older-than", "0s").stderr
    attached.run("cancel", first)
    assert state(attached, first) == "abandoned"
    attached.run("delete", asyncio.run(half_import([first])))
    assert "Spared" not in attached.run("prune", "--older-than", "1d").stderr
    assert json.loads(attached.run("import", "old.warc.gz", "--json").stdout)["pages"] == 3


@pytest.mark.long
def test_crawl_resumes_by_the_log_alone_and_resume_runs_it_to_its_end(attached, tmp_path):
    slowly = "--delay", 0.2, "--retries", 20

    def interrupted(site, path):
        with attached.start("crawl", site.url("/"), *FLAGS, *slowly, "--max-pages", 40) as command:
            eventually(lambda: path in site.paths and (attached.home / "flowstone.duckdb").exists(), 120)
            command.send_signal(signal.SIGINT)
            assert command.wait(60) == 130
            return command.stderr.read()

    with endless_site() as site:
        site.routes["/39"] = Reply(status=503, headers={"Retry-After": "1"})  # so that it cannot end early
        crawl_id = interrupted(site, "/1").split()[2].rstrip(".")
        assert state(attached, crawl_id) == "paused"
        for kept in set(attached.home.iterdir()) - {attached.home / name for name in ("bodies", "tables")}:
            shutil.rmtree(kept) if kept.is_dir() else kept.unlink()
        assert f"Resuming crawl {crawl_id}" in interrupted(site, f"/{min(len(site.paths), 39)}")
        del site.routes["/39"]
        assert json.loads(attached.run("resume", "last", "--json").stdout)["pages"] == 40
        assert site.paths.count("/") == 1
        assert attached.crawl(site.url("/"), *FLAGS, "--max-pages", 1)["crawl_id"] != crawl_id
        assert json.loads(attached.run("status", "previous", "--json").stdout)["crawls"][0]["pages"] == 40


@pytest.mark.long
def test_few_lines_of_python_start_the_broker_crawl_and_give_a_table(cold, monkeypatch):
    monkeypatch.setenv("FLOWSTONE_HOME", str(cold.home))
    monkeypatch.setenv("FLOWSTONE_PARTITIONS", "2")
    (rule := cold.folder / "heads.json").write_text(json.dumps(RULE))
    with endless_site() as site, Client() as client:
        result = client.crawl(
            site.url("/"), max_pages=2, rules=[rule], output=cold.folder / "a.zim", render="never"
        )
        assert (result.verdict, result.output) == ("good", str(cold.folder / "a.zim"))
        heads = client.query("select head from records_heads where starts_with(_url, ?) order by 1", ["http"])
        assert heads.to_pydict() == {"head": ["Day 0", "Day 1"]}
        with pytest.raises(CrawlError, match="Nothing was captured"):
            client.crawl(site.url("/favicon.ico"), max_file_bytes=1, **PLAIN)
    assert cold.processes() == []

    async def replayed():
        async with AsyncClient(Settings.load()) as client:
            await client.replay("previous", [{"name": "titles", "fields": {"title": "title"}}])
            states = [row["state"] for row in (await client.status())["crawls"]]
            return states, (await client.query("select title from records_titles order by 1")).to_pydict()

    assert asyncio.run(replayed()) == (["finished", "failed"], {"title": ["0", "1"]})
    assert cold.processes() == []
