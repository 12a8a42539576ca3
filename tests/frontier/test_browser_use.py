"""When the frontier sends a URL to a browser: by sample, and at a wall."""

import random
from dataclasses import replace

import pytest
from tests.support.simulation import (
    UNRENDERABLE,
    Body,
    Simulation,
    Walled,
    crawl,
    error,
    file,
    page,
    robots,
    short,
    star,
)

from flowstone.events.facts import CrawlPaused, Failure, Page
from flowstone.events.work import Failed

EVERY_TIER = ("http", "browser", "stealth")


def scripted(template="docs", drawn=None, **more):
    return replace(page(), template=template, drawn=drawn, **more)


def drawn(run):
    return sorted(short(each.url) for each in run.of(Page) if each.is_rendered)


def test_static_template_is_sampled_early_and_again_later():
    run = crawl(star(500, answer=scripted()))
    assert (len(run.pages), len(run.renders), drawn(run)) == (501, 6, [])
    assert len(run.asked) == 501


def test_template_whose_scripts_matter_is_always_rendered_and_its_links_followed():
    run = crawl(star(20, answer=scripted(drawn=page("/made"))) | {"/made": page()})
    assert len(drawn(run)) == 20 and "/made" in run.pages


def test_one_page_with_another_script_is_rendered():
    run = crawl(star(50, answer=scripted()) | {"/p49": scripted("extra", drawn=page())})
    assert drawn(run) == ["/p49"]


def test_late_sample_that_changes_turns_rendering_on():
    site = {f"/p{n}": replace(scripted(drawn=page(f"/p{n + 1}") if n > 9 else None)) for n in range(40)}
    site = {
        path: replace(body, refs=((f"/p{n + 1}", "page"),)) for n, (path, body) in enumerate(site.items())
    }
    run = crawl(site, "/p0")
    assert {f"/p{n}" for n in range(20, 40)} <= set(drawn(run))


def test_errors_give_no_verdict():
    failing = crawl(star(30, answer=scripted(drawn=UNRENDERABLE)))
    assert (len(failing.pages), len(failing.renders)) == (31, 30)
    flaky = crawl(star(30, answer=scripted()) | {"/p0": [error(503), scripted()]})
    assert (len(flaky.pages), drawn(flaky)) == (31, [])


@pytest.mark.parametrize("budget", [{"max_pages": 6}, {"max_bytes": 600, "concurrency": 1}])
def test_held_pages_count_against_a_budget_and_are_all_published(budget):
    run = crawl(star(100, answer=scripted()), **budget)
    assert len(run.asked) == len(run.pages) == 6


def test_files_that_the_browser_loaded_are_not_fetched_but_obey_robots():
    made = page(assets=["/a.png", "/b.png", "/private.png"])
    site = {"/": scripted(drawn=made, loaded=("/a.png", "/private.png", "/unused.png")), "/b.png": file()}
    run = crawl(site | {"/robots.txt": robots("User-agent: *\nDisallow: /private")})
    assert run.assets == ["/a.png", "/b.png"]
    assert not run.times("/a.png")


@pytest.mark.parametrize("seed", range(10))
def test_crashes_lose_no_held_page(seed):
    chance = random.Random(seed)
    run = Simulation(
        star(30, answer=scripted()) | {"/p7": scripted("app", drawn=page("/made")), "/made": page()}
    )
    run.start().run(step=lambda: run.step(written=chance.random() if chance.random() < 0.2 else None))
    assert len(set(run.pages)) == 32 and set(drawn(run)) == {"/p7"}


@pytest.mark.parametrize("blocked", [("http",), ("http", "browser")])
def test_wall_is_retried_a_tier_up_and_the_host_then_starts_there(blocked):
    run = crawl({path: Walled(body, blocked) for path, body in star(40).items()}, concurrency=1)
    assert [each.tier for each in run.of(Page)] == [EVERY_TIER[len(blocked)]] * 41
    assert len(run.asked) == 2


def test_robots_behind_a_wall_is_read_by_the_browser_and_obeyed():
    site = star(2) | {"/robots.txt": robots("User-agent: *\nDisallow: /p1")}
    run = crawl({path: Walled(answer) for path, answer in site.items()})
    assert (run.pages, run.failures) == (["/", "/p0"], {"/p1": "disallowed by robots.txt"})


@pytest.mark.parametrize("block", ["challenge", "forbidden"])
def test_site_that_blocks_every_tier_is_flagged_and_soon_not_climbed(block):
    run = crawl(star(50, answer=Walled(page(), EVERY_TIER, block)), concurrency=1)
    assert run.pages == ["/"] and len(run.failures) == 50
    assert sum(each.curable and "blocked" in each.reason for each in run.of(Failure)) >= 49
    assert len(run.renders) == 6


def test_one_forbidden_link_is_broken_on_the_site():
    run = crawl(star(5) | {"/p4": Walled(page(), EVERY_TIER, "forbidden")})
    assert [(each.reason, each.curable) for each in run.of(Failure)] == [("HTTP 403", False)]


def test_no_tier_is_climbed_without_leave_to_render():
    run = crawl(star(1, answer=Walled(page())), render="never")
    assert (run.renders, run.failures) == ([], {"/p0": "blocked"})


def test_lost_session_pauses_the_crawl_and_loses_no_page():
    lost = Failed(reason="the login has ended", retry=False, block="session")
    site = star(3) | {"/p1": [lost, page("/logout")]}
    run = Simulation(site).start(session="me").run(5)
    assert [each.reason for each in run.of(CrawlPaused)] == ["the login has ended"]
    run.start(session="me").run()
    assert run.pages == ["/", "/p0", "/p1", "/p2"] and "/logout" not in run.asked


@pytest.mark.parametrize(("heavy", "checked"), [(range(10, 22), "/p22"), (range(10, 40), "/p30")])
def test_a_check_waits_a_while_for_a_lighter_page(heavy, checked):
    site = star(40)
    site |= {f"/p{n}": Body(template="t", size=10**6 if n in heavy else 100) for n in range(40)}
    rendered = [short(fetch.url) for fetch in crawl(site, concurrency=1).renders]
    assert rendered == ["/p0", "/p1", checked]
