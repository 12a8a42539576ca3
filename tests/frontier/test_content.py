"""What the frontier makes of real markup: nofollow, duplicates, queries, series and overlong fields."""

import itertools
import random
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from tests.support.simulation import Html, Simulation, Slow, at, crashing, crawl, error, redirect, short

from flowstone.events import codec
from flowstone.events.facts import Page, Redirect
from flowstone.events.work import Failed, Progress, Redirected

NOFOLLOW = "<meta name=robots content='noindex, nofollow'>"


def links(*hrefs):
    return "".join(f"<a href='{href}'>link</a>" for href in hrefs)


def query(url):
    return dict(parse_qsl(urlsplit(url).query))


def prose(seed):
    chance = random.Random(str(seed))
    return "<p>" + " ".join("".join(chance.choices("bcdfgaeiou", k=6)) for _ in range(5)) + "</p>"


def redirects(run):
    return {short(event.url): short(event.target) for event in run.of(Redirect)}


def generated(answer, *seeds, **options):
    return Simulation({}, answer).start(*seeds, **options).run()


@pytest.mark.parametrize(
    ("page", "is_followed"),
    [
        ("<a rel='noopener NoFollow' href=/x>", False),
        ("<area rel=nofollow href=/x>", False),
        ("<a rel=nofollow href=/x></a><a href=/x#top>", True),
        ("<a rel='nofollow next' href=/x>", True),
        ("<link rel=next href=/x><a rel=nofollow href=/x>", True),
        (NOFOLLOW + links("/x"), False),
        (NOFOLLOW + "<a rel=next href=/x>", True),
        (NOFOLLOW + "<meta http-equiv=refresh content='0;url=/x'>" + links("/x"), True),
        ("<meta name=ROBOTS content=NONE>" + links("/x"), False),
        ("<meta name=robots content='noindex, max-image-preview: none'>" + links("/x"), True),
        ("<meta name=googlebot content=nofollow>" + links("/x"), True),
        (Html(links("/x"), (("X-Robots-Tag", "noarchive"), ("X-Robots-Tag", "nofollow"))), False),
        (Html(links("/x"), (("X-Robots-Tag", "otherbot: noindex, nofollow"),)), True),
        (Html(links("/x"), (("X-Robots-Tag", "flowstone: nofollow"),)), False),
    ],
)
def test_nofollow_link_is_left_and_counted(page, is_followed):
    run = crawl({"/": links("/a"), "/a": page, "/x": "x"})
    assert ("/x" in run.asked) == is_followed
    assert run.summary.nofollow == (not is_followed)


def test_seed_leads_on_but_not_to_its_edit_page_or_its_decoys():
    front = NOFOLLOW + links("/a") + "<a rel=nofollow href=/?do=edit></a><a rel=nofollow hidden href=/maze>"
    run = crawl({"/old": redirect("/"), "/": front, "/a": "<a rel=nofollow href=//other.test/>"}, "/old")
    assert (run.asked, run.summary.nofollow) == (["/old", "/", "/a"], 2)


def test_nofollow_page_keeps_its_files():
    run = crawl({"/": links("/a"), "/a": NOFOLLOW + "<iframe src=/frame></iframe>", "/frame": "in"})
    assert run.pages == ["/", "/a", "/frame"]


@pytest.mark.parametrize("delays", [(1, 2), (2, 1)])
def test_one_plain_link_is_enough_whenever_it_comes(delays):
    a, b = Slow(delays[0], "<a rel=nofollow href=/x>"), Slow(delays[1], links("/x"))
    run = crawl({"/": links("/a", "/b"), "/a": a, "/b": b, "/x": "x"})
    assert ("/x" in run.pages, run.summary.nofollow) == (True, 0)


def test_robots_tags_can_be_ignored():
    site = {"/": "<a rel=nofollow href=/a>", "/a": NOFOLLOW + links("/b"), "/b": "b"}
    assert crawl(site, no_robots_tags=True).pages == ["/", "/a", "/b"]


