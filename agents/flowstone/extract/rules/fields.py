"""Checks the fields of a rule: their selectors, their steps and their defaults."""

from typing import Any

from flowstone.extract.rules.place import Place
from flowstone.extract.rules.rule import Field
from flowstone.extract.selectors import Kind, Selector, kind_of
from flowstone.extract.transforms import Options, Step, literal, parse_step

SELECTOR_KEYS = ("selector", "xpath", "text", "after", "json", "jsonld")
_BEFORE = ("regex", "replace", "strip")  # short forms, in the order in which they run around `transforms`
_AFTER = ("url_join", "type")
_VALUE_KEYS = ("attr", "transforms", *_BEFORE, *_AFTER, "format", "entity")
_KEYS = (*SELECTOR_KEYS, *_VALUE_KEYS, "decimal", "default", "many", "fields", "description")
_RESERVED = ("_rule", "_url", "_healed")


def parse_fields(place: Place, options: Options, trusted: bool, prefix: str = "") -> tuple[Field, ...]:
    fields: dict[str, Field] = {}
    for name in place.keys():  # noqa: SIM118
        spec = place[name].about(f'field "{prefix}{name}"')
        if not name or "." in name or not name.isprintable() or name.lower() in _RESERVED:
            raise spec.error(f"needs another name: one with no dot, and none of {', '.join(_RESERVED)}.")
        if name.lower() in fields:
            raise spec.error(f'differs from "{fields[name.lower()].name}" only in case, which SQL ignores.')
        fields[name.lower()] = _field(name, spec, options, trusted, prefix)
    return tuple(fields.values())


def parse_selector(place: Place, trusted: bool) -> Selector | None:
    """From a bare string, or from the selector keys of a mapping."""
    if not isinstance(place.value, dict):
        with place.checking("a bad selector"):
            return Selector(kind_of(place.text()), place.text(), trusted=trusted)
    given = {key: place[key].text() for key in SELECTOR_KEYS if key in place.value}
    if not given:
        return None
    first, *rest = given
    if rest and (first not in ("selector", "xpath") or rest not in (["text"], ["json"])):
        raise place[rest[-1]].error(f'has both "{first}" and "{rest[-1]}". Keep one.')
    kinds: dict[str, Kind] = {"xpath": "xpath", "text": "text", "after": "after", "json": "json"}
    kind = kind_of(given[first]) if first == "selector" else kinds.get(first, "jsonld")
    with place[first].checking("a bad selector"):
        return Selector(
            kind,
            given[first],
            containing=given.get("text") if rest else None,
            then_json=given.get("json") if rest else None,
            trusted=trusted,
        )


def _field(name: str, place: Place, options: Options, trusted: bool, prefix: str) -> Field:
    if isinstance(place.value, str):
        return Field(name, parse_selector(place, trusted))
    place.keys(_KEYS)
    selector = parse_selector(place, trusted)
    many = "many" in place.value and place["many"].flag()
    options = options.updated(place)
    if nested := place.get("fields"):
        if extra := next((key for key in (*_VALUE_KEYS, "default") if key in place.value), None):
            raise place[extra].error(f'has "fields", so "{extra}" belongs on one of them.')
        fields = parse_fields(nested, options, trusted, f"{prefix}{name}.")
        return Field(name, selector, many=many, fields=fields, type="json")
    steps, default = _steps(place, options)
    kind = steps[-1].gives if steps else "str"
    if "format" in place.value and not any(step.gives in ("date", "datetime") for step in steps):
        raise place["format"].error('has a "format" but no "type: date" or "type: datetime".')
    return Field(
        name,
        selector,
        attr=place["attr"].text() if "attr" in place.value else "text",
        many=many,
        steps=tuple(steps),
        default=_default(default, kind, many),
        entity=place["entity"].text() if "entity" in place.value else None,
        type=kind,
    )


def _steps(place: Place, options: Options) -> tuple[list[Step], Place | None]:
    default = place.get("default")
    steps = [parse_step(key, place[key], options) for key in _BEFORE if key in place.value]
    listed = place["transforms"].each() if "transforms" in place.value else []
    for entry in listed:
        if not isinstance(entry.value, dict):
            steps.append(parse_step(entry.text(), entry, options, bare=True))
            continue
        names = [key for key in entry.value if key not in ("decimal", "format")]
        if len(names) != 1:
            raise entry.error("needs one transform in each entry, as in [{strip: x}, {type: int}].")
        if names != ["default"]:
            steps.append(parse_step(names[0], entry[names[0]], options.updated(entry)))
        elif entry is not listed[-1] or default:
            raise entry.error('takes one "default": as a key, or as the last transform.')
        else:
            default = entry["default"]
    steps += [parse_step(key, place[key], options) for key in _AFTER if key in place.value]
    return [step for step in steps if step], default


def _default(place: Place | None, kind: str, many: bool) -> Any:
    if place is None or place.value is None:
        return None
    with place.checking(f"a default that is no {kind}"):
        if many:
            return [literal(member.value, kind) for member in place.each()]
        return literal(place.value, kind)
