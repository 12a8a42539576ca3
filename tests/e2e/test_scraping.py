"""Rules that ask, page, click and expect: in a crawl, in `rules run` and in a replay."""

import base64
import json
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from tests.support.command import eventually
from tests.support.site import Reply, Site
from warcio.archiveiterator import ArchiveIterator

from flowstone.client.rules import run_rules
from flowstone.fetch.page import FetchError
from flowstone.settings import Settings

ROOT = Path(__file__).parents[2]
SHOP = ROOT / "examples/lampshop"
LEAN = ("--no-archive", "--no-digests", "--no-memory")
CURSOR = {
    "request": {"json": {"q": "é"}, "headers": {"X-Shop": "north"}},
    "next": {"json": "after", "into": "json.page.after"},
    "item": {"json": "hits[*]"},
    "fields": {"n": {"json": "n", "type": "int"}},
}
CARDS = {"item": ".card", "fields": {"n": {"type": "int"}}}


def data(value, **more):
    return Reply(json.dumps(value), **{"media_type": "application/json"} | more)


def api(following):
    """`following` gives the cursor that comes after a page's own."""

    def answer(request):
        if request.method != "POST" or request.headers["X-Shop"] != "north":
            return Reply(status=405)
        at = json.loads(request.body).get("page", {}).get("after", 0)
        return data({"hits": [{"n": 2 * at}, {"n": 2 * at + 1}], "after": following(at)})

    return answer


def records(user, crawl_id):
    found = user.rows("select data from records where crawl_id = ?", crawl_id)
    return sorted((json.loads(row) for (row,) in found), key=lambda row: list(map(str, row.values())))


def written(folder, rule):
    (folder / "job.json").write_text(json.dumps(rule))
    return folder / "job.json"


@pytest.fixture(params=["crawl", "rules run"])
def scrape(request, up, tmp_path):
    """Gives the rows, and all that is said of the run."""

    def crawl(rule, url, is_short=False):
        done = up.run("crawl", url, "--rules", written(tmp_path, rule), *LEAN, "--json", status=3 * is_short)
        return records(up, json.loads(done.stdout)["crawl_id"]), done.stderr

    def run(rule, url, is_short=False):
        done = run_rules(Settings.load(), rule, url, heal=False)
        assert bool(done.missing or done.shortfalls) == is_short
        rows = [{name: value for name, value in row.items() if name[0] != "_"} for row in done.rows]
        return sorted(rows, key=lambda row: list(map(str, row.values()))), "\n".join(
            done.report + done.warnings
        )

    def either(*arguments, **options):
        rows, said = (crawl if request.param == "crawl" else run)(*arguments, **options)
        return SimpleNamespace(rows=rows, said=said, numbers=sorted(row.get("n", 0) for row in rows))

    return either


def test_the_example_shop_gives_the_same_rows_live_in_a_replay_and_from_its_warc(up):
    manual = (ROOT / "docs/extract.md").read_text()
    assert all(rule.read_text() in manual for rule in (SHOP / "rules").iterdir())
    with subprocess.Popen([sys.executable, SHOP / "shop.py", "0"], stdout=subprocess.PIPE, text=True) as shop:
        try:
            home = shop.stdout.readline().strip()
            seeds = f"{home}api/search", f"{home}sale"
            crawl_id = up.crawl(*seeds, "--rules", SHOP / "rules", "-o", "lamps.zim")["crawl_id"]
        finally:
            shop.kill()
    live = records(up, crawl_id)
    assert len(live) == 23 + 12
    assert {
        "id": 9,
        "name": "Pendant lamp 9",
        "shop": "north",
        "sku": "L-009",
        "price": 42.5,
        "stock": 2,
    } in live
    assert {"name": "Reading lamp 23", "price": 72.5} in live
    sql = "select count(*), max(price), min(currency) from structured where type = 'Product' and crawl_id = ?"
    assert up.rows(sql, crawl_id) == [(23, 77.5, "EUR")]
    assert up.rows("select count(_captured_at) from records_lamps where _crawl_id = ?", crawl_id) == [(23,)]
    up.run("replay", crawl_id)
    assert records(up, crawl_id) == live
    assert up.rows("select distinct derivation = crawl_id from records where crawl_id = ?", crawl_id) == [
        (False,)
    ]

    up.run("export", crawl_id, "-o", "lamps.warc")
    with (up.folder / "lamps.warc").open("rb") as file:
        asked = [
            (each.rec_headers["WARC-Target-URI"], json.loads(each.content_stream().read()).get("cursor"))
            for each in ArchiveIterator(file)
            if each.rec_type == "request"
        ]
    cursors = [None, *(base64.b64encode(b"%d" % n).decode() for n in (5, 10, 15, 20))]
    assert sorted(asked, key=str) == sorted(((seeds[0], each) for each in cursors), key=str)
    imported = json.loads(up.run("import", "lamps.warc", "--json").stdout)["crawl_id"]
    up.run("replay", imported, "--rules", SHOP / "rules/lamps.yaml")
    assert records(up, imported) == [row for row in live if "sku" in row]


