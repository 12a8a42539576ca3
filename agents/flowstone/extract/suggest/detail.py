"""Drafts a field of a page that shows one thing: by what names the value, before where it stands."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from turbohtml import Element, Text

from flowstone.content.parse import lineage
from flowstone.events.errors import InputError
from flowstone.extract.data.paths import json_ld_paths
from flowstone.extract.engine import extract
from flowstone.extract.healing import cells
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.source import Source
from flowstone.extract.suggest.examples import ADDRESSES, Spot, fold, pattern_for, tidy
from flowstone.extract.suggest.fields import Field, typed
from flowstone.extract.writing import by_label, priced, xpath_to

MAX_ITEM = 3000  # characters, past which a few like boxes are the parts of a page
MAX_TRIED = 60  # ways to read one value

Way = tuple[float, Field]  # its cost grows with the chance that it fails on another page

_MARGINS = (
    "nav, aside, footer, select, [hidden], [role=navigation], [class*=breadcrumb i], [id*=breadcrumb i]"
)
_LABELS = ("dt", "th", "label", "b", "strong")


def detail_field(
    source: Source, name: str | None, example: str, spots: Sequence[Spot], siblings: Sequence[Source]
) -> tuple[Spot, Field]:
    """The cheapest way that reads the example, and that holds on the sibling pages."""
    if any(spot.attr == "text" and not spot.part for spot in spots):  # The example is what the page shows.
        spots = [spot for spot in spots if spot.attr in ("text", "content")]
    ways = [
        (cost + _doubt(spot) + _misnaming(name, field), field, spot)
        for spot in spots
        for cost, field in _ways(source, spot)
    ]
    ways += [
        (0.5, {"jsonld": path}, spots[0])
        for path, value in json_ld_paths(source.root)
        if fold(str(value)) == fold(example)
    ]
    tried = sorted(ways, key=lambda way: way[0])[:MAX_TRIED]
    wanted = {fold(example), *(fold(spot.value) for spot in spots if not spot.part)}
    right = [way for way in tried if fold(_read(way[1], source) or "") in wanted]
    if not right:
        return spots[0], {"selector": spots[0].element.css_path()}
    columns = [[_read(field, page) for page in siblings] for _, field, _ in right]
    # Two places that show the same on a sibling, as a heading and a title do, vouch for each other.
    votes = Counter(
        (at, value)
        for _, column in {(w[2], tuple(c)) for w, c in zip(right, columns, strict=True)}
        for at, value in enumerate(column)
    )
    varies = any(value and fold(value) != fold(example) for column in columns for value in column)

    def cost(index: int) -> float:
        column = columns[index]
        misses = sum(
            1
            if not value
            else 0.5 * (cells.shape(value) != cells.shape(example)) + 0.2 * (votes[at, value] < 2)
            for at, value in enumerate(column)
        )
        is_fixed = varies and all(fold(value or "") == fold(example) for value in column)
        return right[index][0] + 8 * misses / max(1, len(column)) + 6 * is_fixed

    best = min(range(len(right)), key=cost)
    _, field, spot = right[best]
    if field.get("attr") in ADDRESSES:
        return spot, field | {"url_join": True}
    values = [str(_read(field, source)), *filter(None, columns[best])]
    conversion = typed(values)
    # One whole number may be a code, whose leading zero another page would lose.
    return spot, field | (conversion if conversion.get("type") != "int" or len(values[0]) < 4 else {})


def _read(field: Field, source: Source) -> str | None:
    try:
        rows = extract(parse_rule({"fields": {"value": field}}, "draft", trusted=True), source).rows
    except InputError:
        return None
    return rows[0].data["value"] if rows else None


def _misnaming(name: str | None, field: Field) -> float:
    """Of several labels over one value, "Price" is the price, and "Total price" only happens to equal it."""
    wanted = cells.name_words((name or "").replace("_", " "))
    said = cells.name_words(field.get("after") or field.get("text") or field.get("selector") or "")
    if "after" in field and wanted:
        return -0.3 if said and said <= wanted else 0.8
    return -0.3 * bool(wanted & said)


def _doubt(spot: Spot) -> float:
    """A value that is repeated in a menu, a link or an attribute is there by chance as often as not."""
    element = spot.element
    is_link = spot.attr == "text" and element.closest("a[href]") is not None
    is_stated = spot.attr in ("text", "content", "datetime", *ADDRESSES)
    is_aside = element.closest(_MARGINS) is not None or cells.is_listed(element)
    is_heading = spot.attr == "text" and element.closest("h1") is not None
    return 2 * is_aside + 0.5 * is_link + (1.2 if is_stated else 2) * (spot.attr != "text") - 0.6 * is_heading


def _ways(source: Source, spot: Spot) -> Iterator[Way]:
    element = spot.element
    own = [node for node in element.children if isinstance(node, Text) and node.data.strip()]
    run = next(
        (node for node in own if spot.part and fold(node.data.lstrip(":： ")) == fold(spot.part)), None
    )
    more: dict[str, Any] = {"attr": spot.attr} if spot.attr != "text" else {}
    if spot.attr == "text":
        yield from _labelled(source, spot, run)
    if run is not None:
        for cost, css in priced(element, source.root):
            if path := xpath_to(css):
                yield cost + 0.7, {"xpath": f"{path}/text()[normalize-space()][{own.index(run) + 1}]"}
    if pattern := pattern_for(spot):
        more["regex"] = pattern
    extra = (2.5 if run is not None else 1.5) * bool(pattern) + 1.5 * (element.tag == "title")
    extra += 8 * bool(pattern and pattern.startswith("^.{"))  # It counts characters.
    yield from ((cost + extra, {"selector": css, **more}) for cost, css in priced(element, source.root))
    yield from ((1 + extra, {"xpath": path, **more}) for path in by_label(element))


def _labelled(source: Source, spot: Spot, run: Text | None) -> Iterator[Way]:
    if spot.part and run is None:
        start = spot.value.casefold().find(spot.part.casefold())
        if label := re.search(r"([^\W\d][^:：|•]{1,30}[:：])\s*$", spot.value[:start]):
            yield 1.5, {"text": label[1], "regex": pattern_for(spot)}
        return
    for node in [run] if run is not None else lineage(spot.element, 3):
        before = next((each for each in node.previous_siblings if each.text.strip(" \t\r\n\xa0:：")), None)
        if before is None:
            continue
        text = tidy(before.text)
        is_marked = text.endswith((":", "：")) or (isinstance(before, Element) and before.tag in _LABELS)
        heading = source.root.select_one("h1")
        is_own = heading is not None and fold(text) in fold(heading.text)  # the thing's name is no label
        if isinstance(before, Element) and len(text) <= 40 and re.search(r"[^\W\d]{2}", text) and not is_own:
            is_named = "label" in f"{before.attr('class')}".lower() or before.tag == "td"
            if is_marked or (is_named and not re.search(r"\d", text)):
                yield 0.7 if is_marked else 1.6, {"after": text.rstrip(":： ")}
        return


def is_one_thing(spots: Sequence[Spot], places: Sequence[Sequence[Spot]], items: Sequence[Element]) -> bool:
    """Whether what repeats round the examples is a page's table of facts, or a list beside its subject."""
    in_heading = any(
        spot.element.closest("h1") is not None and not spot.part for each in places for spot in each
    )
    if in_heading and not any(item.select_one("h1") is not None or item.tag == "h1" for item in items):
        return True
    # A page of one thing has one main heading, and it is in no item of a list.
    headings = lineage(items[0])[-1].select("h1")
    if len(headings) == 1 and not set(items).isdisjoint(lineage(headings[0])):
        return True
    if len(items) < 4 and max(len(item.text) for item in items) > MAX_ITEM:
        return True
    labels = [_label_of(item) for item in items[:12]]
    is_facts = len(set(labels)) > 1 and sum(map(bool, labels)) >= 0.7 * len(labels)
    return (
        is_facts
        and not any(fold(spot.value) in map(fold, labels) for spot in spots)
        and len(spots) > (items[0].tag == "dt")
    )


def _label_of(item: Element) -> str:
    first = next(iter(item.stripped_strings), "")
    holder = item if item.tag == "dt" else item.select_one("dt, th, label")
    is_marked = first.endswith((":", "：")) or (
        holder is not None and tidy(holder.text) == first and len(item.select("td, dd")) < 2
    )
    return first if is_marked and len(first) <= 40 else ""
