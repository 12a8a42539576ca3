"""Turns what was typed in the form into a seed, or says which field is wrong."""

import msgspec

from flowstone.events.errors import InputError
from flowstone.events.seed import Seed

_LABELS = {"url": "URL", "max_pages": "Max pages", "max_depth": "Max depth", "render": "Browser"}


def seed_from(body: bytes) -> Seed:
    try:
        typed = msgspec.json.decode(body, type=dict[str, str])
    except (msgspec.DecodeError, UnicodeError):
        raise InputError("Send a JSON object whose values are strings.") from None
    if unknown := sorted(typed.keys() - _LABELS.keys()):
        raise InputError(f"The form has no field {unknown[0]!r}.")
    values = {name: text.strip() for name, text in typed.items() if text.strip()}
    if "url" not in values:
        raise InputError("Give a URL to start from, such as https://example.org/.")
    try:
        return msgspec.convert(values, Seed, strict=False)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).rpartition(" - at `$.")
        problem = problem.replace("`int | null`, got `str`", "`int`").replace("`int`", "a whole number")
        raise InputError(f"{_LABELS[field.strip('`')]}: {problem}.") from None
