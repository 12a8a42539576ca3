"""Broken, compressed and very large messages."""

import asyncio
import random

from aiokafka import AIOKafkaProducer
from tests.streams.rig import Echo, answer, tick

from flowstone.events import codec
from flowstone.events.errors import InputError
from flowstone.events.work import Listed, Spilled, Visit
from flowstone.frontier.agent import IntakeAgent
from flowstone.streams.bus import Outgoing
from flowstone.streams.topics import Addressed


async def test_each_bad_input_becomes_a_failure_and_the_rest_of_its_batch_goes_on(rig, caplog):
    caplog.set_level("ERROR", "flowstone")  # pytest-xdist cannot report a log with half an emoji.
    errors = {
        "1": KeyError("a bug"),
        "2": InputError("half an emoji: \ud83d"),
        "3": asyncio.CancelledError(),
    }

    async def fail(event):
        if event.id in errors:
            raise errors[event.id]

    cases = [
        (codec.encode(tick(1)), "KeyError('a bug')"),
        (codec.encode(tick(2)), "half an emoji"),
        (codec.encode(tick(3)), "CancelledError"),
        (b"\xff not JSON", "not an event"),
        (None, "not an event"),
        (codec.encode(answer(tick(9))), "a redirect event does not belong here"),
        (codec.encode(Spilled(id="s", crawl_id="c", at=0, sha256="0" * 64)), "is missing"),
    ]
    values = [codec.encode(tick(0)), *(value for value, _ in cases), codec.encode(tick(4))]
    async with rig:
        await rig.bus.deliver([Outgoing("frontier", b"key", value, 0) for value in values])
        rig.start(Echo, batch=20, before=fail)
        await rig.finished(len(values))
        failures = await rig.read("failures")
        assert await rig.answered() == ["0", "4"]

    assert [failure.stage for failure in failures] == ["echo"] * len(cases)
    for offset, (_, cause) in enumerate(cases, 1):
        [reason] = [f.reason for f in failures if f.reason.endswith(f"partition 0, offset {offset})")]
        assert cause in reason


async def test_seeds_are_read_in_every_compression_that_kafka_has(rig):
    compressions = ["gzip", "lz4", "snappy", "zstd"]
    async with rig:
        for name in compressions:
            # The padding makes it shrink: a producer sends a batch plain if it does not.
            seed = f'{{"url": "http://127.0.0.1/", "crawl_id": "{name}"{" " * 2000}}}'
            async with AIOKafkaProducer(**rig.cluster.client_options(), compression_type=name) as producer:
                await producer.send_and_wait(rig.cluster.name("seeds"), seed.encode())
        rig.start(IntakeAgent)
        await rig.finished(4, topic="seeds")
        assert sorted(start.crawl_id for start in await rig.read("frontier")) == compressions


async def test_work_message_over_a_megabyte_arrives_whole(rig):
    outcome = Listed(text=random.Random(0).randbytes(1_500_000).hex())
    visit = Visit(id="v", crawl_id="c", at=0, key="k", url="u", attempt=1, stage="fetch", outcome=outcome)
    received = []

    async def keep(event):
        received.append(event)

    async with rig:
        await rig.bus.send([Addressed(visit, "site")])
        rig.start(Echo, accepts=(Visit,), before=keep)
        await rig.finished(1)
        assert [type(event) for event in await rig.read("frontier")] == [Spilled]
    assert received == [visit]


async def test_public_event_over_a_megabyte_fails_its_input_and_stops_nothing(rig):
    async with rig:
        await rig.send([0])
        rig.start(Echo, padding=1_100_000)
        await rig.finished(1)
        [failure] = await rig.read("failures")
    assert "redirect event is over 900000 bytes" in failure.reason