def test_kill_in_the_middle_of_the_pages_loses_and_doubles_no_row(attached):
    answer, may_go_on = api(lambda at: at + 1 if at < 9 else None), threading.Event()

    def held(request):
        if b":5}" in request.body:
            may_go_on.wait(60)
        return answer(request)

    with Site({"/api": held}) as site:
        command = "crawl", site.url("/api"), "--rules", written(attached.folder, CURSOR), *LEAN, "--json"
        with attached.start(*command) as first:
            eventually(lambda: any(b":5}" in each.body for each in site.requests))
            for process in (*psutil.Process(first.pid).children(recursive=True), first):
                process.kill()
        may_go_on.set()
        done = attached.run(*command)
    assert "Resuming" in done.stderr
    assert sorted(row["n"] for row in records(attached, json.loads(done.stdout)["crawl_id"])) == list(
        range(20)
    )


@pytest.mark.parametrize(
    "following", [lambda at: min(at + 1, 2), lambda at: at % 2 + 1], ids=["same", "earlier"]
)
def test_cursor_that_repeats_is_the_end(scrape, following):
    with Site({"/api": api(following)}) as site:
        found = scrape(CURSOR, site.url("/api"))
    assert found.numbers == list(range(6)) and site.paths.count("/api") == 3
    assert "pagination stopped: the cursor came before" in found.said


def test_cursor_that_never_ends_stops_short_with_the_reason(scrape):
    def answer(request):
        at = json.loads(request.body).get("page", {}).get("after", 0)
        return data({"hits": [{"n": at}] * (at < 2), "after": at + 1})

    with Site({"/api": answer}) as site:
        found = scrape(CURSOR, site.url("/api"), is_short=True)
    assert found.numbers == [0, 1] and "3 pages in a row brought nothing new" in found.said


def test_new_items_for_ever_stop_at_the_limit(up, tmp_path):
    with Site({"/api": api(lambda at: at + 1)}) as site:
        arguments = "--rules", written(tmp_path, CURSOR), "--max-variants", 1, *LEAN
        assert "no end after 10 pages" in up.run("crawl", site.url("/api"), *arguments, status=3).stderr


def test_page_that_fails_in_the_middle_makes_the_run_short(scrape):
    answer = api(lambda at: at + 1)
    with Site({"/api": lambda asked: Reply(status=400) if b":2}" in asked.body else answer(asked)}) as site:
        found = scrape(CURSOR, site.url("/api"), is_short=True)
    assert found.numbers == list(range(4)) and "HTTP 400" in found.said


