import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.json_tables import decoded, exact

from flowstone.compress import json as data
from flowstone.compress import tokens
from flowstone.compress.options import Options


@pytest.fixture(autouse=True)
def _digests_of_small_documents(monkeypatch):
    monkeypatch.setattr("flowstone.compress.json.SMALL", 2000)


def orders():
    rows = [
        {
            "id": 1000 + n,
            "state": ("paid", "sent")[n % 2],
            "total": 20 + n * 7 % 90,
            "buyer": {"login": f"user{n}", "url": f"https://shop.example/users/user{n}/profile"},
            "lines": [{"count": 2 + n % 11}],
            "note": f"parcel {n} left at the door",
        }
        for n in range(300)
    ]
    rows[70]["total"], rows[90]["total"], rows[110]["state"] = -3.25, 98765, "disputed"
    rows[130]["error"], rows[150]["lines"] = "card expired", [{"count": 4242}]
    return rows


def digest(value, **options):
    text = value if isinstance(value, str) else json.dumps(value)
    assert data.recognizes(text, Options())
    return data.shrink(text, Options(**options))


SHAPES = {
    "array": lambda rows: json.dumps(rows),
    "saved on Windows": lambda rows: "\ufeff" + json.dumps(rows, indent=2).replace("\n", "\r\n"),
    "lines": lambda rows: "\n".join(map(json.dumps, rows)) + "\n\n",
    "wrapped": lambda rows: json.dumps({"ok": True, "data": {"orders": rows}}),
    "several arrays": lambda rows: json.dumps({"open": rows, "closed": rows[:20]}),
    "keyed by id": lambda rows: json.dumps({f"k{row['id']}": row for row in rows}),
    "columns": lambda rows: json.dumps({key: [row[key] for row in rows] for key in ("id", "state", "total")}),
    "pandas": lambda rows: json.dumps({k: dict(enumerate(r[k] for r in rows)) for k in ("state", "total")}),
    "tuples": lambda rows: json.dumps([[row["id"], row["state"], row["total"]] for row in rows]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_digest_has_extremes_rare_values_and_true_counts(shape):
    text = SHAPES[shape](orders())
    shown = digest(text).text
    for fact in ("300 rows", "-3.25 to 98765", "sent ×150", "paid ×149", "disputed ×1"):
        assert fact in shown
    assert len(shown) < len(text) / 4


@pytest.mark.parametrize("fact", ["lines[].count: 2 to 4242", "\n0: 1000,", "\n299: 1299,", "\n90: 1090,"])
def test_digest_has_nested_ranges_the_ends_and_the_rows_of_extremes(fact):
    assert fact in digest(orders()).text


@pytest.mark.parametrize(
    "change",
    [
        {"error": {"code": 7}},
        {"state": "FAILED"},
        {"status": 503},
        {"ok": False},
        {"note": "Disk error on 3"},
    ],
)
def test_row_with_an_error_is_shown(change):
    rows = orders()
    rows[201] |= change
    assert "\n201: 1201," in digest(rows).text


@pytest.mark.parametrize("query", ["What did user217 order?", "order 1217", "USER217 sent"])
def test_row_that_matches_the_query_is_shown(query):
    shown = digest(orders(), query=query).text
    assert "1 matching the query" in shown
    assert "\n217: 1217," in shown


def test_marker_counts_the_rows_left_out():
    shrunk = digest(orders())
    shown = sum(line[0].isdigit() for line in shrunk.text.splitlines()[1:])
    assert shrunk.omitted.startswith(f"{300 - shown} of 300 rows")


@pytest.mark.parametrize("number", ["1.10", "1e400", "123456789012345678901234567891", "9" * 5000])
@pytest.mark.parametrize("lossless", [False, True])
def test_numbers_appear_as_written(number, lossless):
    numbers = [f"0.{n}" for n in range(400)] + [number]
    assert number in digest("[" + ",".join(f'{{"n": {n}}}' for n in numbers) + "]", lossless=lossless).text


def test_long_ids_are_told_apart():
    ids = [10**20 + n * 7 % 900 for n in range(900)]
    assert f"{min(ids)} to {max(ids)}" in digest(ids).text


@pytest.mark.parametrize("budget", [10, 60, 150, 250])
def test_digest_fits_the_budget(budget):
    assert budget / 4 < tokens.count(digest(orders(), budget=budget).text) <= budget


@pytest.mark.parametrize(
    "text", ['{"a": 1', "[1] and [2]", '{"a": 1, "a": 2}', "[" * 50_000 + "]" * 50_000], ids=len
)
def test_what_cannot_be_read_without_loss_is_left_alone(text):
    assert data.shrink(text, Options()) is None


@pytest.mark.parametrize("shape", ["array", "wrapped", "several arrays", "keyed by id"])
def test_lossless_halves_records_and_decodes_to_the_same_data(shape):
    text = SHAPES[shape](orders())
    shrunk = digest(text, lossless=True)
    assert decoded(shrunk.text) == exact(text)
    assert tokens.count(shrunk.text) < tokens.count(text) / 2
    assert not shrunk.omitted


AWKWARD = [
    "",
    " ",
    "a",
    "a.b",
    "1",
    "null",
    "a,b",
    '"',
    "\n",
    "# a = 1",
    ">",
    "$a",
    "…",
    "a+b",
    "\ud800",
    "(key)",
]
TEXTS = st.sampled_from(AWKWARD) | st.sampled_from(AWKWARD).map("https://a.example/{}/index.html".format)
KEYS = st.sampled_from(AWKWARD)
LEAVES = TEXTS | st.sampled_from([None, True, False, 0, 1, 1.0, -2.5, [], {}])
RECORDS = st.fixed_dictionaries(
    {"a": TEXTS},
    optional={"b": LEAVES, "c.d": st.dictionaries(KEYS, LEAVES, max_size=2), "e": st.lists(LEAVES)},
)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(RECORDS, min_size=3, max_size=6), st.sampled_from([1, 7]), KEYS)
def test_lossless_keeps_awkward_values(records, run, key):
    rows = [{**row, key: f"long enough/{row['a']}", "n": n} for row in records for n in range(run)]
    text = json.dumps([rows, dict(zip(AWKWARD, rows, strict=False)), [{"rows": records}, *records]])
    assert decoded(digest(text, lossless=True).text.encode().decode()) == exact(text)
