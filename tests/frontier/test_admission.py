from itertools import pairwise

import pytest
from tests.support.simulation import (
    Simulation,
    Slow,
    at,
    crawl,
    error,
    file,
    page,
    redirect,
    robots,
    short,
    sitemap,
)

from flowstone.events.facts import Page, Redirect
from flowstone.events.work import Progress


def redirects(run):
    return {short(event.url): short(event.target) for event in run.of(Redirect)}


def test_spellings_of_one_url_are_fetched_once():
    twins = ["/a/", "/a//", "http://site.test/a/", "/a/#top", "/a/?utm_source=x", "/%61/"]
    run = crawl({"/": page(*twins), "/a/": page("/", *twins)})
    assert (run.asked, run.failures) == (["/", "/a/"], {})


@pytest.mark.parametrize("links", [("/a//", "/a/"), ("/a/", "/a//")])
def test_good_twin_wins_over_a_bad_one(links):
    run = crawl({"/": page(*links), "/a//": error(403), "/a/": page()})
    assert (run.pages, run.failures) == (["/", "/a/"], {})


def test_twin_found_after_a_failure_is_still_tried():
    run = crawl({"/": page("/a", "/late"), "/late": Slow(2, page("/a/")), "/a/": page()})
    assert "/a/" in run.pages


def test_page_that_is_also_named_as_an_image_is_captured():
    assert crawl({"/": page("/b", assets=["/a"]), "/b": page("/a"), "/a": page()}).pages == ["/", "/a", "/b"]


def test_pages_stay_in_the_seeds_folder_and_their_files_come_from_anywhere():
    front = page("a", "/blog/", "//other.test/docs/", assets=["//cdn.test/x.png"])
    run = crawl({"/docs/": front, "/docs/a": page(), "//cdn.test/x.png": file()}, "/docs/")
    assert (run.asked, run.assets) == (["/docs/", "/docs/a"], ["https://cdn.test/x.png"])


def test_exclusion_covers_pages_and_files_but_not_the_seed():
    run = crawl({"/": page("/a", assets=["/x.png"]), "/a": page(), "/x.png": file()}, exclude=("*",))
    assert {short(fetch.url) for fetch in run.fetches} == {"/robots.txt", "/"}


def test_no_assets_keeps_only_pages():
    site = {"/": page("/x.pdf", "/get", assets=["/x.png"]), "/get": file(), "/x.png": file()}
    run = crawl(site, no_assets=True)
    assert (run.asked, run.assets, run.failures) == (["/", "/get"], [], {})


@pytest.mark.parametrize("seed", ["/d/a#part", "/d/a?q=%7e%2f%20", "/caf%c3%a9/", "/a b/é", "/100%/"])
def test_seed_is_fetched_however_it_is_spelled(seed):
    run = Simulation({}, lambda url: page("next")).start(seed).run()
    assert len(run.pages) == 2


def test_scope_follows_the_seed_to_its_www_twin():
    www = "https://www.site.test"
    leaves = [f"{www}/{name}" for name in "abcd"]
    run = crawl({"/": redirect(www), www: page(*leaves)} | dict.fromkeys(leaves, page()))
    assert run.pages == [f"{www}/", *leaves]
    assert "www.site.test/*" in run.of(Progress)[-1].notes[0]


def test_seed_that_redirects_twice_leads_to_its_final_page():
    site = {"/a/": redirect("/b/"), "/b/": redirect("/c/"), "/c/": page("x", "/b/y"), "/c/x": page()}
    run = crawl(site | {"/favicon.ico": file()}, "/a/")
    assert redirects(run) == {"/a/": "/b/", "/b/": "/c/"}
    assert (run.pages, run.assets, run.failures) == (["/c/", "/c/x"], ["/favicon.ico"], {})


def test_redirect_out_of_scope_is_recorded_and_not_followed():
    run = crawl({"/": page("/a"), "/a": redirect("/b"), "/b": redirect("//other.test/")})
    assert run.asked == ["/", "/a", "/b"]
    assert redirects(run)["/b"] == "https://other.test/"


def test_redirect_to_a_twin_is_followed():
    run = crawl({"http://site.test/": redirect(at("/")), "/": page()}, "http://site.test/")
    assert (run.pages, run.failures) == (["/"], {})


@pytest.mark.parametrize("chain", [["/a", "/a"], ["/a", "/a/", "/a"], ["/a", "/b", "/c", "/b"]])
def test_redirect_loop_is_reported_once(chain):
    hops = {source: redirect(target) for source, target in pairwise(chain)}
    run = crawl({"/": page("/a")} | hops)
    assert list(run.failures.values()) == ["redirect loop"]
    assert len(run.asked) < 10


def test_endless_redirects_are_cut():
    run = Simulation({}, lambda url: redirect(url + "x")).start().run()
    assert list(run.failures.values()) == ["more than 20 redirects"]


