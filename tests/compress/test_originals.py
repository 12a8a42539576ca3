import hashlib
import json
import random
import sys

import pytest

from flowstone.cli.main import main
from flowstone.compress import compress, retrieve, tokens
from flowstone.compress.originals import Originals
from flowstone.events.errors import InputError
from flowstone.materialize.usage import bodies_outside
from flowstone.storage.bodies import body_name

LOG = "".join(f"2024-05-01 10:00:{n % 60:02} INFO served request {n}\n" for n in range(1, 201))
PIECES = [
    *(
        "\ufeff",
        "\x00",
        "\r\n",
        "\n",
        "\r",
        "\ud83d",
        "\ude00",
        "é日本",
        "<|endoftext|>",
        "\x1b[31m",
        " " * 50,
    ),
    *("```\n", "```json\n", "<html><p>Hello", "{", "]", "a.py:1:x\n" * 30, "def f():\n    return 1\n" * 20),
    *("Traceback (most recent call last):\n", LOG[:1500], json.dumps([{"n": n} for n in range(60)])),
]


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWSTONE_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("FLOWSTONE_STORAGE", raising=False)


@pytest.fixture
def run(monkeypatch, capsysbinary):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["flowstone", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsysbinary.readouterr()

    return run


def test_any_text_comes_back_and_is_never_longer(caplog):
    chance = random.Random(7)
    for _ in range(120):
        text = "".join(chance.choices(PIECES, k=chance.randrange(7)))
        result = compress(text, chance.choice([None, "request 7"]), lossless=chance.random() < 0.2)
        assert retrieve(result.ref) == text
        assert len(result.text) <= len(text)
        assert result.tokens_after == tokens.count(result.text) <= result.tokens_before
        assert result.text == text or result.ref in result.text
    assert not caplog.records


@pytest.mark.parametrize(
    "original",
    [
        b"",
        LOG.encode("utf-16"),
        LOG.encode("utf-8-sig"),
        LOG.replace("\n", "\r\n").encode(),
        b"caf\xe9\x00\xff",
    ],
    ids=["empty", "utf-16", "bom", "crlf", "binary"],
)
def test_command_gives_any_file_back_byte_for_byte(run, tmp_path, original):
    (tmp_path / "in").write_bytes(original)
    result = json.loads(run("compress", tmp_path / "in", "--json")[1])
    assert run("retrieve", result["ref"])[:2] == (0, original)
    printed = run("compress", tmp_path / "in")[1]
    assert printed == original if len(original) < 10 else "request 1 [×200; 1 to 200]\n" in printed.decode()


@pytest.mark.parametrize(
    ("flags", "output"),
    [
        (["--lines", "2-3"], b"two\r\nthr\x0cee\n"),
        (["--lines", "4-"], b"four\nfive"),
        (["--lines", "1"], b"one\n"),
        (["--chars", "5-7"], b"two"),
        (["--search", "FIVE"], b"3-thr\x0cee\n4-four\n5:five\n"),
        (["--search", ".*"], b"[no match for '.*' in 5 lines]\n"),
    ],
)
def test_a_part_can_be_retrieved(run, flags, output):
    assert run("retrieve", compress("one\ntwo\r\nthr\fee\nfour\nfive").ref, *flags)[:2] == (0, output)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["retrieve", "../../etc"], "is not a ref"),
        (["retrieve", "0" * 16], "No original"),
        (["retrieve", "REF", "--lines", "9-3"], "not a range"),
        (["retrieve", "REF", "--lines", "500"], "ends at line 200"),
        (["retrieve", "REF", "--lines", "x"], "such as 10-40"),
        (["retrieve", "REF", "--lines", "1", "--search", "a"], "only one"),
        (["retrieve", "REF", "--lines", "1", "--delete"], "whole original"),
        (["compress", "absent.txt"], "Cannot read absent.txt"),
        (["compress", __file__, "--kind", "poem"], "Choose from"),
        (["compress", __file__, "--budget", "0"], "too small"),
    ],
)
def test_bad_input_names_its_cause(run, arguments, cause):
    ref = compress(LOG).ref
    status, _, error = run(*(ref if word == "REF" else word for word in arguments))
    assert status == 2
    assert cause in error.decode()


def test_search_of_one_long_line_gives_snippets_with_their_characters():
    ref = compress("x" * 50_000 + "needle" + "y" * 50_000).ref
    assert retrieve(ref, search="needle") == f"1:[chars 49801-50200] {retrieve(ref, chars=(49801, 50200))}\n"
    assert len(retrieve(ref, search="x")) < 25_000


def test_original_is_kept_from_sweeps_until_deleted():
    originals, sha256 = Originals.default(), hashlib.sha256(LOG.encode()).hexdigest()
    ref = compress(LOG).ref
    assert list(bodies_outside(originals.bodies.storage, ())) == [sha256]
    assert originals.delete(ref)
    assert not originals.bodies.has(sha256)
    assert not list(bodies_outside(originals.bodies.storage, ()))


def test_crawled_body_is_retrieved_but_not_deleted():
    originals = Originals.default()
    sha256 = originals.bodies.put(b"crawled")
    assert not originals.delete(sha256)
    assert retrieve(sha256) == retrieve(sha256[:16]) == "crawled"


def test_compressing_again_repairs_a_damaged_original():
    ref = compress(LOG).ref
    Originals.default().bodies.storage.write(body_name(hashlib.sha256(LOG.encode()).hexdigest()), b"torn")
    assert retrieve(compress(LOG).ref) == retrieve(ref) == LOG


def test_ambiguous_ref_is_refused():
    ref = compress(LOG).ref
    Originals.default().bodies.storage.write(body_name(ref + "0" * 48), b"")
    with pytest.raises(InputError, match="several bodies"):
        retrieve(ref)


@pytest.mark.parametrize(
    ("head", "encoding"), [("<meta charset=koi8-r>", "koi8-r"), ("", "cp1251"), ("", "utf-16")]
)
def test_a_saved_page_is_read_in_its_own_encoding(run, tmp_path, head, encoding):
    words = "Это страница о погоде в нашем городе"
    page = f"<html>{head}<script>{'track(1);' * 200}</script><p>{words}</p></html>".encode(encoding)
    result = compress(page)
    assert result.kind == "html" and words in result.text and words in retrieve(result.ref)
    (tmp_path / "page.html").write_bytes(page)
    assert run("compress", tmp_path / "page.html")[:2] == (0, result.text.encode())
    assert run("retrieve", result.ref)[1] == page
