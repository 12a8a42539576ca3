"""The keys of a rule that ask, page, act and expect, as they are loaded."""

import json

import pytest

from flowstone.events.errors import InputError
from flowstone.extract.rules.load import load_rules, parse_rule


def loaded(tmp_path, text):
    (tmp_path / "job.yaml").write_text(f"fields:\n  name: h1\n{text}\n")
    return load_rules([tmp_path / "job.yaml"])[0]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("request: POST", 3, "mapping"),
        ("request:\n  method: DELETE", 4, "GET or POST"),
        ("request:\n  method: GET\n  json: {a: 1}", 5, "a GET cannot carry"),
        ("request:\n  json: {}\n  form: {}", 5, "Keep one"),
        ("request:\n  headers:\n    Authorization: Bearer abc", 5, "Put it in a session"),
        ('request:\n  headers:\n    X-A: "a\\r\\nb: c"', 5, "HTTP does not allow"),
        ("next:\n  json: after\n  into: body.after", 5, "query.NAME, json.PATH or form.NAME"),
        ("next:\n  json: after\n  into: json.after", 5, '"request" has no "json"'),
        ("next:\n  into: query.p\n  step: 0", 5, "whole number from 1"),
        ("next: {start: 1}", 3, 'needs "into"'),
        ("actions:\n  - wait: 1\n  - tap: a", 5, '"tap"'),
        ("actions:\n  - click: a\n    repeat: 5000", 5, "1 to 1,000"),
        ("actions:\n  - fill: input", 4, 'needs a "value"'),
        ("actions:\n  - wait: 600", 4, "0 to 60"),
        ("actions:\n  - click: 'a[['", 4, "bad selector"),
        ("detail:\n  fields: {sku: b}", 3, 'needs "link"'),
        ("detail:\n  link: a\n  fields:\n    name: b", 6, "Rename one"),
        ("expect:\n  min_rows: many", 4, "whole number"),
        ("expect:\n  filled:\n    name: 90", 5, "0 to 1"),
        ("expect:\n  filled:\n    nmae: 0.9", 5, 'Did you mean "name"'),
        ("  price:\n    any: []", 4, '"any"'),
        ("  price:\n    selector: b\n    required: maybe", 5, "true or false"),
        ("  shop:\n    value: north\n    selector: b", 5, '"value"'),
    ],
)
def test_bad_value_gets_its_file_line_and_cause(tmp_path, text, line, cause):
    with pytest.raises(InputError) as error:
        loaded(tmp_path, text)
    assert f"job.yaml:{line}: " in str(error.value) and cause in str(error.value)


def test_json_body_keeps_its_types_also_on_the_way_through_a_seed(tmp_path):
    rule = loaded(
        tmp_path, 'request:\n  json: {n: 20, f: 1.50, on: true, no: null, zip: "01234", s: "20", l: [1]}'
    )
    body = {"n": 20, "f": 1.5, "on": True, "no": None, "zip": "01234", "s": "20", "l": [1]}
    assert json.loads(rule.request.body) == body
    assert parse_rule(json.loads(json.dumps(rule.data)), "job", False).request == rule.request
