import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowstone.compress.handler import split


@pytest.mark.parametrize(
    ("markdown", "parts"),
    [
        ("", [""]),
        ("# A\none\n# B\ntwo\n", ["# A\none\n# B\ntwo\n"]),
        ("# A\none two\n## B\nthree four five\n", ["# A\none two\n", "## B\nthree four five\n"]),
        ("# A\n# B\n```\n# comment\n```\n", ["# A\n", "# B\n```\n# comment\n```\n"]),
        ("one two three\n\nfour five six", ["one two three\n\n", "four five six"]),
        ("x" * 30, ["x" * 24, "x" * 6]),
    ],
)
def test_long_text_is_cut_at_a_heading_where_there_is_one(markdown, parts):
    assert split(markdown, 24) == parts


@settings(derandomize=True, max_examples=200)
@given(
    st.lists(st.sampled_from(["# ", "```", "\n", "\n\n", " ", "word", "語"])).map("".join), st.integers(1, 20)
)
def test_parts_fit_and_join_to_the_text(markdown, longest):
    parts = split(markdown, longest)
    assert "".join(parts) == markdown
    assert max(map(len, parts)) <= longest