@pytest.mark.parametrize("order", list(itertools.permutations(["/a", "/a/", "/a/index.html"])))
def test_twins_that_differ_are_all_kept(order):
    site = {path: f"This is {path}" for path in [*order, "/index.html"]}
    run = crawl(site | {"/": links(*order, "/index.html")})
    assert run.pages == sorted(["/", *site])
    assert len({page.id for page in run.of(Page)}) == 5


def test_twins_that_are_the_same_are_one_page():
    def same(token):
        return f"<meta name=csrf-token content={token}><img src=x.png>" + links("child")

    site = {"/": links("/a/", "/a"), "/a/": same(1), "/a": same(2), "/a/child": "child"}
    run = crawl(site)
    assert (run.pages, list(run.failures), redirects(run)) == (["/", "/a/", "/a/child"], ["/a/x.png"], {})


def test_twin_of_a_redirect_is_kept():
    run = crawl({"/": links("/a", "/a/"), "/a": redirect("/b"), "/a/": "own", "/b": "b"})
    assert run.pages == ["/", "/a/", "/b"]


def test_twins_may_both_be_seeds():
    assert crawl({"/a": "one", "/a/": "two"}, "/a", "/a/").pages == ["/a", "/a/"]


def test_twin_that_could_not_be_compared_is_a_failure():
    assert crawl({"/": links("/a", "/a/"), "/a": "one", "/a/": error(503)}).failures == {"/a/": "HTTP 503"}


@pytest.mark.parametrize("delay", [0.01, 2])
def test_queries_that_give_the_same_page_are_one_page(delay):
    site = {"/": links("/a?from=top", "/a", "/a?v=2"), "/a": Slow(delay, "A"), "/a?from=top": "A"}
    run = crawl(site | {"/a?v=2": "Another"})
    assert (run.pages, redirects(run)) == (["/", "/a", "/a?v=2"], {"/a?from=top": "/a"})


def test_parameter_that_never_matters_stops_costing_requests():
    paths = [f"/{name}" for name in "abcdefghijklmnopqrst"]

    def answer(url):
        path = urlsplit(url).path
        return prose(path) + links(*paths, *(f"{other}?from={path[1:]}{other[1:]}" for other in paths))

    run = generated(answer)
    assert (run.pages, run.failures, len(redirects(run))) == (["/", *paths], {}, 21 * 20)
    assert len(run.asked) < 150
    assert run.of(Progress)[-1].notes == ("?from= has changed no page, so more such links are not fetched",)


def test_late_translation_is_not_lost():
    paths = [f"/{name}" for name in "abcdefghijklmnopqrst"]
    languages = ["de", "es", "fr", "it", "ja", "nl", "pl", "pt"]
    site = {f"{path}?lang={language}": prose(path) for path in paths for language in languages}
    site = {path: prose(path) for path in paths} | site | {"/t?lang=pt": "Traduzido"}
    assert crawl(site | {"/": links(*site)}).pages == ["/", *paths, "/t?lang=pt"]


def test_live_id_after_many_dead_ones_is_not_lost():
    site = dict.fromkeys(["/view", *(f"/view?id={n}" for n in range(200))], "No such item")
    site |= {"/view?id=200": "A lamp"}
    assert crawl(site | {"/": links(*site)}).pages == ["/", "/view", "/view?id=200"]


def test_parameter_that_matters_for_a_few_pages_loses_none():
    paths = [f"/list{number}x" for number in range(30)]

    def answer(url):
        path, number = urlsplit(url).path, query(url).get("page", "1")
        if path == "/":
            return links(*(f"{each}{tail}" for each in paths for tail in ("", "?page=1", "?page=2")))
        return prose((path, number if path == paths[-1] else "1"))

    assert generated(answer).pages == sorted(["/", *paths, f"{paths[-1]}?page=2"])


@pytest.mark.parametrize("form", ["/list?page={}", "/list/{}/"])
def test_long_list_goes_on_while_it_brings_new_content(form):
    site = {form.format(n): prose(n) + links(form.format(min(n + 1, 1049))) for n in range(1050)}
    run = crawl(site, form.format(0), scope_prefix="/")
    assert (len(run.pages), run.failures) == (1050, {})


