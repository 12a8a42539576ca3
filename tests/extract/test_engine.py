import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
import turbohtml

from flowstone.extract import limits
from flowstone.extract.engine import extract, follow_links
from flowstone.extract.finder import Column, Finder
from flowstone.extract.limits import RuleError
from flowstone.extract.rules import sandbox
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.selectors import compiled_xpath
from flowstone.extract.source import source_of

NOW = datetime(2024, 3, 10, 12, tzinfo=UTC)
SHOP = """<div class=book><h3><a href="a.html">Dune</a></h3><span class=price>¥1,299</span>
<dl><dt>Weight</dt><dd>1,5 kg</dd></dl><p class=author>F. Herbert<p class=stock>5 left</p>
<time datetime=2024-01-02></time><i class=tag>sf</i><i class=tag>old</i>
<ul><li class=edition><b class=sku data-sku=A1></b><li class=edition></ul></div>
<div class=book><h3>Cheap</h3><span class=price>ask</span></div><div class=book></div>
<a class=next href="?page=2#top">next</a>"""


def source(body, media_type="text/html"):
    return source_of(body.encode(), "https://shop.test/catalogue/", media_type, "utf-8", NOW)


def rows(rule, body, media_type="text/html"):
    return [row.data for row in extract(parse_rule(rule, "r", False), source(body, media_type)).rows]


def test_the_example_in_the_manual_runs_as_it_stands():
    manual = (Path(__file__).parents[2] / "docs/rules.md").read_text()
    rule = parse_rule(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1], "books.yaml", False)
    page = source(SHOP)
    before = page.document.html
    result = extract(rule, page)
    link = "https://shop.test/catalogue/a.html"
    assert [row.data for row in result.rows] == [
        {"title": "Dune", "price": 1299.0, "cents": 129900, "weight": 1.5, "author": "F. Herbert", "stock": 5}
        | {"added": "2024-01-02", "link": link, "tags": ["sf", "old"], "editions": [{"sku": "A1"}]}
    ]
    assert json.loads(result.rows[0].key) == [link]
    assert (result.tally.rows, result.tally.kept, result.tally.fields["price"].failed) == (2, 1, 1)
    assert [(p.field, p.value) for p in result.problems] == [("price", "ask"), ("cents", "ask")]
    assert follow_links(rule, page) == ["https://shop.test/catalogue/?page=2", link]
    assert parse_rule(json.loads(json.dumps(rule.data)), "other", False) == rule
    assert [rule.columns()[name] for name in ("price", "tags", "editions")] == ["DOUBLE", "VARCHAR[]", "JSON"]
    assert page.document.html == before


LD = '<script type="application/ld+json">{"@graph":[{"@type":"Product","offers":[{"price":1.299}]}]}</script>'


@pytest.mark.parametrize(
    ("field", "body", "expected"),
    [
        ("div", "<div>a<br>b<script>x</script><p>c<b>d</b></div>", "a b cd"),
        ({"selector": "p", "attr": "html"}, "<p>a<b>b</b>", "a<b>b</b>"),
        ("//a/@href", "<a href=x>", "x"),
        ({"xpath": "count(//p)", "type": "int"}, "<p><p>", 2),
        ({"text": "in STOCK"}, "<div><p>no</p><p>3 in <b>stock</b></p></div>", "3 in stock"),
        ({"selector": "p", "text": "b"}, "<p>a<p>b", "b"),
        ({"after": "Size"}, "<table><tr><th><b>Size:</b><td>XL</table>", "XL"),
        ({"after": "Size"}, "<p><b>Size</b>: XL", "XL"),
        ({"regex": r"#(\w+)", "many": True}, "<p>#José #b", ["José", "b"]),
        ({"jsonld": "Product.offers.price", "type": "float"}, LD, 1.299),
        ({"selector": "#s", "json": "a[-1]"}, '<script id=s>{"a":[1,2]}</script>', "2"),
        (
            {"selector": "a", "attr": "href", "url_join": True},
            "<base href=/b/><a href=c>",
            "https://shop.test/b/c",
        ),
    ],
)
def test_each_kind_of_selector_finds_its_value(field, body, expected):
    assert rows({"fields": {"v": field}}, body) == [{"v": expected}]


def test_a_json_response_gives_rows_and_links():
    rule = {
        "item": "$.data",
        "follow": "$.next",
        "fields": {"n": "$.name", "ok": {"json": "ok", "type": "bool"}},
    }
    body = '\ufeff{"data": [{"name": "a", "ok": false}, {}], "next": "/2"}'
    assert rows(rule, body, "application/json") == [{"n": "a", "ok": False}]
    assert follow_links(parse_rule(rule, "r", False), source(body, "application/json")) == [
        "https://shop.test/2"
    ]


@pytest.mark.parametrize(
    "path",
    [
        ".//dt[.='a']/following::dd[1]",
        "following-sibling::*[1]/dd/text()",
        "./dd/preceding-sibling::dt[1]",
        "following::dd[1]",
        ".//dt[following::dd[1]='2']",
        ".//dt/text()/following::dd[1]",
    ],
)
def test_the_xpath_short_cut_agrees_with_the_library(path):
    document = turbohtml.parse("<dl><dt>a<dd>1<dt>b<dd>2</dl>x<dl><dt>a</dl><dl><dt>c<dd>3</dl>")
    scopes = document.select("dl")
    assert [compiled_xpath(path)(s) for s in scopes] == [s.xpath(path) for s in scopes]
    assert any(s.xpath(path) for s in scopes)


def test_a_healed_column_marks_only_the_rows_that_it_filled():
    class Healer(Finder):
        def column(self, field, path, scopes):
            if path == "b":
                return Column([scope.select("i") for scope in scopes], 0.8)
            return super().column(field, path, scopes)

    rule = parse_rule({"item": "p", "fields": {"a": "b", "b": "u"}}, "r", True)
    result = extract(rule, source("<p><b>1</b><i>2</i><p><b>3</b>"), Healer())
    assert [row.healed for row in result.rows] == [{"b": 0.8}, {}]


def test_an_endless_selector_is_stopped_and_the_next_rule_runs(monkeypatch):
    xpath = "//p" + "[count(../p" * 5 + ") > 0]" * 5
    monkeypatch.setattr(sandbox, "SECONDS", 0.3)
    body = f"<p>{'a' * 60}!" * 300
    with pytest.raises(RuleError, match="Simplify"):
        rows({"fields": {"v": {"xpath": xpath}}}, body)
    monkeypatch.undo()
    assert rows({"fields": {"v": "//b"}}, "<b>x</b>") == [{"v": "x"}]


def test_a_backtracking_regex_simply_fails_to_match():
    assert rows({"fields": {"v": {"regex": "(a+)+$"}}}, "a" * 5000 + "!") == []


def test_nested_fields_cannot_multiply_without_bound(monkeypatch):
    monkeypatch.setattr(limits, "MAX_HITS", 10_000)
    field = "div"
    for _ in range(6):
        field = {"selector": "div", "many": True, "fields": {"v": field}}
    with pytest.raises(RuleError, match="Narrow"):
        rows({"fields": {"v": field}}, "<div>" * 100)


def test_half_a_surrogate_pair_is_replaced_at_any_depth():
    rule = "fields: {text: {json: a.cut}, whole: {json: a, type: json}}"
    body = r'{"a": {"cut": "x\ud83d", "pair": "\ud83d\ude00"}}'
    assert rows(rule, body, "application/json") == [{"text": "x?", "whole": {"cut": "x?", "pair": "😀"}}]
