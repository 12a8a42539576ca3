import heapq
import random

import pytest
from msgspec.structs import replace
from tests.support.simulation import (
    LOST,
    Simulation,
    Slow,
    crashing,
    crawl,
    error,
    file,
    page,
    redirect,
    robots,
    sitemap,
    star,
)

from flowstone.events.facts import Asset, CrawlFetched, CrawlPaused, CrawlStarted, Failure, Page, Redirect
from flowstone.events.seed import Options
from flowstone.events.work import LEASE
from flowstone.urls.identity import url_key


def test_unanswered_lease_is_released_again():
    run = crawl({"/": [LOST, page()]})
    first, second = run.times("/")
    assert LEASE < second - first < LEASE + 1
    assert run.pages == ["/"]


def test_renewed_lease_is_waited_for_and_its_links_are_followed():
    run = crawl({"/": Slow(5 * LEASE, page("/a")), "/a": page()})
    assert (run.asked, run.summary.pages) == (["/", "/a"], 2)


@pytest.mark.parametrize(("second_takes", "winner"), [(1, 2), (9, 1)])
def test_first_of_two_answers_is_the_only_winner(second_takes, winner):
    answers = [Slow(LEASE + 4, page(size=1), renews=False), Slow(second_takes, page(size=2))]
    run = crawl({"/": page("/a", "/slow"), "/a": answers, "/slow": Slow(60, page())})
    assert [event.bytes for event in run.of(Page) if event.url.endswith("/a")] == [winner]


def test_url_that_kills_every_worker_is_given_up():
    run = crawl({"/": page("/a"), "/a": Slow(4, LOST)})
    assert run.failures == {"/a": "no worker finished it in 6 tries"}


class Killing(Simulation):
    """One worker, which /killer ends with all that it has under way. It is back within a lease's time."""

    died = 0

    def _send(self, message):
        if message.key.endswith("/killer"):
            self.died = message.at
            self._arrivals = [each for each in self._arrivals if each[0] <= self.died]
            heapq.heapify(self._arrivals)
        if not self.now <= self.died < message.at:
            super()._send(message)


def test_url_that_kills_its_worker_takes_no_other_with_it():
    site = star(6, answer=Slow(4, page())) | {"/killer": Slow(4, LOST)}
    site["/"] = page("/killer", *(f"/p{number}" for number in range(6)))
    run = Killing(site).start().run()
    assert (list(run.failures), len(run.pages)) == (["/killer"], 7)
    assert len(run.times("/killer")) <= 6


def test_url_that_kills_the_frontier_too_is_given_up():
    run = Simulation({"/": page("/a"), "/a": Slow(4, LOST)}).start()
    for _ in range(40):
        run.run(seconds=7).rebuild()
    assert list(run.failures) == ["/a"]


@pytest.mark.parametrize("seed", range(3))
def test_random_kills_lose_no_url(seed):
    chance = random.Random(seed)
    run = Simulation({"/": star(300)["/"]}, lambda url: Slow(4, LOST if chance.random() < 0.2 else page()))
    assert len(run.start().run().pages) == 301


@pytest.mark.parametrize("kept", [0.3, 0.6, 1])
def test_leases_whose_results_a_power_cut_took_are_issued_again(kept):
    run = Simulation(star(40, answer=Slow(1, page()))).start()
    run.run(seconds=3.5)
    assert 1 < len(run.pages) < 41
    # The answers under way are gone, and so is the table's tail, but no input is read again.
    run._arrivals.clear()
    run.table = dict(run.changelog[: round(kept * len(run.changelog))])
    run.now += 3600
    run.rebuild().start().run()
    assert (len({event.id for event in run.of(Page)}), run.summary.pages, run.failures) == (41, 41, {})


def test_crawl_waits_for_workers_however_long_they_are_away():
    assert crawl({"/": [LOST] * 30 + [page()]}).pages == ["/"]


def test_summary_comes_last_and_counts_the_facts():
    run = crawl({"/": page("/old", "/gone", assets=["/x.png"]), "/old": redirect("/"), "/x.png": file()})
    summary = run.events[-1]
    assert (summary.pages, summary.assets, summary.redirects, summary.failures) == (1, 1, 1, 1)


def test_crawls_finish_independently():
    run = Simulation({"/": Slow(50, page()), "//b.test/": page()}).start().start("//b.test/", crawl_id="b")
    assert run.run(seconds=1).summary.crawl_id == "b"