def test_counted_form_pages_end_at_a_404_and_follow_a_307(scrape):
    def answer(request):
        form = parse_qs(request.body.decode())
        number = int(form.get("p", [1])[0])
        return f"<p class=card>{number}" if number < 4 and form["q"] == ["a b&c"] else Reply(status=404)

    rule = CARDS | {"request": {"form": {"q": "a b&c"}}, "next": {"into": "form.p"}}
    with Site({"/old": Reply(status=307, headers={"Location": "/new"}), "/new": answer}) as site:
        found = scrape(rule, site.url("/old"))
    assert found.numbers == [1, 2, 3] and "HTTP 404" not in found.said


def test_post_and_its_headers_never_go_to_another_site(scrape):
    with (
        Site({"/in": data({"hits": [{"n": 1}]})}, host="127.0.0.2") as other,
        Site({"/api": Reply(status=307, headers={"Location": other.url("/in")})}) as site,
    ):
        scrape(CURSOR | {"next": {"json": "after", "into": "query.c"}}, site.url("/api"))
    assert "/in" in other.paths
    assert {(each.method, each.body, each.headers["X-Shop"]) for each in other.requests} == {
        ("GET", b"", None)
    }


def test_link_header_is_followed_by_itself_under_any_content_type(scrape):
    def answer(request):
        at = int(parse_qs(urlsplit(request.path).query).get("page_token", [0])[0])
        link = (
            {"Link": f'</v1?page_token=0>; rel="first", </v1?page_token={at + 1}>; rel="next"'}
            if at < 2
            else {}
        )
        return data([{"n": at}], headers=link, media_type=("text/html", "text/plain", "text/javascript")[at])

    with Site({"*": answer, "/robots.txt": ""}) as site:
        found = scrape({"match": "/v1", "item": "$[*]", "fields": CURSOR["fields"]}, site.url("/v1"))
    assert found.numbers == [0, 1, 2]


def test_row_whose_detail_page_fails_has_nulls_and_is_counted(scrape):
    routes = {
        "/list/": "".join(f"<p class=card><a href=/p/{n}>{n}</a>" for n in (1, 2, 3))
        + "<a href=/list/other></a>",
        "/p/1": "<b>one</b><p class=card><a href=/p/9>9</a>",
        "/p/2": Reply(status=301, headers={"Location": "/p/two"}),
        "/p/two": "<b>two</b>",
    }
    with Site(routes) as site:
        found = scrape(CARDS | {"detail": {"link": "a", "fields": {"word": "b"}}}, site.url("/list/"))
    assert found.rows == [{"n": 1, "word": "one"}, {"n": 2, "word": "two"}, {"n": 3, "word": None}]
    assert "the detail page of 1 row is missing" in found.said and "HTTP 404" in found.said
    assert not {"/p/9", "/list/other"} & set(site.paths)


def test_run_that_falls_short_of_expect_says_of_what(scrape):
    fields = {"n": {"selector": "i", "type": "int", "required": True}, "word": "b"}
    rule = {"item": "p", "fields": fields, "expect": {"min_rows": 3, "filled": {"word": 0.9}}}
    with Site({"/": "<p><i>1</i><b>a</b><p><i>2</i><p><b>c</b>"}) as site:
        found = scrape(rule, site.url(), is_short=True)
    assert found.numbers == [1, 2]
    assert (
        "has 2 rows, and expects 3" in found.said and '"word" in 2 of 3 rows, and expects 90%' in found.said
    )


def test_crawl_short_of_expect_stays_suspect_and_removes_nothing_until_accepted(up, tmp_path):
    rule = written(tmp_path, CARDS | {"expect": {"min_rows": 4}})
    pages = {f"/{n}": f"<title>{n}</title><p class=card>{n}" for n in range(4)}
    with Site(pages | {"/": "".join(f"<a href={path}>x</a>" for path in pages)}) as site:
        arguments = site.url(), "--rules", rule, *LEAN
        up.crawl(*arguments)
        site.routes["/"] = site.routes["/"].replace("/3", "/2")
        short = [up.crawl(*arguments, status=3) for _ in range(2)]
        accepted = up.crawl(*arguments, "--accept")
    assert [each["state"] for each in (*short, accepted)] == ["suspect", "suspect", "finished"]
    assert up.rows("select crawl_id from removals where url = ?", site.url("/3")) == [(accepted["crawl_id"],)]


