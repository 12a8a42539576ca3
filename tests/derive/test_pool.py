"""Child processes give the answers, and one that dies costs at most the capture that killed it."""

import asyncio
import sys

import psutil
import pytest

from flowstone.derive import pool
from flowstone.derive.handler import answers
from flowstone.derive.pool import BACKLOG, Pool
from flowstone.events.derived import Document
from flowstone.events.errors import OutageError
from flowstone.events.facts import Failure, Page
from flowstone.storage import child
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.streams import oversized


@pytest.fixture
def bodies(tmp_path):
    return BodyStore(Storage(str(tmp_path / "storage é")))


def captures(bodies, count):
    def capture(n):
        html = f'<title>Tide {n}</title><p>Ebbe und Flut, über <a href="/{n + 1}">Nacht</a>.'.encode()
        sha256 = bodies.put(html) if n else "0" * 64
        fields = {"status": 200, "headers": (), "media_type": "text/html", "charset": "utf-8", "depth": 0}
        where = {"url": f"https://example.org/{n}", "referrer": None}
        return Page(
            id=str(n), crawl_id="c", at=1, sha256=sha256, bytes=len(html), title="", **where, **fields
        )

    return [capture(n) for n in range(count)]


def children():
    found = [each for each in psutil.Process().children() if each.status() != psutil.STATUS_ZOMBIE]
    return [each for each in found if "flowstone.derive.pool" in each.cmdline()]


def answered(bodies, batch):
    async def work():
        workers = Pool(bodies)
        try:
            return await workers.answer(batch)
        finally:
            await workers.close()

    return asyncio.run(work())


def sabotage(monkeypatch, statement, setting=""):
    """Makes the children run it on the capture with the id 2."""
    program = f"""
import ctypes, itertools, time
from flowstone.derive import pool
from flowstone.storage import child
from flowstone.events.errors import OutageError
real = pool.answers
def answers(events, bodies):
    if events[0].id == "2":
        {statement}
    return real(events, bodies)
pool.answers = answers
{setting}
child.main()
"""
    monkeypatch.setattr(child, "_COMMAND", (sys.executable, "-c", program))


@pytest.mark.parametrize(("count", "processes"), [(BACKLOG, 2), (BACKLOG - 1, 1)])
def test_a_backlog_is_shared_between_children_that_may_be_killed(bodies, count, processes):
    batch = captures(bodies, count)
    expected = answers(batch, bodies)
    assert any(isinstance(event, Failure) for event in expected)

    async def work():
        workers = Pool(bodies)
        for _ in range(2):
            for process in children():
                process.kill()
            assert await asyncio.gather(workers.answer(batch), workers.answer(batch)) == [expected] * 2
            assert len(children()) == processes
        await workers.close()
        assert not children()

    asyncio.run(work())


@pytest.mark.parametrize(
    ("statement", "setting", "limits", "cause"),
    [
        ("ctypes.string_at(0)", "", {}, "crashed (Segmentation fault"),
        ("sum(itertools.count())", "pool.MAX_SECONDS, pool.WALL_TIME = 2, 1000", {}, "ran out of time"),
        ("time.sleep(600)", "pool.WALL_TIME = 0.05", {}, "ran out of time"),
        ("hoard = b'x' * (350 << 20); time.sleep(60)", "", {"max_memory": lambda: 300 << 20}, "over 300 MiB"),
    ],
    ids=["crash", "loop", "deadlock", "memory"],
)
def test_capture_that_ends_its_process_is_set_aside_with_a_document(
    bodies, monkeypatch, statement, setting, limits, cause
):
    sabotage(monkeypatch, statement, setting)
    for name, value in (limits | {"MAX_TRIES": 2}).items():
        monkeypatch.setattr(pool, name, value)
    batch = captures(bodies, 4)
    events = answered(bodies, batch)
    failure, document = [event for event in events if getattr(event, "url", None) == batch[2].url]
    assert cause in failure.reason
    assert isinstance(document, Document) and (document.sha256, document.siblings) == (None, {"failure": 1})
    assert [e for e in events if e not in (failure, document)] == answers([*batch[:2], batch[3]], bodies)


def test_outage_in_a_child_stops_the_worker_and_blames_no_capture(bodies, monkeypatch):
    sabotage(monkeypatch, "raise OutageError('disk full')")
    with pytest.raises(OutageError, match="disk full"):
        answered(bodies, captures(bodies, 3))


def test_child_that_cannot_start_blames_no_capture(bodies, monkeypatch):
    monkeypatch.setattr(child, "_COMMAND", (sys.executable, "-c", "exit(7)"))
    with pytest.raises(OutageError, match=r"Cannot start .*status 7"):
        answered(bodies, captures(bodies, 3))


def test_document_counts_the_failure_that_stands_for_an_event_too_large(bodies, monkeypatch):
    monkeypatch.setattr(oversized, "MAX_MESSAGE_BYTES", 10)
    *failures, document = answers(captures(bodies, 2)[1:], bodies)
    assert failures and all("so it was left out" in failure.reason for failure in failures)
    assert document.siblings == {"failure": len(failures)}
