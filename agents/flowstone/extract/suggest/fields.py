"""Drafts a rule's fields: where each value is, what to call it and what type it has."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from turbohtml import Element, Text

from flowstone.content.parse import children_of, lineage, parent_of, within
from flowstone.extract.similar import Likeness
from flowstone.extract.suggest.examples import ADDRESSES, Spot, pattern_for, tidy
from flowstone.extract.suggest.items import Listing, after
from flowstone.extract.writing import meaningful, selector_within

Field = dict[str, Any]

_CURRENCY = r"(?:[$€£¥￥₹₩₽]|R\$|USD|EUR|GBP|CHF|kr\.?|zł|Kč|元|円)"
_AMOUNT = r"\d[\d.,' ]*"
_PRICE = re.compile(rf"{_CURRENCY} ?{_AMOUNT}|{_AMOUNT}{_CURRENCY}")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,8})([.,]\d{3})*([.,]\d+)?")
_DATES = ("%Y-%m-%d", "%d.%m.%Y", "%Y/%m/%d", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y")
_SLASHED = ("%d/%m/%Y", "%m/%d/%Y")
_HEADINGS = "h1, h2, h3, h4, h5, h6"
_TAG_NAMES = {"time": "date", "dt": "term", "dd": "description", "p": "description", "a": "title"}
_ATTRIBUTE_NAMES = {"href": "link", "src": "image", "data-src": "image", "datetime": "date"}
_SAMPLE = 60
_MAX_SPOTS = 40


class Drafter:
    """Drafts fields for one listing."""

    def __init__(self, listing: Listing, likeness: Likeness) -> None:
        self._listing = listing
        self._likeness = likeness
        self._sample = listing.items[:: 1 + len(listing.items) // _SAMPLE]

    def targets(self, spot: Spot) -> dict[Element, list[Element]]:
        """The elements like the spot's, for its own item and a sample of the others."""
        item = self._listing.owner(spot.element)
        found: dict[Element, list[Element]] = {i: [] for i in (item, *self._sample) if i}
        for peer in self._likeness.group(spot.element):
            if (owner := self._listing.owner(peer)) in found and owner:
                found[owner].append(peer)
        return found

    def field(self, spot: Spot) -> tuple[str, Field]:
        """A name and a field that reads the spot."""
        item = self._listing.owner(spot.element) or spot.element
        targets = self.targets(spot)
        many = _is_series(spot, targets)
        field: Field = {**selector_within(item, spot.element, targets, many=many)}
        if "selector" in field:
            peers = [p for i in targets for p in i.select(field["selector"])[: None if many else 1]]
        else:
            peers = [peer for own in targets.values() for peer in own[:1]]
        values = [Spot(peer, spot.attr).value for peer in peers]
        if spot.attr != "text":
            field["attr"] = spot.attr
        if pattern := pattern_for(spot):
            taken = [found[1] for value in values if (found := re.search(pattern, value))]
            # Words that no other row shares were an abbreviation of the value, not a part of it.
            if len(taken) * 2 > len(values):
                field["regex"], values = pattern, taken
        field |= {"url_join": True} if spot.attr in ADDRESSES else typed([v for v in values if v])
        if many:
            field["many"] = True
        return name_for(spot, item, field), field

    def evident(self) -> Iterator[Spot]:
        """What else the examples' item shows: values that many items have, and not all the same."""
        item = self._listing.owner(self._listing.spots[0].element)
        if item is None:
            return
        taken = {
            (peer, spot.attr) for spot in self._listing.spots for peer in self._likeness.group(spot.element)
        }
        spots = list(_spots(item))
        if item.tag == "dt" and (definition := after(item)) and definition.tag == "dd":
            spots.append(Spot(definition))
        lead = self._listing.spots[0].element
        main = lead.closest("a[href]") or item.select_one(f":is({_HEADINGS}) a[href]")
        spots.sort(key=lambda spot: spot != Spot(main or item, "href"))
        linked = any(spot.attr == "href" for spot in self._listing.spots)
        for spot in spots[:_MAX_SPOTS]:
            if (spot.element, spot.attr) in taken or (linked and spot.attr == "href"):
                continue
            targets = self.targets(spot)
            values = [Spot(own[0], spot.attr).value for own in targets.values() if own]
            if len(values) * 3 >= len(targets) and len(set(values)) > 1:
                if _is_series(spot, targets):
                    taken |= {(peer, spot.attr) for peer in targets[item]}
                linked |= spot.attr == "href"
                yield spot