FILTERED = """<!doctype html><h1>Lamps</h1><input id=q><select><option>any<option value=o>odd</select>
<button>Show all</button><main id=main><p class=card>100</main><script>
let next = 0;
const more = async () => {
  const odd = document.querySelector("select").value, found = await fetch(`/api/${q.value}?at=${next++}`);
  const cards = (await found.json()).hits.filter(({ n }) => odd != "o" || n % 2);
  for (const { n } of cards) main.innerHTML += `<p class=card style="height:900px">${n}`;
};
document.querySelector("button").onclick = () => setTimeout(async () => {
  main.replaceChildren();
  fetch("OTHER", { method: "POST", mode: "no-cors" }).catch(() => {});
  await more();
  onscroll = () => scrollY + innerHeight > document.body.offsetHeight - 5 && next < 8 && more();
}, 300);
</script>"""


def test_actions_fill_select_click_and_scroll_and_a_rule_reads_what_the_page_fetched(scrape):
    actions = [
        {"fill": "#q", "value": "desk"},
        {"select": "select", "value": "odd"},
        {"click": {"text": "show all"}},
    ]
    actions += [{"wait": "//p[@style]"}, {"scroll": "end", "repeat": True}]
    answers = {f"/api/desk?at={at}": data({"hits": [{"n": 2 * at}, {"n": 2 * at + 1}]}) for at in range(8)}
    with (
        Site(host="127.0.0.2") as other,
        Site(answers | {"/": FILTERED.replace("OTHER", other.url())}) as site,
    ):
        shown = scrape(CARDS | {"actions": actions}, site.url())
        site.routes["/"] = (
            site.routes["/"].replace("<input id=q>", "<input id=q value=desk>") + "<script>more()</script>"
        )
        rule = {"match": "/api/*", "item": CURSOR["item"], "fields": CURSOR["fields"]}
        site.routes["/"] = site.routes["/"].replace("<p class=card>100", "")
        fetched = scrape(rule, site.url())
    assert shown.numbers == list(range(1, 16, 2)) and other.requests == []
    assert fetched.numbers == [0, 1]


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ({"click": "a", "repeat": True}, "action 1 (click a): it leads to another page"),
        ({"click": "button"}, "action 1 (click button): it sends a form by POST"),
        ({"fill": "p", "value": "x"}, "action 1 (fill p): "),
        ({"wait": ".absent"}, "action 1 (wait .absent): it was not ready within"),
    ],
)
def test_action_that_cannot_be_done_fails_the_page(action, reason):
    with (
        Site(
            {"/": "<p class=card>1</p><a href=/2>next</a><form method=post><button>Go</button></form>"}
        ) as site,
        pytest.raises(FetchError) as error,
    ):
        run_rules(Settings.load(), CARDS | {"actions": [action]}, site.url(), heal=False, timeout=1)
    assert reason in str(error.value) and {each.method for each in site.requests} == {"GET"}


def test_list_too_long_for_an_event_is_one_crawl_with_a_series_of_its_own(up, tmp_path):
    with Site(
        {"*": lambda request: f"<p class=card>{request.path[1:].partition('/')[0]}", "/robots.txt": ""}
    ) as site:
        urls = [site.url(f"/{n}/{'x' * 1900}") for n in range(140)]
        (listing := tmp_path / "urls.txt").write_text("\n".join(urls))
        arguments = "--seeds", listing, "--rules", written(tmp_path, CARDS), "--no-sitemaps", *LEAN
        first = up.crawl(*arguments)["crawl_id"]
        assert sorted(row["n"] for row in records(up, first)) == list(range(140))
        assert up.crawl(*arguments, "--continue")["crawl_id"] == first
        assert "no finished crawl" in up.run("crawl", urls[0], "--continue", status=2).stderr
