"""Checks rule files and builds their rules. Every fault is an InputError with file, line and field."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import webencodings

from flowstone.events.errors import InputError
from flowstone.events.facts import Request
from flowstone.extract.rules.place import Place
from flowstone.extract.rules.rule import Detail, Expectation, Field, Next, Rule
from flowstone.extract.rules.steering import parse_actions, parse_expect, parse_next, parse_request
from flowstone.extract.rules.syntax import MAX_RULE, plain_copy, read_text
from flowstone.extract.selectors import Kind, Selector, kind_of
from flowstone.extract.transforms import TYPES, Options, Step, literal, parse_step
from flowstone.extract.where import parse_condition

SELECTOR_KEYS = ("selector", "xpath", "text", "after", "json", "jsonld")
_BEFORE = ("regex", "replace", "strip")  # short forms, in the order in which they run around `transforms`
_AFTER = ("url_join", "type")
_VALUE_KEYS = ("attr", "transforms", *_BEFORE, *_AFTER, "format", "entity")
_FIELD_KEYS = (
    *SELECTOR_KEYS,
    *_VALUE_KEYS,
    "decimal",
    "default",
    "many",
    "fields",
    "heal",
    "any",
    "value",
    "required",
    "description",
)
_RESERVED = ("_rule", "_url", "_healed")

SUFFIXES = (".yaml", ".yml", ".json")
_KEYS = ("name", "description", "match", "item", "key", "follow", "decimal", "fields", "where")
_STEERING = ("request", "next", "actions", "detail", "expect")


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
    if rest and (first not in ("selector", "xpath") or rest not in (["text"], ["json"], ["text", "json"])):
        raise place[rest[-1]].error(f'has both "{first}" and "{rest[-1]}". Keep one.')
    kinds: dict[str, Kind] = {"xpath": "xpath", "text": "text", "after": "after", "json": "json"}
    kind = kind_of(given[first]) if first == "selector" else kinds.get(first, "jsonld")
    with place[first].checking("a bad selector"):
        return Selector(
            kind,
            given[first],
            containing=given.get("text") if rest else None,
            then_json=given.get("json") if rest else None,
            json_attr=place["attr"].text()
            if rest and "json" in rest and place.value.get("attr", "text") not in ("text", "html")
            else None,
            trusted=trusted,
        )


def _field(name: str, place: Place, options: Options, trusted: bool, prefix: str) -> Field:
    if isinstance(place.value, str):
        return Field(name, parse_selector(place, trusted))
    place.keys(_FIELD_KEYS)
    if given := place.get("value"):
        if extra := next((key for key in place.value if key not in ("value", "type", "description")), None):
            raise place[extra].error(f'has a fixed "value", so "{extra}" has nothing to do.')
        kind = place["type"].choice("type", (*TYPES, "json")) if "type" in place.value else "str"
        if given.value is None or (kind != "json" and isinstance(given.value, dict | list)):
            raise given.wants('one value, or "type: json"')
        with given.checking(f"a value that is no {kind}"):
            return Field(name, default=literal(given.value, kind), type=kind, is_constant=True)
    if choices := place.get("any"):
        field = _any(name, place, choices, options, trusted, prefix)
    else:
        field = _found_field(name, place, options, trusted, prefix)
    return replace(field, is_required="required" in place.value and place["required"].flag())


def _any(name: str, place: Place, choices: Place, options: Options, trusted: bool, prefix: str) -> Field:
    """Each alternative takes the keys beside `any`, and may override those that only it needs."""
    if extra := next((key for key in (*SELECTOR_KEYS, "fields") if key in place.value), None):
        raise place[extra].error(f'has "any", so "{extra}" belongs in its list.')
    if not isinstance(choices.value, list) or not choices.value:
        raise choices.wants("a list of ways to find it")
    shared = {key: value for key, value in place.value.items() if key not in ("any", "required")}
    whole = _found_field(name, replace(place, value=shared), options, trusted, prefix)
    alternatives = []
    for choice in choices.each():
        own = {"selector": choice.text()} if not isinstance(choice.value, dict) else choice.value
        replace(choice, value=own).keys((*SELECTOR_KEYS, "attr", *_BEFORE, "decimal", "format"))
        alternatives.append(_found_field(name, replace(choice, value=shared | own), options, trusted, prefix))
    return replace(whole, alternatives=tuple(alternatives), type=alternatives[0].type)


def _found_field(name: str, place: Place, options: Options, trusted: bool, prefix: str) -> Field:
    selector = parse_selector(place, trusted)
    if selector and "heal" in place.value and not place["heal"].flag():
        selector = replace(selector, heals=False)
    many = "many" in place.value and place["many"].flag()
    options = options.updated(place)
    if nested := place.get("fields"):
        if extra := next((key for key in (*_VALUE_KEYS, "default") if key in place.value), None):
            raise place[extra].error(f'has "fields", so "{extra}" belongs on one of them.')
        fields = parse_fields(nested, options, trusted, f"{prefix}{name}.")
        return Field(name, selector, many=many, fields=fields, type="json")
    is_json = selector is not None and (selector.kind in ("json", "jsonld") or bool(selector.then_json))
    steps, default = _steps(
        place, replace(options, is_data=is_json or place.value.get("attr") in ("content", "value"))
    )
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


def load_rules(paths: Sequence[Path]) -> list[Rule]:
    rules: list[Rule] = []
    homes: dict[str, Path] = {}
    for file in {file.resolve(): file for path in paths for file in rule_files(path)}.values():
        rule = _load(file)
        # A rule names a view and a table, and SQL ignores case.
        if (home := homes.setdefault(rule.name.lower(), file)) != file:
            raise InputError(f'{file}: {home} also has a rule named "{rule.name}". Give one another "name".')
        rules.append(rule)
    return rules


def parse_rule(data: object, origin: str, trusted: bool) -> Rule:
    """Takes plain data, or the text of a rule file. A rule that is not trusted runs under time limits."""
    data, lines = read_text(data, origin) if isinstance(data, str) else (data, {})
    return _build(Place(plain_copy(data, origin), origin, lines), trusted)


def rule_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.is_file()
    )
    if not files:
        raise InputError(f"{path}: this folder holds no rule file ({', '.join(SUFFIXES)}).")
    return files


def _load(file: Path) -> Rule:
    try:
        with file.open("rb") as stream:
            text = webencodings.decode(stream.read(4 * MAX_RULE + 4), "utf-8", errors="strict")[0]
    except OSError as error:
        raise InputError(f"{file}: cannot read the rule file: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}:{line}: this is not UTF-8 text. Save the rule file as UTF-8.") from None
    data, lines = read_text(text, str(file), is_json=file.suffix.lower() == ".json")
    return _build(Place(plain_copy(data, str(file)), str(file), lines), trusted=True)


def _build(place: Place, trusted: bool) -> Rule:
    if place.value is None:
        raise place.error('is empty. It needs at least "fields".')
    place.keys((*_KEYS, *_STEERING))
    if not place.value.get("fields") and not any(map(place.value.get, ("follow", *_STEERING[:4]))):
        raise place.error('needs "fields", such as: fields: {title: {selector: h1}}')
    name = given.text() if (given := place.get("name")) else PurePath(place.origin).stem
    if not 0 < len(name) <= 100 or not name.isprintable() or set(name) & set("/\\"):
        raise (given or place).error('needs a "name" of 1 to 100 printable characters, with no slash.')
    options = Options().updated(place)
    fields = parse_fields(place["fields"], options, trusted) if "fields" in place.value else ()
    detail = (
        _detail(given.about('"detail"'), fields, options, trusted) if (given := place.get("detail")) else None
    )
    names = {field.name: field.type for field in (*fields, *(detail.fields if detail else ()))}
    request = parse_request(given.about('"request"')) if (given := place.get("request")) else None
    if request and request.method == "POST" and "actions" in place.value:
        raise place["actions"].error('has "actions", which need a browser, and a POST, which does without.')
    where = place.get("where")
    return Rule(
        name=name,
        match=tuple(glob.text() for glob in _members(place, "match")),
        item=_selector(item, trusted) if (item := place.get("item")) else None,
        key=tuple(part.about('"key"').choice("field", names) for part in _members(place, "key")),
        follow=tuple(_selector(link, trusted) for link in _members(place, "follow")),
        fields=fields,
        where=parse_condition(where.about('"where"'), names) if where else None,
        data={"name": name} | place.value,
        trusted=trusted,
        request=request,
        next=_next(given.about('"next"'), request, trusted) if (given := place.get("next")) else None,
        actions=parse_actions(given) if (given := place.get("actions")) else (),
        detail=detail,
        expect=parse_expect(given.about('"expect"'), names)
        if (given := place.get("expect"))
        else Expectation(),
    )


def _next(place: Place, request: Request | None, trusted: bool) -> Next:
    if not isinstance(place.value, dict):
        place = replace(place, value={"selector": place.text()})
    place.keys((*SELECTOR_KEYS, "attr", *_BEFORE, "into", "start", "step"))
    source = _found_field("next", place, Options(), trusted, "")
    return parse_next(place, source if source.selector else None, request)


def _detail(place: Place, taken: tuple[Field, ...], options: Options, trusted: bool) -> Detail:
    if missing := next(
        (key for key in ("link", "fields") if key not in place.keys(("link", "fields"))), None
    ):
        raise place.error(f'needs "{missing}".')
    link = place["link"].about('"link" of "detail"')
    if isinstance(link.value, dict):
        link.keys((*SELECTOR_KEYS, "attr", *_BEFORE, "transforms", "url_join"))
    elif not isinstance(link.value, str):
        raise link.wants("a selector")
    fields = parse_fields(place["fields"], options, trusted)
    if twice := next(
        (each.name for each in fields if each.name.lower() in {f.name.lower() for f in taken}), None
    ):
        raise place["fields"][twice].error(f'has a field "{twice}", and so has the rule. Rename one.')
    return Detail(_field("link", link, options, trusted, ""), fields)


def _members(place: Place, key: str) -> list[Place]:
    return place[key].each() if key in place.value else []


def _selector(place: Place, trusted: bool) -> Selector:
    if isinstance(place.value, dict):
        place.keys(SELECTOR_KEYS)
    if (selector := parse_selector(place, trusted)) is None:
        raise place.wants("a selector")
    return selector
