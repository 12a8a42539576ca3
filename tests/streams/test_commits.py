"""An input is committed only when all that it causes is stored."""

import asyncio

import pytest
from tests.streams.rig import Echo, Once, ids, until

from flowstone.events.codec import NewerVersionError
from flowstone.events.errors import OutageError
from flowstone.events.work import Tick
from flowstone.streams import consumer
from flowstone.streams.topics import Addressed


async def test_commit_stops_at_an_unfinished_event_though_later_ones_are_done(rig):
    async def hold_the_first(event):
        if event.id == "0":
            await asyncio.Event().wait()

    async def all_others_done():
        return len(await rig.answered()) == 9 and (await rig.committed())[1] == 5

    async with rig:
        await rig.send(range(10))
        first = rig.start(Echo, concurrency=4, before=hold_the_first)
        await until(all_others_done)
        await first.stop()
        assert await rig.committed() == [0, 5]

        rig.start(Echo)
        await rig.finished(10)
        assert set(await rig.answered()) == ids(10)


@pytest.mark.parametrize(
    "error", [OutageError("disk full"), ExceptionGroup("tasks", [OutageError("disk full")])], ids=repr
)
async def test_outage_in_a_handler_stops_the_role_with_its_input_uncommitted(rig, error):
    async def fail(event):
        if event.id == "2":
            raise error

    async with rig:
        await rig.send(range(5), partition=0)
        assert str(await rig.start(Echo, before=fail).crash()) == "disk full"
        assert (await rig.committed())[0] <= 2
        assert await rig.read("failures") == []


async def test_event_of_a_newer_version_stops_the_role_and_waits_for_an_upgrade(rig):
    async with rig:
        await rig.bus.send([Addressed(Tick(id="0", crawl_id="c", at=0, version=99), partition=0)])
        assert isinstance(await rig.start(Echo).crash(), NewerVersionError)
        assert await rig.committed() == [0, 0]


async def test_rejected_output_leaves_its_input_uncommitted_and_unmarked(rig):
    async with rig:
        await rig.limit("redirects", 2000)
        await rig.send([0])
        assert isinstance(await rig.start(Once, padding=5000).crash(), OutageError)
        assert await rig.committed() == [0, 0]

        rig.start(Once)
        await rig.finished(1)
        assert await rig.answered() == ["0"]


async def test_rejected_table_write_leaves_its_input_uncommitted(rig):
    async with rig:
        await rig.limit("frontier-table", 2000)
        await rig.send([0])
        assert isinstance(await rig.start(Once, mark=b"x" * 5000).crash(), OutageError)
        assert await rig.committed() == [0, 0]

        second = rig.start(Once)
        await rig.finished(1)
        assert second.stage.marked() == {"0"}


async def test_two_roles_on_one_topic_each_get_every_event(rig):
    async with rig:
        members = [rig.start(Echo, role=role) for role in ("left", "right")]
        await until(lambda: all(m.role.consumer.flowing and m.role.consumer.assignment() for m in members))
        await rig.send(range(10))
        await until(lambda: all(set(member.stage.seen) == ids(10) for member in members), 10)


async def test_two_agents_of_one_role_both_finish_an_event_before_it_is_committed(rig):
    class Quick(Echo):
        name = "quick"

    async def quick_is_done():
        return len(await rig.answered()) == 5

    gate = asyncio.Event()
    async with rig:
        await rig.send(range(5), partition=0)
        slow = rig.start(Echo, beside=[Quick(rig.context)], before=lambda event: gate.wait())
        await until(quick_is_done)
        await slow.role.consumer.force_commit()
        assert await rig.committed() == [0, 0]

        gate.set()
        await rig.finished(5)
        assert slow.stage.seen == sorted(ids(5))


async def test_backlog_is_left_in_kafka_while_the_handler_is_held_up(rig, monkeypatch):
    monkeypatch.setattr(consumer, "BACKLOG", 10)
    gate = asyncio.Event()
    async with rig:
        await rig.send(range(1000), partition=0)
        member = rig.start(Echo, batch=1000, concurrency=1000, before=lambda event: gate.wait())
        taken, handle = [], member.stage.handle
        member.stage.handle = lambda inputs: (taken.extend(inputs), handle(inputs))[1]
        await until(lambda: taken)
        await rig.send([1000], partition=1)
        await until(lambda: any(message.partition == 1 for message in taken))
        assert len(taken) < 500

        gate.set()
        await rig.finished(1001)
        assert set(await rig.answered()) == ids(1001)
