from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowstone.compress import prose, tokens
from flowstone.compress.options import Options
from flowstone.compress.prose.units import cut, join
from flowstone.events.errors import InputError

MODEL = Path(__file__).parents[2] / ".tools/encoder"
FILLER = "".join(f"Shelf {n} holds some boxes. Nobody opens crate {n}.\n\n" for n in range(30))


@pytest.fixture(autouse=True)
def _no_encoder(monkeypatch, tmp_path):
    monkeypatch.setenv("FLOWSTONE_HOME", str(tmp_path))
    monkeypatch.delenv("FLOWSTONE_ENCODER", raising=False)


@pytest.mark.parametrize(
    ("passage", "query"),
    [
        ("Dr. J. Smith founded the\nbakeries in 1902.", "Who founds a bakery?"),
        ("Curie moved to Paris. She was 24.", "How old was Curie on moving?"),
        ("Le café ferme à minuit.", "CAFE"),
        ("Библиотека открылась весной.", "библиотеки"),
        ("长城全长两万多公里。", "长城有多长？"),
        ("東京タワーは赤い。", "タワーの色"),
        ("दिल्ली भारत की राजधानी है।", "राजधानी"),
        ("## Retries\n\nThree at most.", "retry"),
        ("```sh\nmake clean. Then\n\nmake otters\n```", "otters"),
    ],
)
def test_passage_that_bears_on_the_query_is_kept_whole(passage, query):
    shrunk = prose.shrink(f"{FILLER}{passage}\n\n# End\n\n{FILLER}", Options(query=query))
    assert passage in shrunk.text
    assert tokens.count(shrunk.text) < 60


@pytest.mark.parametrize(
    ("opening", "row", "closing"),
    [("| name | n |\n| --- | --- |\n", "| {} | 1 |\n", ""), ("```py\n", "call({})\n", "```\n")],
)
def test_part_of_a_table_or_code_block_keeps_its_frame(opening, row, closing):
    rows = "".join(row.format(name) for name in [*range(300), "otter", *range(300)])
    text = prose.shrink(f"# Zoo\n\n{opening}{rows}{closing}", Options(query="otter")).text
    assert text.startswith(f"# Zoo\n\n{opening}…\n")
    assert row.format("otter") in text
    assert text.endswith(closing or "…")


@pytest.mark.parametrize(
    "options",
    [
        Options(),
        Options(query="zebra"),
        Options(query="what is the"),
        Options(query="crate", lossless=True),
        Options(budget=9000),
    ],
)
def test_text_is_left_whole_without_a_reason_to_choose(options):
    assert prose.shrink(FILLER, options) is None


@pytest.mark.parametrize("query", [None, "zebra", "crate"])
@pytest.mark.parametrize("budget", [40, 200])
def test_budget_is_used_and_not_exceeded(query, budget):
    assert budget / 2 < tokens.count(prose.shrink(FILLER, Options(query=query, budget=budget)).text) <= budget


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(["A b. ", "\n", "\r\n", "# ", "```", "|-|", "- ", "。", "x" * 700, " "])))
def test_units_cover_the_text_in_order(pieces):
    text = "".join(pieces)
    units = cut(text)
    assert join(text, units, range(len(units))).rstrip() == text.rstrip()


def test_encoder_finds_an_answer_that_shares_no_word_with_the_query(monkeypatch):
    assert MODEL.is_dir(), "Run make tools."
    text, options = (
        f"{FILLER}The physician cured her illness.\n\n{FILLER}",
        Options(query="doctor treating disease"),
    )
    assert prose.shrink(text, options) is None
    monkeypatch.setenv("FLOWSTONE_ENCODER", str(MODEL))
    assert "physician" in prose.shrink(text, options).text
    summary = prose.shrink(text, Options(budget=60)).text
    assert "Shelf" in summary
    assert "physician" not in summary


def test_folder_without_a_model_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("FLOWSTONE_ENCODER", str(tmp_path))
    with pytest.raises(InputError, match=r"FLOWSTONE_ENCODER=.*found no onnx/"):
        prose.shrink(FILLER, Options(query="crate"))
