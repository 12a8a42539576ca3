"""A page's JSON-LD, microdata and OpenGraph, each thing as an object of the JSON-LD kind."""

import html
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from turbohtml import Document, MicrodataItem, Node

from flowstone.extract.data.reading import read_json

MAX_DEPTH = 4  # of references within references
MAX_RESOLVED = 20_000  # values copied in for a page's references

_LISTS = ("@graph", "mainEntity", "itemListElement", "item", "hasVariant")
_WRAPPERS = ("ListItem",)
_PROPERTIES = ("og:", "product:", "article:", "book:", "profile:", "video:", "music:")


class Thing(NamedTuple):
    format: Literal["json-ld", "microdata", "opengraph"]
    type: str | None
    data: dict[str, Any]


def json_ld(scope: Node) -> list[Any]:
    """Each block, with what its `@id` references name in their place."""
    blocks = [read_json(script.text) for script in scope.select('script[type^="application/ld+json" i]')]
    named: dict[str, dict[str, Any]] = {}
    for each in objects_in(blocks):
        if isinstance(name := each.get("@id"), str) and len(each) > len(named.get(name, ("@id",))):
            named[name] = each
    room = MAX_RESOLVED

    def resolved(value: Any, above: tuple[str, ...], depth: int) -> Any:
        nonlocal room
        room -= depth > 0
        if isinstance(value, list):
            return [resolved(each, above, depth) for each in value]
        if not isinstance(value, dict):
            return (
                html.unescape(value)
                if isinstance(value, str) and ";" in value and "://" not in value
                else value
            )
        name = value.get("@id") if isinstance(value.get("@id"), str) else ""
        if (
            value.keys() <= {"@id", "@type"}
            and name in named
            and name not in above
            and depth < MAX_DEPTH
            and room > 0
        ):
            value, depth = named[name], depth + 1
        return {key: resolved(each, (*above, str(name)), depth) for key, each in value.items()}

    try:
        return [resolved(block, (), 0) for block in blocks]
    except RecursionError:
        return blocks


def objects_in(values: list[Any]) -> Iterator[dict[str, Any]]:
    """Outer ones first."""
    while values:
        yield from (value for value in values if isinstance(value, dict))
        values = [
            inner
            for value in values
            if isinstance(value, dict | list)
            for inner in (value.values() if isinstance(value, dict) else value)
        ]


def types_of(thing: dict[str, Any]) -> list[str]:
    given = thing.get("@type")
    return [str(name).rpartition("/")[2] for name in (given if isinstance(given, list) else [given]) if name]


def things(document: Document, url: str) -> Iterator[Thing]:
    """The members of a list, such as a listing's products, are things of their own too."""
    yield from (Thing("json-ld", types_of(each)[0], each) for each in _outer(json_ld(document)))
    if document.select_one("[itemscope]") is not None:
        items = [_as_json(item) for item in document.microdata(base_url=url)]
        yield from (Thing("microdata", types_of(each)[0], each) for each in _outer(items))
    graph: dict[str, Any] = {}
    for meta in document.select("meta[content]:is([property], [name^='og:'])"):
        if (name := meta.attr("property") or meta.attr("name") or "").startswith(_PROPERTIES):
            graph.setdefault(name.removeprefix("og:"), []).append(meta.attr("content"))
    if graph:
        yield Thing(
            "opengraph", graph.get("type", [None])[0], {key: _single(each) for key, each in graph.items()}
        )


def _outer(values: list[Any]) -> Iterator[dict[str, Any]]:
    pending, seen = values[::-1], set()
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, dict):
            kinds, name = types_of(value), str(value.get("@id") or id(value))
            if kinds and kinds[0] not in _WRAPPERS and name not in seen:
                seen.add(name)
                yield value
            if "BreadcrumbList" not in kinds:
                pending += (value[key] for key in reversed(_LISTS) if key in value)


def _as_json(item: MicrodataItem) -> dict[str, Any]:
    found: dict[str, Any] = {"@type": (item.type or "").rpartition("/")[2]} | (
        {"@id": item.id} if item.id else {}
    )
    for name, values in item.properties.items():
        found[name] = _single([" ".join(v.split()) if isinstance(v, str) else _as_json(v) for v in values])
    return found


def _single(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values