def _spots(item: Element) -> Iterator[Spot]:
    read: set[Element] = set()
    for element in [item, *within(item)]:
        href = element.attr("href")
        if href and not href.startswith(("#", "javascript:")):
            yield Spot(element, "href")
        if element.tag == "img":
            yield Spot(element, "data-src" if element.attr("data-src") else "src")
        elif element.attr("datetime"):
            yield Spot(element, "datetime")
        elif element.tag != "button" and any(
            isinstance(node, Text) and re.search(r"\w", node.text) for node in element.children
        ):
            # Emphasis inside a sentence is no field of its own.
            if meaningful(element) or read.isdisjoint(lineage(element)):
                yield Spot(element)
            read.add(element)


def _is_series(spot: Spot, targets: dict[Element, list[Element]]) -> bool:
    """Whether items hold several of these, as they do tags."""
    counts = {len(own) for own in targets.values() if own}
    listed = spot.element.tag in ("a", "li") or bool(meaningful(spot.element))
    return len(targets) > 1 and max(counts, default=0) > 1 and (listed or len(counts) > 1)


def typed(values: Sequence[str]) -> Field:
    """The conversion that every one of the values allows, if any."""
    if not values:
        return {}
    for layout in (*_DATES, *_SLASHED):
        if _are_dates(values, layout):
            unsure = all(_are_dates(values, order) for order in _SLASHED)
            return {} if unsure else {"type": "date", "format": layout}
    prices = all(_PRICE.fullmatch(value) for value in values)
    if not prices and not all(_NUMBER.fullmatch(value) for value in values):
        return {}
    amounts = [re.sub(r"^\D+|\D+$|[' ]", "", value) for value in values]
    marks = {found[1] for a in amounts if (found := re.search(r"([.,])(\d\d?|\d{4,})$", a))}
    if len(marks) > 1:
        return {}
    if marks:
        return {"type": "float", "decimal": marks.pop()}
    groups = set(re.findall(r"[.,]", "".join(amounts)))
    if not groups:
        return {"type": "float" if prices else "int"}
    # Three digits after the mark are thousands in a price; elsewhere 1.299 could be either.
    if prices and len(groups) == 1:
        return {"type": "float", "decimal": "," if "." in groups else "."}
    return {}


def _are_dates(values: Sequence[str], layout: str) -> bool:
    try:
        return all(datetime.strptime(value, layout) for value in values)
    except ValueError:
        return False


def name_for(spot: Spot, item: Element, field: Field) -> str:
    element = spot.element
    if label := _slug(field.get("after") or field.get("jsonld", "").rpartition(".")[2]):
        return label
    if spot.attr != "text":
        return _ATTRIBUTE_NAMES.get(spot.attr) or _slug(spot.attr.removeprefix("data-")) or "value"
    path = lineage(element)
    inside = path[: path.index(item)] if item in path else path[:1]
    if heading := _slug(element.attr("itemprop") or _column_heading(inside)):
        return heading
    if any(node.matches(_HEADINGS) for node in inside or [item]):
        return "title"
    if _PRICE.fullmatch(spot.value):
        return "old_price" if element.closest("del, s, strike") else "price"
    for node in inside[:2]:
        if (names := meaningful(node)) and (name := _slug(re.split("__|-", names[0])[-1])):
            return name + "s" if field.get("many") and not name.endswith("s") else name
    if field.get("type") == "date":
        return "date"
    if field.get("many"):
        return "tags"
    return "number" if "type" in field else _TAG_NAMES.get(element.tag, "text")


def _column_heading(path: Sequence[Element]) -> str:
    cell = next((node for node in reversed(path) if node.tag in ("td", "th")), None)
    if not cell or not (row := parent_of(cell)) or not (table := row.closest("table")):
        return ""
    top = table.select_one("tr:has(> th):not(:has(> td))")
    if not top or len(children_of(top)) != len(children_of(row)):
        return ""
    return tidy(children_of(top)[children_of(row).index(cell)].text)


def _slug(text: str) -> str:
    return "_".join(re.findall(r"[^\W\d_][^\W_]*", text.lower())[:4])[:40]
