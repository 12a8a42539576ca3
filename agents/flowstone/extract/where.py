"""The row filter. A list passes a test when one of its members does, and null passes only `null` and `ne`."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from flowstone.extract.patterns import compiled
from flowstone.extract.rules.place import Place
from flowstone.extract.transforms import as_text, literal

_ORDER: dict[str, Callable[[Any, Any], bool]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_UNARY = ("null", "not_null", "true", "false")
_OPS = ("eq", "ne", *_ORDER, "in", "contains", "regex", *_UNARY)
_GROUPS = ("all", "any", "not")


@dataclass(frozen=True)
class Condition:
    op: str
    field: str = ""
    value: Any = None
    parts: tuple["Condition", ...] = ()

    def holds(self, row: Mapping[str, Any]) -> bool:
        if self.op in _GROUPS:
            results = (part.holds(row) for part in self.parts)
            return any(results) if self.op == "any" else all(results) == (self.op == "all")
        found = row[self.field]
        members = found if isinstance(found, list) else [] if found is None else [found]
        if self.op in ("null", "not_null"):
            return bool(members) == (self.op == "not_null")
        if self.op == "ne":
            return self.value not in members
        if self.op == "contains" and isinstance(found, list):
            return as_text(self.value) in map(as_text, members)
        return any(self._passes(member) for member in members)

    def _passes(self, found: Any) -> bool:
        if self.op in _ORDER:
            try:
                return _ORDER[self.op](found, self.value)
            except TypeError:  # only where the field's type is open, as after a custom transform
                return False
        if self.op == "contains":
            return as_text(self.value) in as_text(found)
        if self.op == "regex":
            return compiled(self.value).search(as_text(found)) is not None
        return found in self.value if self.op == "in" else bool(found == self.value)


def parse_condition(place: Place, types: Mapping[str, str]) -> Condition:
    if isinstance(place.value, list):
        return Condition("all", parts=tuple(parse_condition(part, types) for part in place.each()))
    keys = place.keys((*_GROUPS, "field", "op", "value"))
    if keys and all(key in _GROUPS for key in keys):
        groups = [
            Condition(key, parts=tuple(parse_condition(part, types) for part in place[key].each()))
            for key in keys
        ]
        return Condition("all", parts=tuple(groups))
    if "field" not in keys or "op" not in keys or any(key in _GROUPS for key in keys):
        raise place.error('needs either "field" and "op", or one of all, any and not.')
    name = place["field"].choice("field", types)
    # YAML reads the unquoted operators null, true and false as values.
    if (op := as_text(place.value["op"])) not in _OPS:
        raise place["op"].unknown("op", op, _OPS)
    return _test(place, name, op, types[name])


def _test(place: Place, name: str, op: str, kind: str) -> Condition:
    if op in _UNARY:
        if "value" in place.value:
            raise place["value"].error(f'takes no "value" with the op "{op}".')
        if op in ("null", "not_null"):
            return Condition(op, name)
        if kind not in ("bool", "json"):
            raise place.error(f'tests "{name}" for {op}, so that field needs "type: bool".')
        return Condition("eq", name, op == "true")
    if (given := place.get("value")) is None:
        raise place.error(f'needs a "value" with the op "{op}".')
    if given.value is None and op in ("eq", "ne"):
        return Condition("null" if op == "eq" else "not_null", name)
    if op == "regex":
        with given.checking("a bad regex"):
            compiled(given.text())
        return Condition(op, name, given.text())
    if op in _ORDER and kind == "str" and given.text().lstrip("-").replace(".", "", 1).isdigit():
        raise given.error(
            f'compares "{name}" with a number, so that field needs "type: float" or "type: int".'
        )
    if op != "in" and isinstance(given.value, list):
        raise given.wants("a single value")
    with given.checking(f'a value that does not suit the {kind} field "{name}"'):
        values = tuple(_operand(member.value, kind) for member in given.each())
    return Condition(op, name, values if op == "in" else values[0])


def _operand(value: Any, kind: str) -> Any:
    try:
        return literal(value, kind)
    except ValueError:
        if kind != "int":
            raise
        return literal(value, "float")
