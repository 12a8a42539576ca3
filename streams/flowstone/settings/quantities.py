"""Reads the durations, sizes and ranges that a user types, and writes counts."""

import re

from flowstone.events.errors import InputError

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"": 1, "b": 1} | {
    f"{letter}{ending}": (1024 if ending == "ib" else 1000) ** power
    for power, letter in enumerate("kmgt", 1)
    for ending in ("", "b", "ib")
}


def duration(text: str) -> float:
    """In seconds, which is also the unit of a bare number."""
    return _quantity(text, _SECONDS, "a time, such as 90s, 15m, 2h or 30d")


def size(text: str) -> int:
    return round(_quantity(text, _BYTES, "a size, such as 500MB or 2GiB"))


def _quantity(text: str, units: dict[str, int], kind: str) -> float:
    match = re.fullmatch(r"\+?((?:\d{1,18}(?:\.\d*)?|\.\d+)(?:e[-+]?\d\d?)?) *([a-z]*)", text.strip().lower())
    if not match or match[2] not in units:
        raise InputError(f"{text[:80]!r} is not {kind}.")
    return float(match[1]) * units[match[2]]


def span(name: str, given: str | int | None) -> tuple[int, int | None] | None:
    """The first and the last of a range, which may be open. `name` is for the error."""
    if given is None:
        return None
    found = re.fullmatch(r"([0-9]{1,15})(?:([-:,])([0-9]{0,15}))?", str(given).replace(" ", ""))
    if not found:
        raise InputError(f"{name} {str(given)[:80]!r} is not a range. Give one such as 10-40, 10- or 10.")
    first, dash, last = found.groups()
    return int(first), int(last) if last else None if dash else int(first)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
