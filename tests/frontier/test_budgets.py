import pytest
from tests.support.simulation import Simulation, Slow, crawl, error, file, page, redirect, robots, star

from flowstone.events.facts import Page


def test_page_budget_is_exact_and_wastes_no_request():
    run = crawl(star(50), max_pages=10)
    assert (len(run.pages), len(run.asked), run.summary.skipped) == (10, 10, 41)


def test_failed_pages_do_not_use_the_page_budget():
    site = star(20) | {"/p0": error(404), "/robots.txt": robots("User-agent: *\nDisallow: /p1")}
    assert crawl(site, max_pages=3).pages == ["/", "/p2", "/p3"]


def test_last_page_of_a_budget_keeps_its_files_even_those_it_also_links_to():
    front = page("/a", "/big.png", "/inset", assets=["/big.png", "/x.png"], frames=["/inset"])
    run = crawl(
        {"/": front, "/a": page(), "/inset": page(), "/big.png": file(), "/x.png": file()}, max_pages=1
    )
    assert (run.pages, run.assets) == (["/", "/inset"], ["/big.png", "/x.png"])


def test_each_seed_has_its_own_page_budget():
    run = crawl(star(9) | star(9, "//b.test"), "/", "//b.test/", max_pages=3)
    assert [url.startswith("/") for url in run.pages] == [True] * 3 + [False] * 3


def test_byte_budget_stops_new_requests():
    assert len(crawl(star(50), max_bytes=450, concurrency=1).pages) == 5


def test_spent_seed_does_not_hold_up_a_robots_file_that_another_needs():
    site = {
        "/a/": page("big", assets=["//cdn.test/a.png"]),
        "/a/big": page(size=9000),
        "/b/": Slow(2, page(assets=["//cdn.test/b.png"])),
        "//cdn.test/robots.txt": [error(503), robots("")],
        "//cdn.test/b.png": file(),
    }
    assert crawl(site, "/a/", "/b/", max_bytes=1000).assets == ["https://cdn.test/b.png"]


def test_depth_is_the_shortest_path_even_when_that_is_the_slowest():
    site = {"/": page("/slow", "/a"), "/a": page("/b"), "/b": page("/c"), "/slow": Slow(5, page("/c"))}
    run = crawl(site | {"/c": page("/d"), "/d": page("/e"), "/e": page()}, max_depth=3)
    assert run.pages == ["/", "/a", "/b", "/c", "/d", "/slow"]


@pytest.mark.parametrize(
    "shortcut",
    [
        {"/": page("/a", "/old"), "/old": Slow(5, redirect("/b"))},
        {"/": page("/a", frames=["/inset"]), "/inset": Slow(5, page("/b"))},
    ],
)
def test_slow_redirect_or_frame_still_shortens_a_path(shortcut):
    assert "/c" in crawl(shortcut | {"/a": page("/b"), "/b": page("/c"), "/c": page()}, max_depth=2).pages


def test_depth_zero_is_the_seed_with_its_files():
    run = crawl({"/": page("/a", assets=["/x.png"]), "/x.png": file()}, max_depth=0)
    assert (run.asked, run.assets) == (["/"], ["/x.png"])


def test_time_budget_ends_the_crawl_and_counts_what_is_left():
    run = crawl(star(100, answer=Slow(1, page())), max_time=5, concurrency=1)
    assert 1005 <= run.summary.at <= 1005.6
    assert run.summary.pages + run.summary.skipped == 101


def test_files_go_first_and_then_the_shallowest_page():
    site = {"/": page("/a", "/b"), "/a": page("/deep", assets=["/x.png"]), "/b": page(), "/deep": page()}
    run = crawl(site, concurrency=1)
    assert run.times("/a") < run.times("/x.png") < run.times("/b") < run.times("/deep")


def test_crawl_with_the_higher_priority_goes_first():
    run = Simulation(star(5)).start(crawl_id="low", concurrency=1)
    run.start(crawl_id="high", priority=1, concurrency=1).run()
    assert [event.crawl_id for event in run.of(Page)] == ["high"] * 6 + ["low"] * 6
