from datetime import UTC, datetime

import pytest

from flowstone.events.errors import InputError
from flowstone.extract import transforms
from flowstone.extract.engine import extract, value_of
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.source import Source, source_of


def convert(spec, text):
    field = parse_rule(f"fields: {{v: {{selector: p, {spec}}}}}", "r", False).fields[0]
    return value_of(field, text, Source("https://a.test/", datetime(2024, 3, 10, 12, tzinfo=UTC)))


@pytest.mark.parametrize(
    ("spec", "text", "expected"),
    [
        ("type: float", "1.299,50 €", 1299.5),
        ("type: float", "Now $1,299", 1299),
        ("type: float", "1\u202f299,5 kr", 1299.5),
        ("type: float", "CHF 1'299.–", 1299),
        ("type: float", "Rs.1,23,456.50", 123456.5),
        ("type: float", "−$.50", -0.5),
        ("type: float", "0.299", 0.299),
        ("type: float, decimal: ','", "1.299", 1299),
        ("type: float, decimal: '.'", "1.299", 1.299),
        ("type: int", "１，２９９円", 1299),
        ("type: int", "SKU-12", 12),
        ("transforms: [cents]", "$19.99", 1999),
        ("transforms: [cents]", "99¢", 99),
        ("type: int", "1.2k", 1200),
        ("type: int", "1080p", 1080),
        ("type: float", "5 m", 5),
        ("type: float", "12 Tsd. €", 12_000),
        ("type: float", "1,2 млн", 1_200_000),
        ("type: float", "$3 billion", 3e9),
        ("type: float", "3万円", 30_000),
        ("type: float", "Rp 31.500", 31_500),
        ("type: float", "880,000 ₫", 880_000),
        ("type: float", "3,990 Ft", 3990),
        ("type: float", "R$ 1.299", 1299),
        ("type: date", "Montag, 3. März 2025", "2025-03-03"),
        ("type: date", "3 de marzo de 2025", "2025-03-03"),
        ("type: date", "3 марта 2025 г.", "2025-03-03"),
        ("type: date", "2025년 3월 4일", "2025-03-04"),
        ("type: date, format: '%d %b %Y'", "3 février 2025", "2025-02-03"),
        ("type: bool", "No", False),
        (r"regex: '[^\W\d_]+'", "12 «José», 3", "José"),
        (r"regex: '[^\D]+'", "No. ٤٢", "٤٢"),
        ("strip: ' left'", "5 feet left", "5 feet"),
        ("transforms: [{replace: [a, b]}, upper, {split: '-'}]", "a-c", "B"),
        ("url_join: 'https://b.test/x/'", "y", "https://b.test/x/y"),
        ("type: date", "Posted 3 days ago", "2024-03-07"),
        ("type: date", "a month ago", "2024-02-10"),
        ("type: date", "March 4th, 2021", "2021-03-04"),
        ("type: date", "2021年3月4日", "2021-03-04"),
        ("type: date", "25/12/2021", "2021-12-25"),
        ("type: date, format: '%d/%m/%Y'", "01/02/2024", "2024-02-01"),
        ("type: datetime", "1 hour 30 minutes ago", "2024-03-10T10:30:00Z"),
        ("type: datetime", "2024-01-01T01:00+02:00", "2023-12-31T23:00:00Z"),
        ("type: datetime", "4 March 2021 10:00 GMT+2", "2021-03-04T08:00:00Z"),
        ("type: datetime", "4 March 2021 10:00 EST", "2021-03-04T15:00:00Z"),
    ],
)
def test_text_converts(spec, text, expected):
    assert convert(spec, text) == expected


