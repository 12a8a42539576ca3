"""Finds the items of a list again: the like elements in which most of the fields are found."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from turbohtml import Element, Node

from flowstone.content.parse import children_of, lineage, parent_of, within
from flowstone.extract.healing import cells
from flowstone.extract.healing.columns import Candidate, assign, promise
from flowstone.extract.healing.evidence import Rows, Wanted
from flowstone.extract.healing.fingerprints import Column
from flowstone.extract.healing.selectors import proposals

MAX_ELEMENTS = 20_000
MAX_GROUPS = 8
MAX_WEIGHED = 24  # items of one group
_ASIDE = re.compile(r"related|recommend|similar|also|recently|upsell|cross.?sell|you (may|might)", re.I)


@dataclass
class Group:
    css: str
    items: list[Element]
    fields: dict[Wanted, Candidate]
    points: float


def is_the_list(items: Sequence[Element], fingerprint: Column, usual_address: bool) -> bool:
    """Tells a listing from a strip of like tiles on a page of another kind."""
    heading, few = heading_over(items[0]), 2 * len(items) < fingerprint.count
    if not fingerprint.traits.get("aside") and aside(items[0]):
        return False
    if heading and heading != fingerprint.label and (few or not usual_address):
        return False
    if few and any(item.select_one("h1") is not None for item in items):
        return False
    return usual_address or not few or len(items) > 2


def heading_over(item: Element) -> str:
    """The list's own heading, which the page's is not."""
    for node in lineage(item, 3):
        for before in node.previous_siblings:
            if isinstance(before, Element) and before.tag in cells.HEADINGS:
                return "" if before.tag == "h1" else " ".join(cells.words(before.text))
    return ""


def aside(item: Element) -> bool:
    """Whether it is in a strip of suggestions, or in the site's menus."""
    if item.closest("nav, aside, body > header, body > footer") is not None:
        return True
    for box in lineage(item, 4)[1:]:
        if box.tag in ("main", "body"):
            break
        first = children_of(box)[0]
        heading = first.text if first.tag in cells.HEADINGS else ""
        if _ASIDE.search(f"{box.attr('class')} {box.attr('id')} {heading[:80]}"):
            return True
    return False


def find_items(
    scopes: Sequence[Node],
    fields: Sequence[Wanted],
    rows_of: Callable[[Sequence[Node]], Rows],
    fits: Callable[[list[Element]], bool],
) -> Group | None:
    """The selector is relative to each of `scopes`. `fits` can refuse a group before it is weighed."""
    usual = [field for field in fields if field.fingerprint.fill > 0.5] or fields
    longest = 1500 + 20 * sum(max(map(len, field.fingerprint.values)) for field in fields)  # an item's text
    best, most = None, 0.0
    for css, items in islice((g for g in _groups(scopes, usual) if fits(g[1])), MAX_GROUPS):
        if len(items) * len(fields) <= most:
            continue
        some = items[:: len(items) // MAX_WEIGHED + 1]
        if sum(len(item.text) for item in some) > len(some) * longest:
            continue
        found = assign(fields, rows_of(some))
        count = sum(field in found for field in usual)
        if count < min(2, len(usual)) or count < len(usual) / 2:
            continue
        filled = sum(len({cell.row for cell in column.cells}) for column in found.values())
        if filled < 0.75 * len(some) * sum(field.fingerprint.fill for field in fields if field in found):
            continue  # unlike boxes, each with a field or two
        if (size := filled * len(items) / len(some)) > most:
            best, most = Group(css, items, found, max(column.points for column in found.values())), size
    return best and _without_strays(best, scopes)


def _without_strays(group: Group, scopes: Sequence[Node]) -> Group:
    """Leaves out a header row or an advertisement among the items."""
    columns = [
        column.css for column in group.fields.values() if column.css[0] != "." and column.css != ":scope"
    ]
    full = [
        i for i in group.items if 2 * sum(i.select_one(css) is not None for css in columns) >= len(columns)
    ]
    if len(full) < len(group.items):
        for css in (f"{group.css}:has({inner.removeprefix(':scope ')})" for inner in columns):
            if [item for scope in scopes for item in scope.select(css)] == full:
                return Group(css, full, group.fields, group.points)
    return group


def _groups(scopes: Sequence[Node], fields: Sequence[Wanted]) -> Iterator[tuple[str, list[Element]]]:
    """The likeliest first, by a quick count of the fields that each element could hold."""
    worth: Counter[Element] = Counter()
    exemplars: dict[object, tuple[Element, Node]] = {}
    for scope in scopes:
        elements = list(islice(within(scope), MAX_ELEMENTS))
        for field in fields:
            worth.update(_promises(field, elements))
        for element in elements:
            if worth[element] >= len(fields) and element.tag not in ("html", "body"):
                kind = tuple((node.tag, *cells.classes(node)[:1]) for node in lineage(element, 3))
                exemplars.setdefault(kind, (element, scope))
    groups: dict[tuple[Element, ...], str] = {}
    chosen = sorted(exemplars.values(), key=lambda pair: -worth[pair[0]])[:80]
    proposed = (
        css
        for element, scope in chosen
        for css in proposals(element, scope)
        if ":nth" not in css and css[0] != "."
    )
    for css in dict.fromkeys(proposed):
        items = tuple(item for scope in scopes for item in scope.select(css))
        if items and items not in groups and _alike(items):
            groups[items] = css
    for items in sorted(groups, key=lambda items: -sum(worth[item] ** 3 for item in items)):
        yield groups[items], list(items)


def _promises(field: Wanted, elements: Sequence[Element]) -> dict[Element, int]:
    """For each element, the best promise at or below it."""
    best: dict[Element, int] = {}
    for element in reversed(elements):
        best[element] = max(best.get(element, 0), promise(field, element))
        if (above := parent_of(element)) is not None:
            best[above] = max(best.get(above, 0), best[element])
    return best


def _alike(items: Sequence[Element]) -> bool:
    """Items lie at one depth, under parents of one kind."""
    places = set()
    for item in items:
        line = lineage(item, 200)
        places.add((len(line), *((node.tag, *cells.classes(node)[:1]) for node in line[1:2])))
        if len(places) > 1:
            return False
    return True
