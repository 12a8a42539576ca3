"""delete, prune and rebuild on a real log, with crawls made of events and no workers."""

import asyncio
import shutil
import time
from pathlib import Path

import pytest
from tests.materialize.samples import SEED, ask, make, one_of_each

from flowstone.events.derived import Digest, Document
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import CrawlFetched, CrawlFinished, CrawlStarted, Page
from flowstone.events.memory import Lesson
from flowstone.history import removal, sweep
from flowstone.history.rebuild import rebuild
from flowstone.materialize import snapshots
from flowstone.materialize.compaction import Compactor, Policy
from flowstone.materialize.parts import read_rows
from flowstone.materialize.tables import TABLES
from flowstone.materialize.writer import TableWriter
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.streams.bus import Outgoing
from flowstone.streams.client import Client


class Home:
    def __init__(self, client, settings):
        self.client, self.storage = client, Storage(settings.storage)
        self.bodies, self.hashes = BodyStore(self.storage), {}
        self.is_crowded = False

    def put(self, text):
        self.hashes[text] = self.bodies.put(text.encode())
        return self.hashes[text]

    def stored(self):
        return {text for text, sha256 in self.hashes.items() if self.bodies.has(sha256)}

    async def record(self, *events):
        await self.client.bus.send(events)
        TableWriter(self.storage).write(events, self.is_crowded)

    async def crawl(self, crawl, *texts, at=1000.0):
        events = [make(CrawlStarted, "", crawl, at=at)]
        for text in texts:
            page = make(Page, text, crawl, sha256=self.put(text))
            events += [page, make(Document, text, crawl, capture_id=page.id, sha256=page.sha256)]
        events += [make(CrawlFetched, "", crawl, pages=len(texts)), make(CrawlFinished, "", crawl, at=at)]
        await self.record(*events)

    def tables(self):
        return {table.name: sorted(map(str, ask(self.storage, f"from {table.name}"))) for table in TABLES}


@pytest.fixture
def scenario(settings):
    async def run(steps):
        async with Client(settings) as client:
            await steps(Home(client, settings))

    return lambda steps: asyncio.run(run(steps))


def test_delete_frees_every_kind_of_body_but_no_shared_kept_or_rule_body(scenario):
    @scenario
    async def _(home):
        await home.crawl("a", "shared")
        await home.crawl("b", "shared", "own", "original", "definition", at=2000.0)
        await home.record(
            make(Page, "drawn", "b", rendered_sha256=home.put("rendered")),
            make(
                Document, "x", "b", derivation="r", sha256=home.put("clean"), slots_sha256=home.put("slots")
            ),
            make(Lesson, "", "b", value={"definition": home.hashes["definition"]}),
        )
        home.storage.write(f"kept/{home.hashes['original']}", b"")
        assert (await removal.delete(home.client, home.storage, "b")).bodies == 4
        assert home.stored() == {"shared", "original", "definition"}
        assert snapshots.latest(home.storage, (SEED,)).crawl_id == "a"
        assert ask(home.storage, "select count(*) from memories") == [(1,)]


def test_bodies_wait_for_a_crawl_that_the_tables_do_not_show_yet(scenario):
    @scenario
    async def _(home):
        await home.crawl("a", "deleted")
        await home.crawl("b", "old")
        await home.crawl("c", "new", at=time.time())
        await home.client.bus.send([make(CrawlStarted, "again", "c", round=1)])
        with pytest.raises(InputError, match="not finished"):
            await removal.delete(home.client, home.storage, "c")
        assert (await removal.delete(home.client, home.storage, "a")).unfinished == ["c"]
        await removal.prune(home.client, home.storage, 5000, dry_run=False)
        assert home.stored() == {"deleted", "old", "new"}

        await home.record(make(CrawlFinished, "again", "c", round=1, at=time.time()))
        assert (await removal.prune(home.client, home.storage, 5000, dry_run=True)).bodies == 2
        assert len(home.stored()) == 3
        await removal.prune(home.client, home.storage, 5000, dry_run=False)
        assert home.stored() == {"new"}
        assert ask(home.storage, "select crawl_id from pages order by 1") == [("b",), ("c",)]