@pytest.mark.parametrize(
    ("spec", "text", "cause"),
    [
        ("type: float", "1.299 €", "ambiguous"),
        ("type: float", "R$ 1,299", "ambiguous"),
        ("type: float", "$20 $15", "several"),
        ("type: float", "4K", "scaled"),
        ("type: float", "3 billion €", "scaled"),
        ("type: float", "3 bin bags", "scaled"),
        ("type: float", "100千米", "scaled"),
        ("type: float", "75p", "pence"),
        ("type: float", "$..75", "not a number"),
        ("type: float", "1.2.3", "not a number"),
        ("type: float, decimal: ','", "12.50", "decimal mark"),
        ("type: int", "2.5", "whole"),
        ("type: int", "9" * 30, "too large"),
        ("type: bool", "maybe", "neither"),
        ("type: date", "01/02/2024", "ambiguous"),
        ("type: date", "March 2021", "incomplete"),
        ("regex: x", "y", "does not match"),
    ],
)
def test_a_doubtful_value_fails_with_its_cause(spec, text, cause):
    with pytest.raises(ValueError, match=cause):
        convert(spec, text)


def test_an_installed_transform_takes_arguments(tmp_path, monkeypatch):
    (tmp_path / "repeating.py").write_text("def repeat(value, times=2) -> str:\n    return value * times\n")
    info = tmp_path / "repeating-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: repeating\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[flowstone.transforms]\nrepeat = repeating:repeat\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(transforms, "installed", transforms.installed.__wrapped__)
    steps = ("repeat", "{repeat: 3}", "{repeat: {times: 1}}")
    assert [convert(f"transforms: [{step}]", "a") for step in steps] == ["aa", "aaa", "a"]
    with pytest.raises(InputError, match="tims"):
        convert("transforms: [{repeat: {tims: 1}}]", "a")


def test_a_default_before_the_first_year_is_named():
    with pytest.raises(InputError, match="default that is no datetime: out of range"):
        convert("type: datetime, default: '0001-01-01T00:00+02:00'", "")


def read(fields, html, item=None):
    rule = parse_rule({"fields": fields} | ({"item": item} if item else {}), "r", True)
    return [
        row.data for row in extract(rule, source_of(html.encode(), "https://a.test/", "", "utf-8", 0)).rows
    ]


@pytest.mark.parametrize(
    ("language", "kind", "markup", "expected"),
    [
        ("", "float", "$<b>24</b><b>95</b>", 24.95),
        ("", "float", "<b>24</b><b class=fraction>95</b>", 24.95),
        ("", "float", "<b>24</b><b>95</b>", None),
        ("", "float", "10<sup>6</sup>", None),
        ("", "float", "<del>30</del><ins>20</ins>", 20),
        ("", "float", "<del>$30</del> Sold out", None),
        ("", "float", "<i hidden>1</i>29.00", 29),
        ("", "float", "<i class=sr-only>$29.00</i><i aria-hidden=true>$29.00</i>", 29),
        ("de", "float", "1.299 €", 1299),
        ("de", "float", "1,299", 1.299),
        ("en", "float", "1.299 €", None),
        ("de", "float", "2 Billionen", 2e12),
        ("es", "float", "1,5 mil", 1500),
        ("fr", "date", "01/02/2024", "2024-02-01"),
        ("en-US", "date", "01/02/2024", None),
        ("pl", "date", "3 listopada 2024", "2024-11-03"),
    ],
)
def test_value_is_read_as_a_reader_of_the_page_would(language, kind, markup, expected):
    html = f"<html lang='{language}'><h1>Pot</h1><p>{markup}</p>"
    assert read({"title": "h1", "v": {"selector": "p", "type": kind}}, html)[0]["v"] == expected


def test_price_that_a_sale_struck_out_is_passed_over_unless_it_is_asked_for():
    html = "<del><b class=price>$30</b></del><ins><b class=price>$20</b></ins>"
    fields = {"now": ".price", "old": {"selector": "del .price", "type": "int"}}
    assert read(fields, html) == [{"now": "$20", "old": 30}]


def test_structured_data_keeps_its_own_decimal_point():
    html = '<script type="application/ld+json">{"@type": "Offer", "price": "1299.50"}</script>'
    assert read({"v": {"jsonld": "Offer.price", "type": "float", "decimal": ","}}, html) == [{"v": 1299.5}]


def test_selector_may_start_at_the_next_sibling():
    html = "<table>" + "".join(f"<tr class=top><td>{n}<tr><td><i>by {n}</i>" for n in "ab")
    assert read({"by": "+ tr i"}, html, "tr.top") == [{"by": "by a"}, {"by": "by b"}]
