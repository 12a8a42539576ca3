"""Checks rule files and builds their rules. Every fault is an InputError with file, line and field."""

from collections.abc import Sequence
from pathlib import Path, PurePath

import webencodings

from flowstone.events.errors import InputError
from flowstone.extract.rules.fields import SELECTOR_KEYS, parse_fields, parse_selector
from flowstone.extract.rules.place import Place
from flowstone.extract.rules.rule import Rule
from flowstone.extract.rules.syntax import MAX_RULE, plain_copy, read_text
from flowstone.extract.selectors import Selector
from flowstone.extract.transforms import Options
from flowstone.extract.where import parse_condition

SUFFIXES = (".yaml", ".yml", ".json")
_KEYS = ("name", "description", "match", "item", "key", "follow", "decimal", "fields", "where")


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
    place.keys(_KEYS)
    if not place.value.get("fields") and not place.value.get("follow"):
        raise place.error('needs "fields", such as: fields: {title: {selector: h1}}')
    name = given.text() if (given := place.get("name")) else PurePath(place.origin).stem
    if not 0 < len(name) <= 100 or not name.isprintable() or set(name) & set("/\\"):
        raise (given or place).error('needs a "name" of 1 to 100 printable characters, with no slash.')
    options = Options().updated(place)
    fields = parse_fields(place["fields"], options, trusted) if "fields" in place.value else ()
    names = {field.name: field.type for field in fields}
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
    )


def _members(place: Place, key: str) -> list[Place]:
    return place[key].each() if key in place.value else []


def _selector(place: Place, trusted: bool) -> Selector:
    if isinstance(place.value, dict):
        place.keys(SELECTOR_KEYS)
    if (selector := parse_selector(place, trusted)) is None:
        raise place.wants("a selector")
    return selector