def test_one_round_trip_for_a_cookie_is_no_loop():
    run = crawl({"/": [redirect("//login.test/in"), page("/a")], "//login.test/in": redirect(at("/"))})
    assert (run.pages, list(run.failures)) == (["/"], ["/a"])


def test_sitemaps_add_unlinked_pages_in_scope_and_a_bad_child_harms_nothing():
    site = {
        "/robots.txt": robots("Sitemap: /index.xml"),
        "/index.xml": sitemap(children=["/gone.xml", "/one.xml", "/index.xml"]),
        "/one.xml": sitemap("/d/orphan", "/elsewhere"),
        "/d/": page(),
        "/d/orphan": page(),
    }
    run = crawl(site, "/d/")
    assert (run.asked, run.failures) == (["/d/", "/d/orphan"], {"/gone.xml": "HTTP 404"})


@pytest.mark.parametrize(("options", "count"), [({}, 2), ({"no_sitemaps": True}, 1), ({"max_depth": 5}, 1)])
def test_sitemap_is_looked_for_at_its_usual_place(options, count):
    assert len(crawl({"/": page(), "/sitemap.xml": sitemap("/a"), "/a": page()}, **options).pages) == count


@pytest.mark.parametrize(
    ("links", "most", "reason"),
    [
        (lambda url: ["down/"], 5, "one folder deeper"),
        (lambda url: ["a/x.html", "b/x.html"], 20, "one folder deeper"),
        (lambda url: [f"/cal?y={int(url.partition('=')[2] or 0) + 1}"], 35, "variants of itself"),
        (lambda url: [f"/cal/{int(url.rpartition('/')[2] or 0) + 1}"], 35, "numbered pages"),
        (lambda url: ["?q=%2F" + url.partition("=")[2].replace("%", "%25")], 8, "ever longer query"),
    ],
)
def test_endless_site_ends_with_one_report(links, most, reason):
    run = Simulation({}, lambda url: page(*links(url))).start(max_variants=30).run()
    (reported,) = run.failures.values()
    assert reason in reported
    assert len(run.pages) <= most


def test_real_repeated_segment_is_no_trap():
    run = crawl({"/": page("a/"), "/a/": page("a/"), "/a/a/": page("a/"), "/a/a/a/": page()})
    assert (len(run.pages), run.failures) == (4, {})


def test_long_list_of_queries_on_another_page_is_no_trap():
    items = [f"/item?id={number}" for number in range(20)]
    assert len(crawl({"/": page(*items)} | dict.fromkeys(items, page()), max_variants=5).pages) == 21


def test_overlong_url_is_reported_and_not_asked_for():
    run = crawl({"/": page("/" + "x" * 9000)})
    assert (run.asked, list(run.failures.values())) == (["/"], ["the URL is longer than 8000 characters"])


def test_each_seed_has_its_own_scope():
    site = {"/a/": page("1", "/b/2"), "/a/1": page(), "/b/": page("1", "/c/"), "/b/1": page()}
    assert sorted(crawl(site, "/a/", "/b/").asked) == ["/a/", "/a/1", "/b/", "/b/1"]


def test_narrow_seed_hides_nothing_from_a_wide_one():
    site = {"/": page("/api/"), "/guide": page(), "/old": page()}
    site |= {"/api/": page("/guide", "moved"), "/api/moved": redirect("/old")}
    assert crawl(site, "/api/", "/").pages == ["/", "/api/", "/guide", "/old"]


def test_one_sitemap_serves_every_seed_of_its_site():
    paths = ["/a/", "/a/orphan", "/b/", "/b/orphan"]
    run = crawl(dict.fromkeys(paths, page()) | {"/sitemap.xml": sitemap(*paths)}, "/a/", "/b/")
    assert run.pages == paths


def test_only_a_private_seed_opens_private_addresses():
    inner = "https://inner.test/"
    site = {"/": page(), inner: page(), "/sitemap.xml": sitemap(inner + "admin")}
    run = crawl(site, "/", inner, private=(inner,))
    assert all(fetch.allow_private == fetch.url.startswith(inner) for fetch in run.fetches)
    assert sorted(run.asked) == ["/", inner]


def test_refused_seed_is_reported_and_the_others_go_on():
    inner = "http://10.0.0.1/a/"
    run = crawl({"/b/": page()}, inner, f"{inner}too", "/b/", refused={inner: "private"})
    assert (run.asked, run.failures) == (["/b/"], {inner: "private", f"{inner}too": "private"})


def test_page_names_its_referrer_and_depth():
    last = crawl({"/": page("/a"), "/a": page("/b"), "/b": page()}).of(Page)[-1]
    assert (last.url, last.referrer, last.depth) == (at("/b"), at("/a"), 2)
