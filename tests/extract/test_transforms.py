from datetime import UTC, datetime

import pytest

from flowstone.events.errors import InputError
from flowstone.extract import transforms
from flowstone.extract.engine import value_of
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.source import Source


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
        ("type: float", "1.2k", "scaled"),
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