def test_wiki_under_one_path_is_captured_whole():
    def answer(url):
        number = int(query(url).get("title", "T0")[1:])
        others = [n % 700 for n in (2 * number + 1, 2 * number + 2, number * 37)]
        return prose(number) + links(*(f"index.php?title=T{other}" for other in others))

    run = generated(answer, "/index.php?title=T0", max_variants=20)
    assert (len(run.pages), run.failures) == (700, {})


def calendar(url):
    month = int(query(url).get("m", 24000))
    name = ["January", "February", "March", "April", "May", "June"][month % 6]
    days = "".join(f"<td>{day}" for day in range(1, 29 + month % 3))
    return f"<h1>{name} {month // 6}</h1><table>{days}</table>" + links(f"?m={month - 1}", f"?m={month + 1}")


def facets(url):
    chosen = query(url)
    shown = [item for item in range(40) if all(hash((item, int(name[1:]))) % 4 for name in chosen)]
    more = [f"?{urlencode(chosen | {f'f{n}': 'on'})}" for n in range(12) if f"f{n}" not in chosen]
    return f"<h1>Lamps: {' '.join(chosen)}</h1>" + "".join(map(prose, shown)) + links(*more)


def token(url):
    return "".join(random.Random(url).choices("abcdefgh", k=16))


@pytest.mark.parametrize(
    ("answer", "most"),
    [
        (calendar, 40),
        (facets, 60),
        (lambda url: "Home" + links(f"/?visit={token(url)}", f"/?visit={token(url)}x"), 40),
        (lambda url: prose(url) + links(f"?n={int(query(url).get('n', 0)) + 1}"), 220),
        (lambda url: prose(url) + links(f"?w={token(url)}", f"?w={token(url)}x"), 220),
    ],
)
def test_trap_ends_and_says_so(answer, most):
    run = generated(answer, max_variants=20)
    assert len(run.asked) <= most
    assert all(reason.startswith("crawler trap") for reason in run.failures.values())
    assert run.failures


def test_session_ids_are_seen_through():
    run = generated(lambda url: urlsplit(url).path + links(f"/a?sid={token(url)}", f"/b?sid={token(url)}"))
    assert ([page.partition("?")[0] for page in run.pages], run.failures) == (["/", "/a", "/b"], {})
    assert len(run.asked) < 10


@pytest.mark.parametrize("seed", range(4))
def test_kills_change_no_verdict(seed):
    site = {"/": links("/a", "/a/", "/b/", "/b", "/c", "/c?x=1", "/c?x=2", "/list?p=0", "/d")}
    site |= {"/a": "one", "/a/": "two", "/b": "b", "/b/": "b", "/c": "c", "/c?x=1": "c", "/c?x=2": "other"}
    site |= {f"/list?p={n}": prose(n) + links(f"?p={min(n + 1, 19)}") for n in range(20)}
    site |= {"/d": "<a rel=nofollow href=/edit></a><a rel=nofollow href=/c></a>"}
    run = crashing(Simulation(site).start(max_variants=5), seed)
    assert set(run.pages) == set(site) - {"/b", "/c?x=1"}
    assert (redirects(run), run.failures, run.events[-1].nofollow) == ({"/c?x=1": "/c"}, {}, 1)


@pytest.mark.parametrize(
    "answer",
    [
        "<title>" + "word " * 300_000,
        Html("moved", (("refresh", "0;url=/" + "x" * 1_200_000),)),
        Html("page", (("x-long", "x" * 1_200_000), ("content-type", "text/html;charset=" + "x" * 1_200_000))),
        Failed(reason="x" * 1_200_000, retry=False),
        Redirected(status=302, target=at("/" + "x" * 1_200_000)),
    ],
    ids=["title", "refresh", "headers", "reason", "target"],
)
def test_no_site_can_make_a_fact_too_large(answer):
    run = crawl({"/": answer})
    assert run.pages or run.failures
    assert max(len(codec.encode(event)) for event in run.events) < 50_000
