import pytest

from flowstone.extract.rules.load import parse_rule

FIELDS = "fields: {n: {type: int}, s: p, b: {type: bool}, t: {many: true}}\n"
ROWS = [
    {"n": 1, "s": "apple", "b": True, "t": ["x"]},
    {"n": 10, "s": "pear", "b": False, "t": ["xy"]},
    {"n": None, "s": None, "b": None, "t": []},
]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("{field: n, op: eq, value: '10'}", [1]),
        ("{field: n, op: ne, value: 10}", [0, 2]),
        ("{field: n, op: gt, value: 1.5}", [1]),
        ("{field: n, op: gte, value: 1}", [0, 1]),
        ("{field: n, op: lt, value: 10}", [0]),
        ("{field: n, op: lte, value: 10}", [0, 1]),
        ("{field: s, op: in, value: [pear, fig]}", [1]),
        ("{field: s, op: contains, value: pp}", [0]),
        ("{field: t, op: contains, value: x}", [0]),
        ("{field: s, op: regex, value: ^p}", [1]),
        ("{field: t, op: null}", [2]),
        ("{field: b, op: not_null}", [0, 1]),
        ("{field: b, op: true}", [0]),
        ("{field: b, op: 'false'}", [1]),
        ("{any: [{field: b, op: true}, {not: {field: n, op: not_null}}]}", [0, 2]),
        ("{all: [{field: b, op: true}, {field: n, op: gt, value: 5}]}", []),
    ],
)
def test_a_condition_keeps_the_rows_that_meet_it(where, kept):
    condition = parse_rule(f"{FIELDS}where: {where}", "r", False).where
    assert [index for index, row in enumerate(ROWS) if condition.holds(row)] == kept
