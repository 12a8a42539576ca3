"""Broken, compressed and very large messages."""

import asyncio
import random

import pytest
from aiokafka import AIOKafkaProducer
from msgspec.structs import replace
from tests.streams.rig import Echo, Once, answer, tick, until

from flowstone.derive.agent import DeriveAgent
from flowstone.events import codec
from flowstone.events.errors import InputError
from flowstone.events.facts import Page
from flowstone.events.work import Failed, Listed, Spilled, Visit
from flowstone.extract.rules.rulebook import with_rules
from flowstone.frontier.agent import FrontierAgent
from flowstone.intake.agent import IntakeAgent
from flowstone.streams.bus import Outgoing
from flowstone.streams.stage import Effects, Write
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


async def test_public_event_over_a_megabyte_is_cut_and_a_failure_says_so(rig):
    async with rig:
        await rig.send([0])
        rig.start(Echo, padding=1_100_000)
        await rig.finished(1)
        [failure], [redirect] = await rig.read("failures"), await rig.read("redirects")
    assert "redirect event is over 900000 bytes, so its longest fields were cut" in failure.reason
    assert redirect == answer(tick(0), 16384)


@pytest.mark.parametrize(
    "row",
    [(b"k", bytes(range(256)) * 9000), (b"k" * 1_200_000, b"v"), (b"k" * 600_000, b"v" * 600_000)],
    ids=["value", "key", "both"],
)
async def test_table_row_over_a_megabyte_is_stored_and_comes_back(rig, row):
    gone = b"g" * 1_200_000

    def effects(inputs):
        rows = [(row[0], b"x" * 1_000_000), (gone, b"v"), (b"small", b"v"), row, (gone, None)]
        return Effects(writes=[Write(0, key, value) for key, value in rows])

    async with rig:
        await rig.send([0])
        first = rig.start(Once, effects=effects)
        await rig.finished(1)
        await first.stop()
        second = rig.start(Once)
        await until(second.stage.state.owned)
        assert second.stage.state.rows(0) == dict([row, (b"small", b"v")])


async def test_record_over_a_megabyte_is_a_failure_that_its_document_counts(rig):
    html = f"<title>Tides</title><li><b>{'ebb ' * 300_000}</b><li><b>flow</b>".encode()
    rule = {"name": "words", "item": "li", "fields": {"word": "b"}}
    fields = {"status": 200, "headers": (), "media_type": "text/html", "charset": "utf-8", "depth": 0}
    fields |= {"sha256": rig.bodies.put(html), "bytes": len(html), "no_digests": True, "title": ""}
    fields |= {"rulebook": with_rules(None, [rule], rig.bodies), "referrer": None}
    async with rig:
        await rig.bus.send([Page(id="p", crawl_id="c", at=1, url="https://example.org/", **fields)])
        rig.start(DeriveAgent)
        await rig.finished(1, topic="pages")
        [document], [record], [failure] = [await rig.read(t) for t in ("documents", "records", "failures")]
    assert record.data == {"word": "flow"} and "row 1 is larger" in failure.reason
    assert failure.derivation == "c" and document.siblings == {"record": 1, "failure": 1, "extraction": 1}


async def test_visit_that_the_frontier_cannot_handle_comes_back_as_a_failed_one(rig):
    async def broken(inputs):
        raise KeyError("a bug")

    fields = {"key": "k", "url": "u", "attempt": 1, "stage": "fetch", "outcome": Listed(text="")}
    visit = Visit(id="v", crawl_id="c", at=0, **fields)
    async with rig:
        await rig.bus.send([Addressed(visit, partition=1)])
        rig.start(lambda context: FrontierAgent(context, None), handle=broken, run=asyncio.Event().wait)
        await rig.finished(2)
        assert await rig.committed() == [0, 2]
        _, again = await rig.read("frontier")
    assert again == replace(visit, outcome=Failed(reason=again.outcome.reason, retry=False))
    assert "a bug" in again.outcome.reason
