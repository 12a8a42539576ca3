import itertools
import json

import pytest
from tests.support.unfolding import unfolded, words

from flowstone.compress import logs, tokens
from flowstone.compress.options import Options
from flowstone.compress.router import route

REF = "0123456789abcdef"
NAMES = ["".join(letters) for letters in itertools.product("klmn", "aeiou", "prst")]


def lines(template, number=200):
    return "".join(template.format(n=n, name=NAMES[n % len(NAMES)]) + "\n" for n in range(1, number + 1))


def shrunk(text, **options):
    return route(text, Options(**options), REF)[0]


LOG = lines("2024-05-01 10:00:00,{n} INFO served request {n} in {n} ms")
GREP = lines("src/app.py:{n}:    call({name})", 80) + lines("docs/my notes.md:{n}:see {name}", 3)
ROWS = json.dumps([{"id": n, "size": n % 7} for n in range(300)], indent=1)
CODE = "import os\n\n" + lines(
    "def f{n}(a):\n    b = a + {n}\n    c = os.stat(b)\n    return c.st_size * b\n", 40
)
CSV = "time,level,text\n" + lines("2024-05-01 10:00:00,INFO,served the request of u{n}")
DIFF = "--- a/x.log\n+++ b/x.log\n@@ -1 +1,200 @@\n" + lines("+2024-05-01 10:00:00 INFO served {n}")
NUMBERED = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(CODE.splitlines(), 101))


@pytest.mark.parametrize(
    ("text", "kind", "visible"),
    [
        (LOG, "log", "1:2024-05-01 10:00:00,1 INFO served request 1 in 1 ms [×200; 1 to 200; 1 to 200]\n"),
        (lines("[1714557600] job {n} ran on [node]"), "log", "[×200; 1 to 200]"),
        (lines("\x1b[32mINFO\x1b[0m job {n} ran"), "log", "1:INFO job 1 ran [×200; "),
        (lines("tests/test_a.py::test_{n} PASSED [ 5%]"), "tests", "[200 passed]"),
        (lines("May  1 10:00:00 box sshd[{n}]: Invalid user {name} from 10.0.0.{n}"), "log", "kar kas kat"),
        (GREP, "search", "docs/my notes.md\n1:see kar"),
        (lines("a/b.c-{n}-before\na/b.c:{n}:hit\n--"), "search", "a/b.c\n1-before\n1:hit\n--\n2-before\n"),
        (ROWS, "json", "300"),
        (CODE, "code", "\n# [omitted"),
        (NUMBERED, "code", "101\timport os"),
        (f"HTTP/1.1 200 OK\n\n{ROWS}\nDone.", "mixed", "\nDone.\n"),
        (f"Run:\n```python\n{CODE}```\nIt prints:\n~~~\n{LOG}~~~\nBye.", "mixed", "```\nIt prints:\n~~~\n"),
    ],
    ids=lambda value: value[:20],
)
def test_content_is_recognized_and_ends_with_one_marker(text, kind, visible):
    output, found = route(text, Options(), REF)
    assert found == kind
    assert visible in output
    assert output.count(REF) == 1
    assert output.endswith(f"; flowstone retrieve {REF}]\n")


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        DIFF,
        lines("2024-05-01 10:00:00\tsensor\t{n}"),
        "PID TTY TIME CMD\n" + lines("{n} pts/0 00:00:01 bash -l"),
        "time ticker price\n" + lines("2024-05-01 10:00:00 ACME {n}.5"),
        lines("INSERT INTO t VALUES ({n}, '2024-05-01 10:00:00', 'a b c');"),
        lines("{n}"),
        "[" * 5000,
    ],
    ids=lambda value: value[:20],
)
def test_data_that_looks_like_a_log_loses_no_word(text):
    assert words(unfolded(shrunk(text))) == words(text)


@pytest.mark.parametrize(
    "entry",
    [
        'Traceback (most recent call last):\n  File "a.py", line @, in f\n    g()\nKeyError: 3\n',
        "java.io.IOException: closed\n\tat a.B.c(B.java:@)\nCaused by: x.Y\n\t... 3 more\n",
        "goroutine 1 [running]:\nmain.f(0x1)\n\t/src/main.go:@ +0x1d\n",
        "error[E0308]: mismatched types\n --> src/main.rs:@:5\n  |\n4 |     1\n",
        "FAILED tests/test_a.py::test_@ - assert False\n",
        '10.0.0.1 - - [01/May/2024:10:00:00] "GET /a HTTP/1.1" 50@ 12\n',
    ],
    ids=lambda value: value[:20],
)
def test_each_distinct_error_is_shown_once_and_whole(entry):
    first, second = entry.replace("@", "1"), entry.replace("@", "2")
    output = shrunk(LOG + first + LOG + first + LOG + second + LOG)
    assert output.replace(" [×2]", "").count(first) == 1
    assert second in output


@pytest.mark.parametrize(
    ("text", "query", "wanted", "budget"),
    [(LOG, "what of request 137?", "request 137 in", None), (GREP, NAMES[70], f"70:call({NAMES[70]})", 200)],
    ids=["log", "search"],
)
def test_lines_that_match_the_query_stay(text, query, wanted, budget):
    assert wanted not in shrunk(text, budget=budget)
    assert wanted in shrunk(text, query=query, budget=budget)


@pytest.mark.parametrize("budget", [25, 60, 200])
@pytest.mark.parametrize("text", [LOG, GREP, ROWS, CODE, CSV, DIFF, "日本" * 3000], ids=lambda text: text[:9])
def test_output_fits_the_budget(text, budget):
    output = shrunk(text, budget=budget)
    assert tokens.count(output) <= budget
    assert REF in output


def test_budget_goes_to_errors_and_to_the_query_first():
    chatter = lines("2024-05-01 10:00:00 INFO {name}Started")
    assert "ERROR disk full" in shrunk(f"{chatter}2024-05-01 10:00:01 ERROR disk full\n{chatter}", budget=120)
    assert "of u137\n" in shrunk(CSV, budget=200, query="u137")


@pytest.mark.parametrize("text", [LOG, GREP, CODE, NUMBERED, CSV], ids=lambda text: text[:9])
def test_lossless_keeps_every_line_even_over_a_budget(text):
    output = shrunk(text, lossless=True, budget=50, query="request")
    assert all(line.split(":", 1)[-1] in unfolded(output) for line in text.splitlines())


def test_failing_compressor_leaves_the_text_whole(monkeypatch):
    monkeypatch.setattr(logs, "shrink", lambda text, options: 1 / 0)
    assert route(LOG, Options(), REF) == (LOG, "log")


@pytest.mark.parametrize(
    ("text", "count"), [("", 0), ("hello world", 2), ("\ud800", 1), (" a" * 250_000, 250_000)], ids=range(4)
)
def test_any_text_can_be_counted(text, count):
    assert tokens.count(text) == count
    assert tokens.exceeds(text, count - 1)
    assert not tokens.exceeds(text, count)
