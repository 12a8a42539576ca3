from dataclasses import replace

import pytest
from tests.support.limiters import KINDS, Case, family, meets_target

from flowstone.web.pace import Pace


def test_host_that_never_refused_is_not_slowed_and_teaches_nothing():
    result = Case("bucket", rate=10_000, pages=400).crawl()
    assert (result.refusals, result.learned) == (0, None)
    assert result.seconds < 2


def test_second_crawl_is_quieter_and_no_slower_on_nearly_every_limiter():
    firsts = [(case, case.crawl()) for case in family(120, seed=7)]
    met = [meets_target(first, case.crawl(first.learned, seed=1)) for case, first in firsts if first.refusals]
    assert not any(first.lost for _, first in firsts)
    assert sum(met) > 0.9 * len(met) > 90


@pytest.mark.parametrize("kind", KINDS)
def test_later_crawls_stay_near_the_limit(kind):
    case, gap = Case(kind, rate=10, pages=200), None
    results = []
    for seed in range(20):
        results.append(case.crawl(gap, seed))
        gap = results[-1].learned
    assert all(result.refusals <= 2 and result.seconds < 26 for result in results[1:])


def test_lifted_limit_is_discovered_in_a_long_crawl():
    result = Case("bucket", rate=10_000, pages=5000).crawl(gap=0.5)
    assert result.seconds < 5000 * 0.5 / 4
    assert result.learned < 0.01


def test_lifted_limit_is_discovered_over_short_crawls():
    gap = 0.1
    for _ in range(30):
        gap = Case("bucket", rate=10_000, pages=30).crawl(gap).learned
    assert 0.05 < gap < 0.08


@pytest.mark.parametrize("kind", KINDS)
def test_lowered_limit_loses_no_page_and_is_learned(kind):
    case = Case(kind, rate=40, pages=200)
    result = replace(case, rate=4).crawl(case.crawl().learned)
    assert result.lost == 0
    assert 0.2 < result.learned < 0.4


def test_late_releases_do_not_add_up():
    pace, now = Pace(), 0
    pace.start_at(0.05)
    for _ in range(101):
        now = max(now, pace.ready_at(0)) + 0.004
        pace.requested(now)
    assert now == pytest.approx(5, abs=0.02)


def test_idle_time_earns_no_burst():
    pace = Pace()
    pace.start_at(1)
    pace.requested(0)
    pace.requested(100)
    assert pace.ready_at(0) == 101


def test_remembered_gap_never_undercuts_a_delay():
    pace = Pace()
    pace.start_at(0.1)
    pace.requested(10)
    assert pace.ready_at(2) >= 12


def test_memory_does_not_override_what_the_host_just_showed():
    pace = Pace()
    pace.refused(1, 10, 10.1)
    pace.requested(11.1)
    before = pace.ready_at(0)
    pace.start_at(0.01)
    assert pace.ready_at(0) == before > 11.2
