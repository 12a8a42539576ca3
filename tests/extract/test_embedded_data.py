"""Data that a page or an API holds as JSON, in whatever wrapping."""

import pytest

from flowstone.extract.data.structured import things
from flowstone.extract.engine import extract
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.source import source_of

URL = "https://shop.example/lamp"


def source(body, media_type="text/html"):
    return source_of(body.encode(), URL, media_type, "utf-8", 0)


def read(body, field, media_type="text/html"):
    rows = extract(parse_rule({"fields": {"it": field}}, "r", False), source(body, media_type)).rows
    return rows[0].data["it"] if rows else None


@pytest.mark.parametrize(
    ("page", "field"),
    [
        ('<script>window.STATE = {"lamp": {"watts": 40}}; start()</script>', {"json": "lamp.watts"}),
        (
            "<script>var a = [1], b = {lamp: {watts: 40, /* W */ on: !0, go() {},}}</script>",
            {"json": "lamp.watts"},
        ),
        ("<script>init(JSON.parse('{\\\"watts\\\": 40}'))</script>", {"selector": "script", "json": "watts"}),
        (
            "<p data-props='{&quot;watts&quot;: 40}'>",
            {"selector": "p", "attr": "data-props", "json": "watts"},
        ),
        (
            '<script>self.__next_f.push([1,"1:T3,a\\nb2:[\\"$\\",{\\"wat"])</script>'
            '<script>self.__next_f.push([1,"ts\\":40}]\\n"])</script>',
            {"json": "$..watts"},
        ),
        (
            '<script>x = {specs: [{k: "volts", v: 12}, {k: "watts", v: 40}]}</script>',
            {"json": "specs[?@.k=='watts'].v"},
        ),
        (
            '<script type=application/ld+json>{"@type": "Lamp", "note": "a\nb", "watts": 40,}</script>',
            {"jsonld": "Lamp.watts"},
        ),
        ("<b>soon</b><i>40</i>", {"any": [{"selector": "u"}, {"selector": "b"}, {"selector": "i"}]}),
    ],
)
def test_value_is_found_in_a_page(page, field):
    assert read(page, field | {"type": "int"}) == 40


@pytest.mark.parametrize("media_type", ["text/plain", "text/html", "text/javascript", "application/x-json"])
@pytest.mark.parametrize("body", ['{"watts": 40}', '\ufeff {"watts": 40}', ')]}\',\n{"watts": 40}'])
def test_json_is_read_under_any_content_type(body, media_type):
    assert read(body, {"json": "watts", "type": "int"}, media_type) == 40


def test_what_only_running_a_script_would_tell_is_null():
    page = "<script>x = {watts: 20 * 2, volts: v, name: `a${b}`}</script>"
    assert [read(page, {"json": name}) for name in ("watts", "volts", "name")] == [None] * 3


def test_things_of_all_three_formats_with_references_resolved():
    page = """<meta property=og:title content="Tom &amp; Co"><meta property=og:type content=product>
    <script type="application/ld+json">{"@graph": [{"@type": "Product", "@id": "#p", "brand": {"@id": "#b"}},
    {"@type": "Brand", "@id": "#b", "name": "Lux &amp; Lumen", "owns": {"@id": "#p"}}]}</script>
    <script type="application/ld+json">{broken</script>
    <div itemscope itemtype=https://schema.org/Book><b itemprop=name> On  light </b></div>"""
    product, brand, book, graph = things(source(page).document, URL)
    assert product.data["brand"] == {
        "@type": "Brand",
        "@id": "#b",
        "name": "Lux & Lumen",
        "owns": {"@id": "#p"},
    }
    assert (brand.format, brand.type) == ("json-ld", "Brand")
    assert book == ("microdata", "Book", {"@type": "Book", "name": "On light"})
    assert graph == ("opengraph", "product", {"title": "Tom & Co", "type": "product"})
