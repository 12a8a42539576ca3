"""Leases queue behind one another only at a quick, untroubled host, in no more lanes than it has slots."""

import itertools

import pytest
from tests.support.simulation import LATENCY, Simulation, Slow, at, error, page, robots, star

from flowstone.events.work import Renewal
from flowstone.frontier.lanes import MAX_DEPTH, PROOF


def started(site, **options):
    return Simulation(site, timed=True).start(**options)


def lanes(simulation):
    return simulation.frontier._schedule.hosts["site.test"].lanes.busy


def queued(simulation):
    return [fetch for fetch in simulation.fetches if fetch.lane]


@pytest.mark.parametrize("restart_at", [None, 200])
def test_a_quick_host_gets_deep_lanes_and_no_more_than_its_concurrency(restart_at):
    simulation, depths, restarts = started(star(400), concurrency=3), set(), []

    def step():
        before = len(simulation.fetches)
        simulation.step()
        if len(simulation.fetches) > before:
            assert len(lanes(simulation)) <= 3
            depths.update(map(len, lanes(simulation).values()))
        if restart_at and not restarts and len(simulation.fetches) > restart_at:
            restarts.append(simulation.rebuild())

    simulation.run(step=step)
    assert max(depths) == MAX_DEPTH
    assert len(simulation.asked) == len(simulation.pages) == 401
    assert not any(fetch.lane for fetch in simulation.fetches[:PROOF])


@pytest.mark.parametrize(
    ("site", "options"),
    [
        (star(100, answer=Slow(0.5, page())), {}),
        (star(100), {"delay": 0.001}),
        (star(100) | {"/robots.txt": robots("User-agent: *\nCrawl-delay: 0.001")}, {}),
        (star(100), {"max_bytes": 10**9}),
        (star(100) | {"/p0": [error(429, 0), page()]}, {}),
    ],
    ids=["slow", "delay", "crawl-delay", "byte budget", "refused once"],
)
def test_other_hosts_get_one_lease_for_each_slot(site, options):
    simulation = started(site, **options).run()
    assert (len(simulation.pages), queued(simulation)) == (101, [])


def test_a_page_budget_stays_exact():
    simulation = started(star(400), max_pages=250).run()
    assert queued(simulation) and len(simulation.asked) == len(simulation.pages) == 250


@pytest.mark.parametrize(("status", "is_trouble"), [(503, True), (404, False)])
def test_trouble_makes_the_host_prove_itself_again(status, is_trouble):
    simulation = started(star(600) | {"/p200": error(status)}, retries=0).run()
    later = sorted({fetch.at for fetch in simulation.fetches if fetch.at > simulation.times("/p200")[0]})
    assert (max(b - a for a, b in itertools.pairwise(later)) > 1.5 * LATENCY) == is_trouble
    assert simulation.fetches[-1].lane


def test_a_lease_that_is_handed_back_goes_out_again_and_is_no_error():
    simulation = started(star(100) | {"/p90": [Slow(9, page()), page()]}, retries=0).run(0.5)
    [fetch] = [each for each in simulation.fetches if each.url == at("/p90")]
    back = Renewal(id="r", crawl_id="c", at=simulation.now, key=fetch.key, attempt=1, handed_back=True)
    simulation.log.append(back)
    simulation.run()
    assert (len(simulation.pages), simulation.failures) == (101, {})
    assert simulation.times("/p90")[1] == back.at
