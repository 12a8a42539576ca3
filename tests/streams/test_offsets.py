"""A role goes on where it was, whatever becomes of its group's offsets or of the log's two ends."""

import asyncio
import time

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.protocol.admin import DeleteGroupsRequest
from tests.streams.rig import Echo, until

from flowstone.events import codec
from flowstone.events.facts import CrawlDeleted, CrawlFinished, CrawlStarted
from flowstone.events.seed import Options, Seed
from flowstone.events.work import Start, Tick
from flowstone.intake.agent import IntakeAgent
from flowstone.streams.bus import Outgoing
from flowstone.streams.topics import Addressed


async def expire(rig):
    async def is_deleted():
        group = rig.cluster.name("role")
        reply = await admin._send_request(DeleteGroupsRequest([group]), await admin.find_coordinator(group))
        return reply.results[0][1] == 0

    async with rig.cluster.admin() as admin:
        await until(is_deleted)


async def work_off(rig, count):
    member = rig.start(Echo)
    await rig.finished(count)
    await member.stop()
    return sorted(member.stage.seen)


async def test_after_offsets_expire_only_what_was_unfinished_is_done(rig):
    async with rig:
        await rig.send(range(4))
        await work_off(rig, 4)
        await rig.send([4, 5])
        await expire(rig)
        assert await rig.client.lag("role", ["frontier"]) == 2
        assert await work_off(rig, 6) == ["4", "5"]


async def test_with_no_checkpoint_either_the_log_tells_which_crawls_are_done(rig):
    def started(crawl_id, round=0):
        fields = {"url": "u", "urls": ("u",), "options": Options(), "round": round}
        return CrawlStarted(id=f"{crawl_id}{round}", crawl_id=crawl_id, at=1, **fields)

    names = ("running", "done", "deleted", "continued")
    log = [started(name) for name in names]
    log += [CrawlFinished(id=name, crawl_id=name, at=5, state="finished") for name in names[1:]]
    log += [CrawlDeleted(id="d", crawl_id="deleted", at=6), started("continued", 1)]
    work = [*(Tick(id=name, crawl_id=name, at=2) for name in names), Tick(id="later", crawl_id="done", at=9)]
    async with rig:
        await rig.bus.send([*log, *(Addressed(each, partition=0) for each in work)])
        assert await work_off(rig, 5) == ["continued", "later", "running"]


async def test_with_no_checkpoint_a_seed_that_started_is_not_taken_again(rig):
    async with rig:
        seed = codec.encode(Seed(url="http://127.0.0.1/"))
        await rig.bus.deliver([Outgoing("seeds", None, seed, 0)])
        other = rig.start(IntakeAgent, role="earlier")
        await rig.finished(1, "earlier", "seeds")
        await other.stop()
        [start] = await rig.read("frontier")
        fields = {name: getattr(start, name) for name in ("id", "crawl_id", "at", "urls", "options")}
        await rig.bus.send([CrawlStarted(**fields, url=start.urls[0])])
        await rig.bus.deliver([Outgoing("seeds", None, seed, 0)])
        rig.start(IntakeAgent)
        await rig.finished(2, topic="seeds")
        starts = [each.crawl_id for each in await rig.read("frontier") if isinstance(each, Start)]
    assert len(starts) == len(set(starts)) == 2


async def commit(rig, offset):
    async def is_committed():
        try:
            await consumer.commit({tp: offset})
        except KafkaError:
            return False
        return True

    tp, group = TopicPartition(rig.cluster.name("frontier"), 0), rig.cluster.name("role")
    async with AIOKafkaConsumer(
        **rig.cluster.client_options(), group_id=group, enable_auto_commit=False
    ) as consumer:
        consumer.assign([tp])
        await until(is_committed)


@pytest.mark.parametrize("lost", [1, 9])
async def test_events_that_land_where_the_log_lost_its_end_are_not_skipped(rig, lost):
    async with rig:
        await rig.send(range(3), partition=0)
        await commit(rig, (3 + lost, str(int(time.time() * 1000))))
        await asyncio.sleep(0.01)
        await rig.send([3, 4], partition=0)
        assert await rig.client.lag("role", ["frontier"]) == 2
        assert await work_off(rig, 5) == ["3", "4"]


async def test_offset_below_the_start_of_a_cut_log_goes_on_from_the_start(rig):
    async with rig:
        await rig.send(range(5), partition=0)
        await commit(rig, 1)
        await rig.cluster.truncate("frontier", 0, 3)
        assert await rig.client.lag("role", ["frontier"]) == 2
        member = rig.start(Echo, role="role")
        await rig.finished(5)
        assert member.stage.seen == ["3", "4"]


async def test_caught_up_waits_for_what_the_topics_held_at_the_call(rig):
    gate = asyncio.Event()
    async with rig:
        await rig.send([0], partition=0)
        waiting = asyncio.create_task(rig.client.caught_up("frontier"))
        member = rig.start(Echo, role="frontier", before=lambda event: gate.wait())
        await until(lambda: member.stage.seen)
        assert not waiting.done()
        gate.set()
        await until(waiting.done)
        waiting.result()
