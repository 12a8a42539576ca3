"""`crawl --rules`: rows in the topic and the tables, and healing from one crawl to the next."""

import json
from functools import partial

import pytest
from tests.extract.test_repairs import AFTER, BEFORE, PRICES, RULE
from tests.support.command import eventually
from tests.support.shop import REMOVED, RULES, Shop
from tests.support.site import Reply, Site

QUICK = ("--no-archive", "--no-assets")


@pytest.fixture
def rules(tmp_path):
    for name, text in RULES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def rows(up, crawl_id, rule):
    found = up.rows("select data, healed from records where crawl_id = ? and rule = ?", crawl_id, rule)
    return ordered(json.loads(data) for data, _ in found), {healed for _, healed in found}


def ordered(dicts):
    return sorted(dicts, key=lambda row: (row["title"], row["price"]))


@pytest.mark.parametrize("design", ["cards", "hashed"])
def test_redesigned_shop_gives_every_row_with_the_removed_field_null_and_reported(up, rules, design):
    old, new = Shop("classic"), Shop(design)
    with Site(old.routes()) as site:
        origin = site.url("")
        first = up.crawl(site.url("/shop/"), "--rules", rules, *QUICK)
        assert rows(up, first["crawl_id"], "listing") == (ordered(old.listing_rows(origin)), {False})
        assert not {"/shop/about", "/sitemap.xml"} & set(site.paths)

        site.routes = new.routes()
        done = up.run("crawl", site.url("/shop/"), "--rules", rules, *QUICK, "--json")
    second = json.loads(done.stdout)["crawl_id"]
    assert rows(up, second, "listing") == (ordered(new.listing_rows(origin)), {True})
    assert rows(up, second, "product") == (ordered(new.product_rows(origin)), {True})
    assert f'"{REMOVED}" stopped matching' in done.stderr and "+item:" in done.stderr
    typed = up.rows("select price, tags from records_listing where crawl_id = ? order by title, 1", second)
    assert typed == [(row["price"], row["tags"]) for row in ordered(new.listing_rows())]


@pytest.mark.long
def test_crawl_and_rules_run_share_fingerprints_and_a_repair_is_an_event_that_a_replay_keeps(up, tmp_path):
    def routes(pages):
        return {"/": "".join(f"<a href=/p/{n}>{n}</a>" for n in range(6))} | {
            f"/p/{n}": p for n, p in enumerate(pages)
        }

    def prices(crawl):
        return up.rows(
            "select price, _healed from records_shop where crawl_id = ? order by _url", crawl["crawl_id"]
        )

    rule = tmp_path / "shop.yaml"
    rule.write_text(f"{RULE}match: /p/*\nkey: [title]\n")
    with Site(routes(BEFORE)) as site:
        crawl = partial(up.crawl, site.url("/"), "--rules", rule, *QUICK)
        first = crawl("--no-heal")
        up.run("rules", "run", rule, *(site.url(f"/p/{n}") for n in range(6)))
        site.routes = routes(AFTER)
        plain, advised, healed = crawl("--no-heal"), crawl("--suggest-repairs"), crawl()
    assert prices(plain) == prices(advised) == [(None, False)] * 6
    assert prices(healed) == [(None, False), *((price, True) for price in PRICES[1:])]
    repairs = "select pages, applied, json_keys(evidence) from repairs where crawl_id = ?"
    assert [up.rows(repairs, each["crawl_id"]) for each in (plain, advised, healed)] == [
        [],
        [(6, False, ["price"])],
        [(6, True, ["price"])],
    ]
    [change] = (
        each
        for each in json.loads(up.run("diff", plain["crawl_id"], healed["crawl_id"], "--json").stdout)
        if "Wool" in each["key"]
    )
    assert change["healed"] == ["price"]
    assert "(healed)" not in up.run("diff", first["crawl_id"], healed["crawl_id"]).stdout  # only sold out
    up.run("replay", healed["crawl_id"])
    assert prices(healed) == [(None, False), *((price, True) for price in PRICES[1:])]
    up.run("rules", "accept", rule)
    up.run("replay", healed["crawl_id"], "--rules", rule)
    assert prices(healed) == [(None, False), *((price, False) for price in PRICES[1:])]


def test_rows_with_one_key_are_counted_as_they_are_stored(up):
    rule = up.folder / "twice.yaml"
    rule.write_text("item: li\nkey: [name]\nfields: {name: b}")
    with Site({"/": "<li><b>A</b><li><b>B</b><li><b>A</b>"}) as site:
        summary = up.crawl(site.url(), "--rules", rule, *QUICK)
    assert (summary["records"], summary["report"][-1]) == (2, 'Left out 1 row whose "key" came before.')


def test_one_command_watches_many_shops_and_reports_each(up, tmp_path):
    rule = "item: li\nkey: [sku]\nfollow: [a.next]\nfields: {sku: b, price: {selector: i, type: float}}"
    (tmp_path / "prices.yaml").write_text(rule)

    def listing(price):
        return lambda request: (
            f"<li><b>A</b><i>{price}</i><li><b>{request.path}</b><i>2</i>"
            + f"<a class=next href='/?p={len(request.path) * 'x'}'>next</a>" * (len(request.path) < 20)
        )

    with Site({"*": listing("1.50")}) as good, Site({"*": listing("ask")}) as bad:
        arguments = (good.url(), bad.url(), "--rules", tmp_path, "--max-variants", 2, *QUICK)
        summary = up.crawl(*arguments)
        strict = up.run("crawl", *arguments, "--strict", status=1)
    sql = "select site, count(*) from records where crawl_id = ? group by all"
    assert dict(up.rows(sql, summary["crawl_id"])) == {f"127.0.0.1:{s.port}": 7 for s in (good, bad)}
    assert {warning.split(": ")[0] for warning in summary["warnings"]} == {f"prices on 127.0.0.1:{bad.port}"}
    assert f'{bad.url()}: rule "prices", field "price": "ask"' in strict.stderr


def test_rule_in_a_seed_reads_json_pages_and_its_rows_reach_the_topic(up, tmp_path):
    rule = {
        "name": "api",
        "item": {"json": "items[*]"},
        "follow": [{"json": "next"}],
        "fields": {"n": {"json": "n", "type": "int"}},
    }
    (tmp_path / "api.json").write_text(json.dumps(rule))
    pages = {"/1": {"items": [{"n": 1}, {"n": 2}], "next": "/2"}, "/2": {"items": [{"n": 3}]}}
    with Site(
        {path: Reply(json.dumps(body), media_type="application/json") for path, body in pages.items()}
    ) as site:
        crawl_id = up.run("publish", site.url("/1"), "--rules", tmp_path, *QUICK).stdout.strip()
        eventually(lambda: up.rows("from crawls where crawl_id = ? and state = 'finished'", crawl_id))
    events = map(json.loads, up.run("tail", "records").stdout.splitlines())
    assert sorted(event["data"]["n"] for event in events if event["crawl_id"] == crawl_id) == [1, 2, 3]
