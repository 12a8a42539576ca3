import pytest

from flowstone.events.errors import InputError
from flowstone.settings.quantities import duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        (".5s", 0.5),
        ("15 M", 900),
        ("1.5h", 5400),
        ("30d", 2592000),
        ("1w", 604800),
        ("2e-3", 0.002),
    ],
)
def test_a_duration_is_read_in_seconds(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "nan", "inf", "1e999", "5x", "h"])
def test_anything_else_is_named(text):
    with pytest.raises(InputError, match="is not a time"):
        duration(text)
