"""The steps that turn a found value into a field's value. A step raises ValueError when it cannot."""

import inspect
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC
from decimal import Decimal
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import ada_url

from flowstone.extract.patterns import compiled
from flowstone.extract.rules.place import Place
from flowstone.extract.source import Source
from flowstone.extract.values.dates import check_format, read_moment
from flowstone.extract.values.numbers import Reading, read_number

ENTRY_POINTS = "flowstone.transforms"
TYPES = ("str", "int", "float", "bool", "date", "datetime")
MAX_GROWTH = 1_000_000  # characters that one `replace` may add

_TRUTH = dict.fromkeys(("true", "yes", "y", "on", "1", "✓", "✔"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "off", "0", "✗", "✘"), False)
_CASES: dict[str, Callable[[str], str]] = {"lower": str.lower, "upper": str.upper}
_BUILT_IN = ("strip", "replace", "regex", "split", "type", "cents", "url_join", *_CASES, *TYPES)


@dataclass(frozen=True)
class Step:
    name: str
    gives: str
    run: Callable[[Any, Source], Any] = field(compare=False, repr=False)
    # Under `many`, a step that can give several values gives them all.
    spread: Callable[[Any], Iterator[Any]] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Options:
    decimal: str | None = None
    formats: tuple[str, ...] = ()
    is_data: bool = False  # the value is written for programs, as in JSON, and not in the page's language

    def updated(self, place: Place) -> "Options":
        options = self
        if mark := place.get("decimal"):
            if mark.value not in (".", ","):
                raise mark.wants('"." or "," in quotes')
            options = replace(options, decimal=mark.value)
        if given := place.get("format"):
            options = replace(options, formats=tuple(layout.text() for layout in given.each()))
            with given.checking("a bad date format"):
                for layout in options.formats:
                    check_format(layout)
        return options


def parse_step(name: str, place: Place, options: Options, *, bare: bool = False) -> Step | None:
    """`place` holds the step's argument, unless the step is a bare name. None for a step switched off."""
    if name == "type" and not bare:
        name, bare = place.choice("type", (*TYPES, "cents", "json")), True
        if name == "json":
            return Step(name, "json", lambda value, _: value)
    if name in (*TYPES, "cents", *_CASES):
        if not bare and not place.flag():
            return None
        if name in _CASES:
            return Step(name, "str", lambda value, _: _CASES[name](as_text(value)))
        gives = "int" if name == "cents" else name
        return Step(name, gives, lambda value, source: convert(value, name, options, source))
    if name == "strip":
        affixes = [] if bare or place.value is True else [affix.text() for affix in place.each()]
        return Step(name, "str", lambda value, _: _strip(as_text(value), affixes))
    if name == "url_join":
        return _url_join(place, bare)
    if name not in _BUILT_IN:
        return _custom(name, place, bare)
    if bare:
        raise place.error(f'needs an argument for "{name}", as in {{{name}: ...}}.')
    if name == "replace":
        if not isinstance(place.value, list) or len(place.value) != 2:
            raise place.wants("[old, new]")
        old, new = place[0].text(), place[1].text(empty=True)
        return Step(name, "str", lambda value, _: _replace(as_text(value), old, new))
    spread = partial(_split if name == "split" else _matches, place.text())
    if name == "regex":
        with place.checking("a bad regex"):
            compiled(place.text())
    return Step(name, "str", lambda value, _: next(spread(value), None), spread)


def literal(value: Any, kind: str) -> Any:
    """A value written in a rule, as the type of its field: "10" and 10 read the same."""
    try:
        return value if kind == "json" else convert(value, kind, Options(decimal="."), None)
    except ArithmeticError:
        raise ValueError("out of range") from None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def convert(value: Any, kind: str, options: Options, source: Source | None) -> Any:
    language = source.language if source and not options.is_data else ""
    if kind == "str":
        return as_text(value)
    if isinstance(value, dict | list):
        raise ValueError("not a single value")
    if kind == "bool":
        if (truth := _TRUTH.get(as_text(value).strip().lower())) is None:
            raise ValueError("neither true nor false")
        return truth
    if kind in ("date", "datetime"):
        moment = read_moment(
            as_text(value), options.formats, source.captured_at if source else None, language
        )
        if kind == "date":
            return moment.date().isoformat()
        return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat().replace("+00:00", "Z")
    if isinstance(value, int | float) and not isinstance(value, bool):
        number = Decimal(str(value))
    else:
        is_plain = options.is_data and re.fullmatch(r"-?\d+\.(\d\d?|\d{4,})", as_text(value))
        number = read_number(as_text(value), Reading("." if is_plain else options.decimal, kind, language))
    if not math.isfinite(number) or (
        kind != "float" and abs(number) * (100 if kind == "cents" else 1) >= 2**63
    ):
        raise ValueError("too large a number")
    if kind == "float":
        return float(number)
    number *= 100 if kind == "cents" else 1
    if number != int(number):
        raise ValueError("not a whole number of cents" if kind == "cents" else "not a whole number")
    return int(number)


def _strip(text: str, affixes: list[str]) -> str:
    for affix in affixes:
        if any(c.isalnum() for c in affix):
            # As a set of characters, " left" would also eat the end of "5 feet".
            text = text.removeprefix(affix).removesuffix(affix).strip()
        else:
            text = text.strip(affix + " ")
    return text.strip()


def _replace(text: str, old: str, new: str) -> str:
    if len(new) > len(old) and text.count(old) * (len(new) - len(old)) > MAX_GROWTH:
        raise ValueError(f'"replace" would add more than {MAX_GROWTH:,} characters')
    return text.replace(old, new)


def _split(separator: str, value: Any) -> Iterator[str]:
    return (part.strip() for part in as_text(value).split(separator))


def _matches(pattern: str, value: Any) -> Iterator[str]:
    matched = False
    for match in compiled(pattern).finditer(as_text(value)):
        matched = True
        yield next(
            (group for group in match.groups() if group is not None), "" if match.groups() else match[0]
        )
    if not matched:
        raise NoMatchError(f"does not match the regex {pattern}")


class NoMatchError(ValueError):
    pass


def _url_join(place: Place, bare: bool) -> Step | None:
    base = place.value if not bare and isinstance(place.value, str) and "/" in place.value else None
    if base is None and not bare and not place.flag():
        return None
    if base and not ada_url.check_url(base):
        raise place.wants("true or an absolute URL")

    def join(value: Any, source: Source) -> str:
        try:
            return ada_url.join_url(base or source.base_url, as_text(value))
        except ValueError:
            raise ValueError("cannot be joined to the address of the page") from None

    return Step("url_join", "str", join)


@cache
def installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}


def _custom(name: str, place: Place, bare: bool) -> Step:
    """A rule only ever names a transform. What the name runs was settled by whoever installed it."""
    if name not in installed():
        raise place.unknown("transform", name, (*_BUILT_IN, "default", *installed()))
    named = place.value if isinstance(place.value, dict) else {}
    listed = [] if bare or isinstance(place.value, dict) else [member.value for member in place.each()]
    try:
        function = installed()[name].load()
        signature = inspect.signature(function)
        signature.bind("", *listed, **named)
    except Exception as error:
        raise place.error(f'cannot use the transform "{name}": {error}.') from None

    def run(value: Any, _: Source) -> Any:
        try:
            return json.loads(json.dumps(function(value, *listed, **named), allow_nan=False))
        except Exception as error:
            raise ValueError(f"{name}: {error}") from None

    returned = getattr(signature.return_annotation, "__name__", signature.return_annotation)
    return Step(name, returned if returned in ("str", "int", "float", "bool") else "json", run)
