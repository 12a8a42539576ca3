"""Paths into JSON, such as `$.data.items[*].name`. Each step visits a value once, so none can stall."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from turbohtml import Node

from flowstone.extract.source import read_json

_STEP = re.compile(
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
        steps.append(("key", match[kind][1:-1]) if kind == "quoted" else (kind, match[kind]))
        position = match.end()
    if sum(kind == "deep" for kind, _ in steps) > 1:
        raise ValueError('a JSON path takes ".." only once')
    return tuple(steps)


def find_json(path: str, root: Any) -> list[Any]:
    return _follow(steps_of(path), [root])


def find_json_ld(path: str, scope: Node) -> list[Any]:
    """The path starts with a type, as in `Product.offers.price`. Outer objects come first."""
    (_, wanted), *steps = steps_of(path)
    typed = [
        thing
        for thing in _objects(_blocks(scope))
        if any(str(name).rpartition("/")[2] == wanted for name in _spread([thing.get("@type")]))
    ]
    return _follow(tuple(steps), typed)


def json_ld_paths(scope: Node) -> Iterator[tuple[str, Any]]:
    """Each plain value of the outer objects, with its path. A trail of links is about other pages."""

    def below(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        for each in _spread([value])[:1]:
            if not isinstance(each, dict):
                yield path, each
            for key in filter(str.isidentifier, each) if isinstance(each, dict) and depth else ():
                yield from below(f"{path}.{key}", each[key], depth - 1)

    outer = _spread(_blocks(scope))
    for thing in [*outer, *_follow((("key", "@graph"),), outer)]:
        for kind in _spread([thing.get("@type")])[:1] if isinstance(thing, dict) else ():
            if str(kind).isidentifier() and not str(kind).endswith("List"):
                yield from below(kind, thing, 3)


def _blocks(scope: Node) -> list[Any]:
    return [
        read_json(script.text.strip().removeprefix("<!--").removesuffix("-->").strip().removesuffix(";"))
        for script in scope.select('script[type^="application/ld+json" i]')
    ]


def _follow(steps: tuple[tuple[str, str], ...], values: list[Any]) -> list[Any]:
    for kind, name in steps:
        if kind == "index":
            # JSON-LD writes a list of one as its only member.
            lists = (value if isinstance(value, list) else [value] for value in values)
            values = [each[int(name)] for each in lists if -len(each) <= int(name) < len(each)]
        elif kind == "all":
            objects_are_lists = name.endswith("*")
            values = _spread(
                [list(v.values()) if objects_are_lists and isinstance(v, dict) else v for v in values]
            )
        else:
            holders = _objects(values) if kind == "deep" else _spread(values)
            values = [holder[name] for holder in holders if isinstance(holder, dict) and name in holder]
    return values if steps and steps[-1][0] == "all" else _spread(values)


def _spread(values: list[Any]) -> list[Any]:
    return [v for value in values for v in (value if isinstance(value, list) else [value]) if v is not None]


def _objects(values: list[Any]) -> Iterator[dict[str, Any]]:
    while values:
        yield from (value for value in values if isinstance(value, dict))
        values = [
            inner
            for value in values
            if isinstance(value, dict | list)
            for inner in (value.values() if isinstance(value, dict) else value)
        ]