def test_crawl_that_starts_during_a_sweep_gets_the_bodies_back(scenario):
    @scenario
    async def _(home):
        await home.crawl("a", "wanted")
        ends = home.client.ends

        async def start_once_moved(topics):
            if home.storage.listing(sweep.ASIDE):
                await home.client.bus.send([make(CrawlStarted, "", "late")])
            return await ends(topics)

        home.client.ends = start_once_moved
        assert (await removal.prune(home.client, home.storage, 5000, dry_run=False)).interrupted
        assert home.stored() == {"wanted"}


def test_nothing_is_freed_while_the_tables_lack_a_crawl(scenario):
    @scenario
    async def _(home):
        await home.crawl("a", "shared")
        shutil.rmtree(home.storage.path("tables"))
        await home.crawl("b", "shared")
        with pytest.raises(FlowstoneError, match="flowstone rebuild"):
            await removal.delete(home.client, home.storage, "b")
        assert home.stored() == {"shared"}


def test_rebuild_mends_damage_passes_over_poison_and_keeps_what_the_log_lacks(scenario):
    @scenario
    async def _(home):
        await home.record(*one_of_each("a"))
        await home.crawl("gone", "x", at=2000.0)
        await removal.delete(home.client, home.storage, "gone")
        parts = list(Path(home.storage.root).rglob("*.parquet"))
        TableWriter(home.storage).write([make(Page, "", "of-another-log")])
        before = home.tables()
        await home.client.bus.deliver([Outgoing("pages", b"k", value) for value in (b"\xff", b"{}", None)])
        await home.client.bus.send([make(Page, "far", "a", at=1e18)])
        for path in (*parts, Path(home.storage.path("flowstone.duckdb"))):
            path.write_bytes(b"damaged")
        shutil.rmtree(home.storage.path("snapshots"))
        done = await rebuild(home.client, home.storage.location)
        assert (done.crawls, done.passed_over, done.strangers) == (1, 4, 1)
        assert home.tables() == before
        assert snapshots.latest(home.storage, (SEED,)).crawl_id == "a"


def test_delete_cuts_each_topic_up_to_what_is_needed_and_says_what_remains(scenario):
    async def left(home, topic):
        return sorted(
            {(type(e).__name__, e.crawl_id) async for e in home.client.events([topic], follow=False)}
        )

    @scenario
    async def _(home):
        for crawl, at in (("a", 1000.0), ("b", 2000.0)):
            await home.crawl(crawl, "text", at=at)
            await home.record(make(Digest, "text", crawl, markdown=f"Of {crawl}"))
        swept = await removal.delete(home.client, home.storage, "b")
        assert await left(home, "digests") == [("Digest", "a"), ("Digest", "b"), ("Removal", "b")]
        assert swept.remaining["digests"] == 1

        assert (await removal.delete(home.client, home.storage, "a")).remaining.keys() <= {
            "crawls",
            "digests",
        }
        assert await left(home, "documents") == []
        assert ("Digest", "b") not in await left(home, "digests")
        assert (await rebuild(home.client, home.storage.location)).crawls == 0


def test_crawl_that_shares_parts_leaves_no_row_and_frees_only_its_own_bodies(scenario):
    async def steps(home):
        home.is_crowded = True
        for crawl in "abc":
            await home.crawl(crawl, "common", f"only in {crawl}")
        compactor = Compactor(home.storage, Policy(fan_in=2))
        assert compactor.compact(compactor.folders())
        await removal.delete(home.client, home.storage, "b")
        assert home.stored() == {"common", "only in a", "only in c"}
        parts = Path(home.storage.path("tables")).rglob("*.parquet")
        assert {row["crawl_id"] for part in parts for row in read_rows(part, ["crawl_id"])} == {"a", "c"}
        before = ask(home.storage, "select crawl_id, url from pages order by all")
        assert (await rebuild(home.client, home.storage.location)).strangers == 0
        assert ask(home.storage, "select crawl_id, url from pages order by all") == before
        assert len(before) == 4

    scenario(steps)
