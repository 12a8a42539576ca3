import csv
import json

import pytest
from tests.support.command import Flowstone
from tests.support.site import Reply, Site

RULE = """\
match: "*/shop/*"
item: div.book
key: [link]
follow: [a.next]
fields:
  title: {selector: h3}
  price: {selector: span.price, type: float}
  link: {selector: a, attr: href, url_join: true}
"""
BOOKS = [("Émile", 12.5), ("Walden Pond", 8.25), ("Moby-Dick", 20.75), ("Middlemarch", 15.5)]
OLD = "<div class=book><h3><a href=/b/{n}>{title}</a></h3><span class=price>£{price:.2f}</span></div>"
NEW = "<article class=c><h2><a href=/b/{n}>{title}</a></h2><p><b class=cost>£{price:.2f}</b></p></article>"


def listing(numbers=range(4), card=OLD, more=""):
    cards = "".join(card.format(n=n, title=BOOKS[n][0], price=BOOKS[n][1]) for n in numbers)
    return f"<meta charset=utf-8><title>Books</title><h1>All books</h1><main>{cards}</main>{more}"


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def books(result):
    return [(row["title"], row["price"]) for row in rows(result)]


@pytest.fixture
def flowstone(tmp_path):
    (tmp_path / "books.yaml").write_text(RULE)
    (tmp_path / "old.html").write_text(listing())
    return Flowstone(tmp_path)


def test_a_saved_file_takes_its_address_from_base_url(flowstone):
    result = flowstone.run("rules", "run", "books.yaml", "old.html", "--base-url", "http://a.test/shop/")
    assert rows(result)[0] == {
        "title": "Émile",
        "price": 12.5,
        "link": "http://a.test/b/0",
        "_rule": "books",
        "_url": "http://a.test/shop/",
    }
    assert "books on a.test: 4 rows" in result.stderr
    other = flowstone.run("rules", "run", "books.yaml", "old.html", "--base-url", "http://a.test/blog/")
    assert not other.stdout and 'Check "match"' in other.stderr


def test_a_redesigned_page_is_healed_from_the_run_before(flowstone):
    (flowstone.folder / "new.html").write_text(listing(card=NEW))
    assert books(flowstone.run("rules", "run", "books.yaml", "old.html")) == BOOKS
    assert not flowstone.run("rules", "run", "books.yaml", "new.html", "--no-heal").stdout
    healed = flowstone.run("rules", "run", "books.yaml", "new.html")
    assert books(healed) == BOOKS
    assert all("price" in row["_healed"] for row in rows(healed))
    assert "-item: div.book\n+item: " in healed.stderr


def test_follow_walks_each_allowed_page_once(flowstone):
    links = "".join(
        f"<a class=next href={to}>more</a>" for to in ("1", "2", "secret", "gone", "old", "cut.json")
    )
    routes = {
        "/robots.txt": "User-agent: *\nDisallow: /shop/secret",
        "/shop/1": listing([0, 1], more=links),
        "/shop/2": listing([1, 2, 3], more=links),
        "/shop/cut.json": "[1,",
        "/shop/old": Reply(status=301, headers={"Location": "/shop/2"}),
    }
    with Site(routes) as site:
        command = ("rules", "run", "books.yaml", site.url("/shop/1"), "--follow")
        result = flowstone.run(*command)
        assert books(result) == BOOKS
        assert "5 rows from 2 pages" in result.stderr and "HTTP 404" in result.stderr
        assert "/shop/secret" not in site.paths and site.paths.count("/shop/1") == 1
        limited = flowstone.run(*command, site.url("/shop/gone"), "--max-pages", 1, "-o", "a.csv", status=3)
    assert "5 links not followed" in limited.stderr
    with (flowstone.folder / "a.csv").open() as file:
        assert [row["price"] for row in csv.DictReader(file)] == ["12.5", "8.25"]


def test_strict_names_the_value_and_keeps_the_old_output(flowstone):
    (flowstone.folder / "bad.html").write_text(listing().replace("£8.25", "ask us"))
    (out := flowstone.folder / "out.json").write_text("kept")
    error = flowstone.run("rules", "run", "books.yaml", "bad.html", "--strict", "-o", out, status=1).stderr
    assert all(part in error for part in ("bad.html", '"price"', '"ask us"'))
    assert out.read_text() == "kept"


def test_a_suggested_rule_validates_and_runs(flowstone):
    draft = flowstone.run("rules", "suggest", "old.html", "-e", "title=Émile", "--example", "price=£12.50")
    (flowstone.folder / "draft.yaml").write_text(draft.stdout)
    assert "items: valid" in flowstone.run("rules", "validate", "draft.yaml").stdout
    assert books(flowstone.run("rules", "run", "draft.yaml", "old.html")) == BOOKS


def test_a_dump_reads_back_as_the_page_did(flowstone):
    (flowstone.folder / "old.html").write_bytes(listing().replace("utf-8", "latin1").encode("latin1"))
    (flowstone.folder / "dump.html").write_text(flowstone.run("rules", "dump", "old.html").stdout)
    assert books(flowstone.run("rules", "run", "books.yaml", "dump.html")) == BOOKS


def test_the_shell_runs_piped_code_on_the_page(flowstone):
    assert flowstone.run("shell", "old.html", stdin="h = page.css('h3')\nh[2].text").stdout == "'Moby-Dick'\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lost.html"], "There is no file lost.html"),
        (["cut.json"], "is not JSON"),
        (["old.html", "-o", "a.xlsx"], "Give --format"),
        (["old.html", "--follow"], "needs a URL"),
    ],
)
def test_bad_input_is_named(flowstone, arguments, cause):
    (flowstone.folder / "cut.json").write_text('{"a": [')
    assert cause in flowstone.run("rules", "run", "books.yaml", *arguments, status=2).stderr
