"""Members come and go, and their tables follow the partitions."""

import asyncio
import contextlib

from tests.streams.rig import Once, ids, until

from flowstone.streams import table
from flowstone.streams.bus import Outgoing
from flowstone.streams.stage import Effects, Write


async def test_backlog_waits_for_the_table_to_recover_and_none_of_it_is_lost(rig):
    async with rig:
        marks = [*range(1000, 4000), *range(100)]  # the ones that matter come last
        await rig.bus.deliver([Outgoing("frontier-table", b"%d" % n, b"seen", n % 2) for n in marks])
        await rig.send(range(1000))
        consumer = rig.start(Once).role.consumer
        seek, enqueue, queued = consumer.perform_seek, consumer.callback, asyncio.Event()

        async def watched_enqueue(message):
            await enqueue(message)
            if message.topic == rig.cluster.name("frontier"):
                queued.set()

        async def slow_seek():
            # Faust empties the queues right after this. Give an early input the time to get into them.
            await seek()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(queued.wait(), 1)

        consumer.perform_seek, consumer.callback = slow_seek, watched_enqueue
        await rig.finished(1000)
        assert await rig.answered() == sorted(ids(1000) - ids(100))


async def test_restarted_member_has_its_table_and_carries_on(rig):
    async with rig:
        await rig.send(range(20))
        first = rig.start(Once, member="one")
        await rig.finished(20)
        await first.stop()

        await rig.send(range(30))
        second = rig.start(Once, member="one")
        await rig.finished(50)
        assert len(second.stage.seen) == 30
        assert second.stage.marked() == ids(30)
        assert await rig.answered() == sorted(ids(30))


async def test_member_joins_and_leaves_under_load_with_nothing_lost(rig):
    sent = 0

    async def feed():
        nonlocal sent
        while not enough.is_set():
            await rig.send([*range(sent, sent + 10), *range(10)])  # the repeats need the table
            sent += 10
            await asyncio.sleep(0.05)

    def slow(event):
        return asyncio.sleep(0.002)

    enough = asyncio.Event()
    async with rig:
        feeding = asyncio.create_task(feed())
        first = rig.start(Once, before=slow)
        await until(lambda: len(first.stage.seen) > 40)
        second = rig.start(Once, before=slow)
        await until(lambda: len(second.stage.seen) > 40 and len(first.stage.state.owned()) == 1)
        await second.stop()
        await until(lambda: len(first.stage.state.owned()) == 2)
        enough.set()
        await feeding
        await rig.finished(2 * sent)

        assert first.stage.marked() == ids(sent)
        answered = await rig.answered()
        assert set(answered) == ids(sent)
        # Only the batch that the second member was stopped in may be answered again.
        assert len(answered) <= sent + Once.batch


async def test_shortened_changelog_recovers_the_same_rows(rig, monkeypatch):
    class Latest(Once):
        """Keeps the last id in partition 0, and nothing in partition 1."""

        def effects(self, inputs):
            rows = [(m.partition, None if m.partition else m.value.id.encode()) for m in inputs]
            return Effects(writes=[Write(partition, b"last", row) for partition, row in rows])

    monkeypatch.setattr(table, "DEAD_RECORDS", 0)
    async with rig:
        await rig.send(range(100))
        first = rig.start(Latest)
        await rig.finished(100)
        await first.stop()
        assert len([record async for record in rig.client.records(["frontier-table"], follow=False)]) <= 4

        state = rig.start(Latest).stage.state
        await until(lambda: len(state.owned()) == 2)
        assert [state.rows(0), state.rows(1)] == [{b"last": b"98"}, {}]


async def test_member_that_restarts_with_another_topic_reads_that_too(rig):
    async with rig:
        await rig.send(range(4))
        first = rig.start(Once, member="one")
        await rig.finished(4)
        await first.stop()

        await rig.send(range(4, 8))
        second = rig.start(Once, member="one", topics=("frontier", "renders"))
        await rig.finished(8)
        assert any(each.topic.endswith("renders") for each in second.role.consumer.assignment())