def test_seed_sent_again_does_nothing_during_or_after_its_crawl():
    run = Simulation(star(3, answer=Slow(2, page()))).start().run(seconds=1).start().run()
    run.rebuild().start().run()
    assert (len(run.asked), len(run.of(CrawlStarted)), run.summary.pages) == (4, 1, 4)


@pytest.mark.parametrize("restart", [False, True])
def test_paused_crawl_asks_for_nothing_and_resumes_where_it_was(restart):
    run = Simulation(star(30, answer=Slow(1, page()))).start().run(seconds=1.5)
    asked = len(run.fetches)
    run.stop().run(seconds=100)
    assert (len(run.fetches), len(run.of(CrawlPaused)), run.of(CrawlFetched)) == (asked, 1, [])
    if restart:
        run.rebuild(redeliver=len(run.log))
    run.start().run()
    assert sorted(run.asked) == run.pages == sorted(star(30))


def test_resume_does_not_wait_for_the_leases_of_stopped_workers():
    run = Simulation({"/": [LOST, page()]}).start().run(seconds=1).stop().start().run()
    assert run.summary.at < 1002


def paused(site, **options):
    return Simulation(site).start(**options).run(seconds=1).stop().run(seconds=1)


def test_resume_takes_a_new_budget_and_new_exclusions():
    run = paused(star(9, answer=Slow(1.5, page())), max_pages=2).start(max_pages=4, exclude=("/p1",)).run()
    assert run.pages == ["/", "/p0", "/p2", "/p3"]


def test_resume_with_more_bytes_fetches_the_files_that_waited():
    site = {"/": page("/a", "/b"), "/a": page(assets=["/x.png"], size=900), "/x.png": file()}
    run = paused(site | {"/b": Slow(1.5, page())}, max_pages=3, max_bytes=500)
    assert run.start(max_pages=3).run().assets == ["/x.png"]


def test_abandoned_crawl_ends_at_once_and_ignores_late_answers():
    run = Simulation(star(3, answer=Slow(2, page()))).start().run(seconds=1).stop(abandon=True).run(seconds=9)
    assert (run.summary.abandoned, run.summary.skipped, run.pages) == (True, 3, ["/"])


def tangle(seed):
    """Twins, redirects, a loop, errors, slow pages, robots and a sitemap, linked at random."""
    chance = random.Random(seed)
    paths = [f"/{first}{second}" for first in "abcdef" for second in "uvwxyz"]
    site = {"/robots.txt": robots("User-agent: *\nDisallow: /au"), "/sitemap.xml": sitemap(*paths[-4:])}
    site |= {"/": page(*paths[:6], "/loop"), "/loop": redirect("/pool"), "/pool": redirect("/loop")}
    for path in paths:
        links = [link + chance.choice(["", "/", "#top"]) for link in chance.sample(paths, 4)]
        good = page(*links, assets=[f"//cdn.test{path}.png"])
        odd = [error(404), [error(500), good], [error(429, 1), good], [LOST, good], Slow(4, good)]
        site[path] = chance.choice([good] * 5 + [redirect(chance.choice(paths)), *odd])
        site[f"{path}/"], site[f"//cdn.test{path}.png"] = redirect(path), file()
    return site


def captures(run):
    return {(event.id, url_key(event.url), event.sha256) for event in run.of(Page | Asset)}


def assert_summaries_count_the_facts(run):
    counts = tuple(len({event.id for event in run.of(kind)}) for kind in (Page, Asset, Redirect, Failure))
    assert {(s.pages, s.assets, s.redirects, s.failures) for s in run.of(CrawlFetched)} == {counts}


@pytest.mark.parametrize("seed", range(12))
def test_crashes_end_with_the_captures_of_an_unbroken_run(seed):
    run = crashing(Simulation(tangle(seed)).start(), seed)
    assert captures(run) == captures(crawl(tangle(seed)))
    assert_summaries_count_the_facts(run)


@pytest.mark.parametrize("seed", range(6))
def test_crashes_never_overspend_a_page_budget(seed):
    run = crashing(Simulation(tangle(seed)).start(max_pages=9), seed)
    assert len({event.id for event in run.of(Page)}) == 9
    assert_summaries_count_the_facts(run)


def test_continued_crawl_forgets_the_rows_of_its_last_round_even_after_a_restart():
    run = crawl(star(5), max_pages=2)
    run.log.append(replace(run.log[0], at=run.now, round=1, options=Options()))
    run.step()
    assert len(set(run.rebuild().run().pages)) == 6
    assert [each.round for each in run.of(CrawlFetched)] == [0, 1]
