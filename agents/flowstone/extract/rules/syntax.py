"""Reads YAML or JSON into plain data and the line of each value. No tag ever builds an object."""

import json
import math
import re
from typing import Any

import yaml

from flowstone.events.errors import InputError
from flowstone.extract.rules.place import Trail

MAX_RULE = 256 * 1024  # characters
MAX_VALUES = 10_000  # with aliases written out
MAX_DEPTH = 32

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
# YAML 1.1 would also read `no` as false, `010` as 8 and `1:30` as 90.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?")
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|seq|map|int|float|bool|null|merge|timestamp|value|yaml)")


def read_text(text: str, origin: str, *, is_json: bool = False) -> tuple[Any, dict[Trail, int]]:
    if len(text) > MAX_RULE:
        raise _too_large(origin)
    reader = _Reader(origin)
    try:
        if is_json:
            data = json.loads(text)
            # YAML's parser supplies the lines and finds repeated keys, but takes no tabs.
            reader.read(yaml.compose(re.sub(r"[\t\x7f-\x9f]", " ", text), yaml.SafeLoader), ())
        else:
            data = reader.read(yaml.compose(text, yaml.SafeLoader), ())
    except json.JSONDecodeError as error:
        raise InputError(f"{origin}:{error.lineno}: not valid JSON: {error.msg}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{origin}:{line}: not valid YAML: {error.problem}. Indent with spaces, and put single quotes "
            "around a value that holds any of [ ] { } , : # * @ \\"
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin}: not a YAML or JSON file: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise _too_large(origin) from None
    return data, reader.lines


def plain_copy(data: object, origin: str) -> Any:
    """A copy that holds only JSON values, within the limits of a rule."""
    values = characters = 0

    def copy(value: object, depth: int) -> Any:
        nonlocal values, characters
        values += 1
        characters += len(value) if isinstance(value, str) else 0
        if values > MAX_VALUES or characters > MAX_RULE or depth > MAX_DEPTH:
            raise _too_large(origin)
        if isinstance(value, dict):
            return {copy(str(key), depth): copy(inner, depth + 1) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [copy(inner, depth + 1) for inner in value]
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        raise InputError(f"{origin}: the rule holds {value!r:.60}, which is no JSON value.")

    return copy(data, 0)


def _too_large(origin: str) -> InputError:
    return InputError(
        f"{origin}: too large for a rule. The limits are {MAX_RULE // 1024} KiB, {MAX_VALUES:,} values "
        f"and {MAX_DEPTH} levels, with aliases written out."
    )


class _Reader:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.lines: dict[Trail, int] = {}
        self.values = 0

    def read(self, node: yaml.Node | None, trail: Trail, depth: int = 0) -> Any:
        if node is None:
            return None
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise _too_large(self.origin)
        self.lines.setdefault(trail, node.start_mark.line + 1)
        if not _STANDARD_TAG.fullmatch(node.tag):
            raise self._error(node, f'a rule cannot use the YAML tag "{node.tag}"')
        if isinstance(node, yaml.SequenceNode):
            return [self.read(inner, (*trail, index), depth + 1) for index, inner in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            if node.style or node.tag.endswith(":str"):
                return node.value
            if _NUMBER.fullmatch(node.value):
                return json.loads(node.value)
            return _WORDS.get(node.value.lower(), node.value)
        return self._mapping(node, trail, depth)

    def _mapping(self, node: yaml.Node, trail: Trail, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text")
            if key.tag.endswith(":merge"):
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode):
                        raise self._error(key, '"<<" takes a mapping')
                    merged = self.read(base, trail, depth + 1) | merged
            elif key.value in own:
                raise self._error(key, f'"{key.value}" is given twice')
            else:
                self.lines[(*trail, key.value)] = key.start_mark.line + 1
                own[key.value] = self.read(value, (*trail, key.value), depth + 1)
        return merged | own

    def _error(self, node: yaml.Node, complaint: str) -> InputError:
        return InputError(f"{self.origin}:{node.start_mark.line + 1}: {complaint}.")
