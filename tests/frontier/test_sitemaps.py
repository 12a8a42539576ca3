import pytest
from tests.support.simulation import Simulation, crashing, crawl, error, page, robots, sitemap

from flowstone.events.facts import Page


def large_site(sitemaps, urls):
    names = [f"/map{number}.xml" for number in range(sitemaps)]
    site = {name: sitemap(*(f"{name}/p{n}" for n in range(urls))) for name in names}
    return site | {"/sitemap.xml": sitemap(children=names)}


def sitemaps_read(run):
    return sum(fetch.purpose == "sitemap" for fetch in run.fetches)


@pytest.mark.parametrize(("sitemaps", "urls"), [(200, 50), (3, 10_000), (3000, 1)])
def test_small_crawl_of_a_large_site_stays_small(sitemaps, urls):
    run = Simulation(large_site(sitemaps, urls), lambda url: page()).start(max_pages=5).run()
    assert (len(run.pages), run.failures) == (5, {})
    assert sitemaps_read(run) <= 6
    assert len(run.table) < 1100
    assert run.summary.skipped > 0


def test_site_that_just_fits_its_budget_is_whole():
    site = {"/": page("/a"), "/a": page(), "/robots.txt": robots("Sitemap: /index.xml")}
    site |= {"/index.xml": sitemap(children=["/one.xml"]), "/one.xml": sitemap("/", "/a", "/b"), "/b": page()}
    run = crawl(site, max_pages=3)
    assert (run.pages, run.summary.skipped) == (["/", "/a", "/b"], 0)


def test_budget_is_filled_though_the_first_urls_of_a_sitemap_are_dead():
    def answer(url):
        return page() if url.endswith("/") or int(url.rpartition("p")[2]) > 1200 else error(404)

    assert len(Simulation(large_site(1, 1300), answer).start(max_pages=5).run().pages) == 5


def test_resume_with_no_budget_reads_the_rest():
    run = Simulation(large_site(2, 1100), lambda url: page()).start(max_pages=50, delay=1).run(seconds=20)
    run.stop().run(seconds=1).rebuild().start().run()
    assert (len(run.pages), run.summary.skipped) == (2201, 0)


@pytest.mark.parametrize("seed", range(3))
def test_kills_do_not_starve_a_budget_of_sitemaps(seed):
    run = crashing(Simulation(large_site(30, 2), lambda url: page()).start(max_pages=20), seed)
    assert len({event.id for event in run.of(Page)}) == 20


class Endless(dict):
    """Each sitemap names three more, and each frame holds three more."""

    def get(self, url):
        assert len(self) < 1000, "the crawl does not end"
        self[url] = None
        more = [f"{url}{letter}" for letter in "abc"]
        if "sitemap" in url:
            return sitemap(children=more)
        return None if url.endswith((".txt", ".ico")) else page(frames=more)


@pytest.mark.parametrize("options", [{}, {"max_pages": 5}])
def test_endless_sitemap_indexes_and_frames_are_cut(options):
    run = Simulation({})
    run.site = Endless()
    run.start(max_variants=30, **options).run()
    assert len(run.fetches) < 100
    assert run.failures
    assert all(reason.startswith("crawler trap") for reason in run.failures.values())
