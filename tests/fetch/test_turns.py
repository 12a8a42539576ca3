"""The fetch agent, given several leases in one lane."""

import asyncio
import threading

import pytest
from msgspec.structs import replace
from tests.support.fetching import lease
from tests.support.site import Reply

from flowstone.events.work import Renewal, Visit
from flowstone.fetch.agent import FetchAgent
from flowstone.streams.stage import Context, Input


@pytest.fixture
def handle(site, fetcher, bodies, monkeypatch):
    """Takes paths by lane. Gives each path's answer: a status, or "back"."""
    monkeypatch.setattr("flowstone.fetch.agent.MAX_WAIT", 60)
    monkeypatch.setattr("flowstone.web.lease.RENEW_EVERY", 60)
    agent = FetchAgent(Context(None, None, bodies, allow_private=True), fetcher)

    async def one(path, lane, after):
        fetch = replace(lease(site.url(path)), id=path, lane=None if path == lane else lane)
        [output] = (await agent.handle([Input(fetch, 0, "", 0)])).outputs
        after(path)
        if isinstance(output.event, Visit):
            assert output.event.took > 0
            return path, output.event.outcome.status
        assert isinstance(output.event, Renewal) and output.event.handed_back
        return path, "back"

    async def all_of(lanes, after):
        try:
            return dict(await asyncio.gather(*(one(p, paths[0], after) for paths in lanes for p in paths)))
        finally:
            await agent.close()

    return lambda *lanes, after=lambda path: None: asyncio.run(all_of(lanes, after))


def test_a_lane_makes_one_request_at_a_time_and_lanes_run_side_by_side(site, handle):
    together, under_way, seen = threading.Barrier(2, timeout=30), [], []

    def answer(request):
        under_way.append(request.path)
        together.wait()
        seen.append(sorted(under_way))
        together.wait()
        under_way.remove(request.path)
        return "<p>Hello"

    site.routes["*"] = answer
    assert set(handle(["/a0", "/a1", "/a2"], ["/b0", "/b1", "/b2"]).values()) == {200}
    assert seen[::2] == [[f"/a{n}", f"/b{n}"] for n in range(3)]


@pytest.mark.parametrize(("status", "rest"), [(429, "back"), (503, "back"), (403, "back"), (404, 200)])
def test_after_trouble_what_waits_is_not_asked_for(site, handle, status, rest):
    site.routes |= {"*": "<p>Hello", "/1": Reply(status=status)}
    assert handle(["/0", "/1", "/2", "/3"]) == {"/0": 200, "/1": status, "/2": rest, "/3": rest}
    assert len(site.requests) == (4 if rest == 200 else 2)


def test_a_lease_behind_a_slow_request_is_handed_back(site, handle, monkeypatch):
    monkeypatch.setattr("flowstone.fetch.agent.MAX_WAIT", 0.05)
    handed_back = threading.Event()
    site.routes["/slow"] = lambda _: handed_back.wait(30) and "<p>At last"
    assert handle(["/slow", "/next"], after=lambda path: handed_back.set()) == {"/slow": 200, "/next": "back"}
    assert site.paths == ["/slow"]
