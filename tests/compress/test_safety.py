"""What no cut may hide, and folds that can be undone."""

import json
import random

import pytest
from tests.support.unfolding import unfolded, words

from flowstone.compress.options import Options
from flowstone.compress.router import route


def short(text, **options):
    return route(text, Options(**options), "0" * 16)


def log(*messages):
    return "".join(f"2026-01-01 10:{n // 60 % 60:02}:{n % 60:02} {each}\n" for n, each in enumerate(messages))


@pytest.mark.parametrize(
    "odd",
    [
        "INFO job 77 on web-1 answered 429 in 30 ms",
        "INFO job 77 on web-9 answered 200 in 30 ms",
        "INFO job 77 on web-1 answered 200 in 9000 ms",
    ],
)
def test_count_hides_no_status_name_or_outlier(odd):
    usual = [f"INFO job {n} on web-{n % 2} answered 200 in {20 + n % 31} ms" for n in range(600)]
    output, kind = short(log(*usual[:300], odd, *usual[300:]))
    assert kind == "log" and odd in output and output.count("\n") < 10


def test_errors_that_differ_all_stay():
    errors = [f"ERROR card {n} was declined" for n in range(60)]
    output, _ = short(log(*["INFO ready"] * 300, *errors))
    assert all(f"{each}\n" in output for each in errors) and "INFO ready [×300]" in output


@pytest.mark.parametrize(
    ("passed", "failed"),
    [
        ("tests/test_a.py::test_{} PASSED      [ 50%]", "tests/test_a.py::test_x FAILED\nE   assert 1 == 2"),
        ("test sums::case_{} ... ok", "test sums::x ... FAILED\ntest sums::y ... ignored"),
        (
            "=== RUN   Test{0}\n--- PASS: Test{0} (0.00s)",
            "=== RUN   TestX\n    a_test.go:3: no\n--- FAIL: TestX",
        ),
        ("  ✓ adds {} (2 ms)", "  ✕ subtracts (3 ms)\n  ✓ waits (4100 ms)"),
        ("ok {0} - adds", "not ok 31 - subtracts\nok 32 - later # SKIP"),
    ],
)
def test_passes_fold_and_all_else_stays(passed, failed):
    lines = [passed.format(n) for n in range(60)]
    output, kind = short("\n".join([*lines[:30], failed, *lines[30:], "1 failed"]))
    assert kind == "tests" and output.startswith(f"[30 passed]\n{failed}\n[30 passed]\n1 failed\n")


def samples(dice):
    folders = [f"/srv/{dice.choice(['app', 'web-ui'])}/part{n}/" for n in range(6)]
    paths = [
        f"{folder}{dice.choice('abc')}{n}.py" for folder in folders for n in range(dice.randrange(1, 30))
    ]
    yield "paths", paths
    yield "paths", [f"{dice.randrange(99)}\t{path}" for path in paths]
    yield "search", [f"{path}{mark}{n}{mark}  x = {n}" for path in paths for n, mark in enumerate("-::-", 8)]
    yield "search", [f"{path}:  use({n})" for path in paths for n in range(dice.randrange(1, 6))]
    yield (
        "table",
        [f"-rw-r--r-- 1 ann staff {dice.randrange(9999):>5} May  1 10:00 {path[-5:]}" for path in paths],
    )
    yield (
        "table",
        ["id,country,state,total", *(f"{n},Norway,delivered,{dice.choice(['', 5])}" for n in range(90))],
    )


@pytest.mark.parametrize("seed", range(8))
def test_folds_lose_no_word(seed):
    for expected, lines in samples(random.Random(seed)):
        output, kind = short(text := "\n".join(lines) + "\n")
        assert kind == expected and "no value omitted" in output
        assert words(unfolded(output)) == words(text)


def test_text_of_no_known_kind_stays_whole_even_for_a_query():
    text = "".join(f"service{n}:\n  image: shop:{n}\n  replicas: {n % 4}\n" for n in range(80))
    assert short(text, query="replicas of service7") == (text, "text")


def test_large_json_keeps_its_strings_its_short_lists_and_its_failures():
    rows = [
        {"id": f"{n * 7919 % 10007:x}p", "state": "paid" if n % 97 else "failed", "sum": n * 31 % 977}
        for n in range(6000)
    ]
    note, owners = "word " * 500, [{"name": f"owner{n}x", "age": n} for n in range(40)]
    output, _ = short(text := json.dumps({"note": note, "owners": owners, "rows": rows}))
    needed = [
        note.strip(),
        *(each["name"] for each in owners),
        *(r["id"] for r in rows if r["state"] == "failed"),
    ]
    assert len(output) < len(text) / 10 and all(each in output for each in needed)
