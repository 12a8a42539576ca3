"""Paths into JSON, such as `$.data.items[*].name`. Each step visits a value once, so none can stall."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from turbohtml import Node

from flowstone.extract.data.structured import json_ld, objects_in, types_of

_STEP = re.compile(
    r"""(?P<filter>\[(?:\?(?:"[^"]*"|'[^']*'|\[[^\[\]?]*\]|[^\[\]"'])*|-?\d*:-?\d*(?::-?\d+)?)\])|"""
    r"""(?P<all>\.?\*|\[\*?\])|\.\.(?P<deep>[^.\[\]]+)|\[(?P<index>-?\d{1,9})\]"""
    r"""|\.?\[(?P<quoted>"[^"]*"|'[^']*')\]|\.?(?P<key>[^.\[\]]+)"""
)


@lru_cache(maxsize=512)
def steps_of(path: str) -> tuple[tuple[str, str], ...]:
    steps = []
    position = 1 if path == "$" or path.startswith(("$.", "$[")) else 0
    while position < len(path):
        if not (match := _STEP.match(path, position)) or not (kind := match.lastgroup):
            raise ValueError(f'cannot read the JSON path "{path}" from "{path[position:]}" on')
        if kind == "filter":
            _filter(match[kind])
        steps.append(("key", match[kind][1:-1]) if kind == "quoted" else (kind, match[kind]))
        position = match.end()
    if sum(kind == "deep" for kind, _ in steps) > 1:
        raise ValueError('a JSON path takes ".." only once')
    return tuple(steps)


@lru_cache(maxsize=512)
def _filter(step: str) -> Callable[[Any], list[Any]]:
    """A filter or a slice of RFC 9535, less what could stall: patterns, and searches at any depth."""
    from jsonpath_rfc9535 import JSONPathEnvironment, JSONPathError

    environment = JSONPathEnvironment()
    for name in ("match", "search"):
        del environment.function_extensions[name]
    if re.search(r"\.\.|\$", re.sub(r""""[^"]*"|'[^']*'""", "", step)):
        raise ValueError('a filter takes neither ".." nor "$"')
    try:
        query = environment.compile(f"${step}")
    except JSONPathError as error:
        raise ValueError(f'cannot read the filter "{step}": {str(error).partition(", line")[0]}') from None
    return lambda value: query.find(value).values()


def find_json(path: str, root: Any) -> list[Any]:
    return _follow(steps_of(path), [root])


def find_json_ld(path: str, scope: Node) -> list[Any]:
    """The path starts with a type, as in `Product.offers.price`. Outer objects come first."""
    (_, wanted), *steps = steps_of(path)
    typed = [thing for thing in objects_in(json_ld(scope)) if wanted in types_of(thing)]
    distinct = {str(thing.get("@id") or id(thing)): thing for thing in reversed(typed)}
    return _follow(
        tuple(steps), [thing for thing in typed if distinct[str(thing.get("@id") or id(thing))] is thing]
    )


def json_ld_paths(scope: Node) -> Iterator[tuple[str, Any]]:
    """Each plain value of the outer objects, with its path. A trail of links is about other pages."""

    def below(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        for each in _spread([value])[:1]:
            if not isinstance(each, dict):
                yield path, each
            for key in filter(str.isidentifier, each) if isinstance(each, dict) and depth else ():
                yield from below(f"{path}.{key}", each[key], depth - 1)

    outer = _spread(json_ld(scope))
    for thing in [*outer, *_follow((("key", "@graph"),), outer)]:
        for kind in _spread([thing.get("@type")])[:1] if isinstance(thing, dict) else ():
            if str(kind).isidentifier() and not str(kind).endswith("List"):
                yield from below(kind, thing, 3)


def _follow(steps: tuple[tuple[str, str], ...], values: list[Any]) -> list[Any]:
    for kind, name in steps:
        if kind == "index":
            # JSON-LD writes a list of one as its only member.
            lists = (value if isinstance(value, list) else [value] for value in values)
            values = [each[int(name)] for each in lists if -len(each) <= int(name) < len(each)]
        elif kind == "filter":
            values = [
                hit for value in values if isinstance(value, list | dict) for hit in _filter(name)(value)
            ]
        elif kind == "all":
            objects_are_lists = name.endswith("*")
            values = _spread(
                [list(v.values()) if objects_are_lists and isinstance(v, dict) else v for v in values]
            )
        else:
            holders = objects_in(values) if kind == "deep" else _spread(values)
            values = [holder[name] for holder in holders if isinstance(holder, dict) and name in holder]
    return values if steps and steps[-1][0] == "all" else _spread(values)


def _spread(values: list[Any]) -> list[Any]:
    return [v for value in values for v in (value if isinstance(value, list) else [value]) if v is not None]
