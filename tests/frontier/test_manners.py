from itertools import pairwise

import pytest
from tests.support.simulation import HOME, Simulation, Slow, crawl, error, page, robots, star

from flowstone.events.facts import Failure, Page
from flowstone.events.work import Progress


def gaps(times):
    return [after - before for before, after in pairwise(times)]


@pytest.mark.parametrize(
    ("text", "path", "allowed"),
    [
        ("\ufeffUser-agent: *\nDisallow: /", "/", False),
        ("# caf\ufffd\nUser-agent: *\nDisallow: /*?*sort=", "/list?a=1&sort=up", False),
        ("User-agent: *\nDisallow: /*.php$", "/a.php", False),
        ("User-agent: *\nDisallow: /*.php$", "/a.php?x=1", True),
        ("User-agent: *\nDisallow: /a\nAllow: /a/b", "/a/b", True),
        ("User-agent: *\nDisallow: /é", "/%C3%A9", False),
        ("User-agent: flow\nDisallow: /", "/", True),
        ("User-agent: *\nDisallow: /\n\nUser-agent: Flowstone\nAllow: /", "/", True),
        ("# old Mac\rUser-agent: flowstone\rDisallow: /\r", "/", False),
        ("User-agent: *\nCrawl-delay: inf", "/", True),
        ("<html>Not found</html>", "/", True),
    ],
)
def test_robots_rules_are_obeyed(text, path, allowed):
    run = crawl({"/robots.txt": robots(text), path: page()}, path)
    assert (run.asked, run.failures) == (
        ([path], {}) if allowed else ([], {path: "disallowed by robots.txt"})
    )


def test_own_user_agent_picks_its_robots_group():
    site = {"/robots.txt": robots("User-agent: mybot\nDisallow: /"), "/": page()}
    assert crawl(site, user_agent="Mozilla/5.0 (compatible; MyBot/1.0)").asked == []


def test_robots_is_read_once_and_first():
    assert [fetch.purpose == "robots" for fetch in crawl(star(2)).fetches] == [True] + [False] * 5


def test_no_robots_does_not_read_it():
    run = crawl({"/robots.txt": robots("User-agent: *\nDisallow: /"), "/": page()}, no_robots=True)
    assert (run.pages, run.times("/robots.txt")) == (["/"], [])


def test_nothing_is_fetched_while_robots_cannot_be_read():
    run = crawl({"/robots.txt": error(503), "/": page()})
    assert (run.asked, run.failures) == ([], {"/": "HTTP 503 (asking for robots.txt)"})
    assert run.of(Failure)[0].curable


@pytest.mark.parametrize(("asked", "given"), [(2, 0), (2, 1), (1, 2), (0, 2)])
def test_longer_of_crawl_delay_and_delay_holds_with_jitter(asked, given):
    run = crawl(star(10) | {"/robots.txt": robots(f"User-agent: *\nCrawl-delay: {asked}")}, delay=given)
    waits = gaps(fetch.at for fetch in run.fetches)
    assert 2 <= min(waits) < max(waits) - 0.1 < 3
    assert any("Crawl-delay" in note for note in run.of(Progress)[-1].notes) == (asked > given)


def test_crawls_of_one_host_share_its_concurrency():
    run = Simulation(star(12, answer=Slow(1, page())))
    run.start(crawl_id="a", concurrency=3).start(crawl_id="b", concurrency=3).run()
    starts = [fetch.at for fetch in run.fetches if "/p" in fetch.url]
    assert max(sum(start <= moment < start + 1 for start in starts) for moment in starts) == 3


def test_slow_hosts_backlog_does_not_hold_up_a_fast_host():
    site = star(1000, "//slow.test", Slow(2, page())) | star(100)
    run = Simulation(site).start("//slow.test/", "/").run(seconds=1)
    assert sum(event.url.startswith(HOME) for event in run.of(Page)) == 101


def test_passing_error_is_retried_after_ever_longer_waits():
    run = crawl({"/": [error(500), error(502), error(503), page()]})
    first, second, third = gaps(run.times("/"))
    assert 0.5 <= first < second < third
    assert (run.pages, run.failures) == (["/"], {})


@pytest.mark.parametrize(
    ("status", "retries", "tries"), [(500, 2, 3), (500, 0, 1), (404, 2, 1), (429, 2, 8), (429, 0, 1)]
)
def test_url_is_given_up_after_its_tries(status, retries, tries):
    run = crawl({"/": error(status)}, retries=retries)
    (failure,) = run.of(Failure)
    assert (len(run.asked), failure.status, failure.curable) == (tries, status, status != 404)


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_pauses_that_host_and_no_other(status):
    site = star(30) | {"/p0": [error(status, retry_after=60), page()]} | star(30, "//b.test")
    run = crawl(site, "/", "//b.test/", concurrency=1)
    refused = run.times("/p0")[0]
    later = [fetch for fetch in run.fetches if fetch.at > refused]
    assert all((fetch.at >= refused + 60) == fetch.url.startswith(HOME) for fetch in later)
    assert (len(run.pages), run.failures) == (62, {})


def test_refusals_without_retry_after_do_not_burn_through_the_queue():
    site = {"/": star(200)["/"]}
    run = Simulation(site, lambda url: error(429) if run.now < 1060 else page())
    run.start().run()
    assert sum(fetch.at < 1060 for fetch in run.fetches) < 50
    assert (len(run.pages), run.failures) == (201, {})


def test_next_crawl_of_a_host_owes_it_the_delay_too():
    run = Simulation({"/": page(), "/b": page()})
    run.start("/", crawl_id="a", delay=5).run()
    run.start("/b", crawl_id="b", delay=5).run()
    assert {fetch.crawl_id for fetch in run.fetches} == {"a", "b"}
    assert min(gaps(fetch.at for fetch in run.fetches)) >= 5
