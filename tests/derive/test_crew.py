"""A child process gives the answers that the thread would, and its loss costs nothing."""

import asyncio

import psutil
import pytest

from flowstone.derive.answer import answers
from flowstone.derive.crew import BACKLOG, Crew
from flowstone.events.facts import Failure, Page
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage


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
    return [each for each in found if "flowstone.derive.child" in each.cmdline()]


@pytest.mark.parametrize(("count", "has_child"), [(BACKLOG, True), (BACKLOG - 1, False)])
def test_a_backlog_is_shared_with_a_child_that_may_be_killed(bodies, count, has_child):
    batch = captures(bodies, count)
    expected = answers(batch, bodies)
    assert any(isinstance(event, Failure) for event in expected)

    async def work():
        crew = Crew(bodies)
        for is_killed in (False, True, False):
            for child in children() if is_killed else ():
                child.kill()
            assert await asyncio.gather(crew.answer(batch), crew.answer(batch)) == [expected] * 2
            assert len(children()) == (has_child and not is_killed)
        await crew.close()
        assert not children()

    asyncio.run(work())
