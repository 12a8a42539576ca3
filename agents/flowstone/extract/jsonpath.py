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
    blocks = [
        read_json(script.text.strip().removeprefix("<!--").removesuffix("-->").strip().removesuffix(";"))
        for script in scope.select('script[type^="application/ld+json" i]')
    ]
    typed = [
        thing
        for thing in _objects(blocks)
        if any(str(name).rpartition("/")[2] == wanted for name in _spread([thing.get("@type")]))
    ]
    return _follow(tuple(steps), typed)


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
