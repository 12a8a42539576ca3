"""Decides which repeating element is the item that holds the examples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from turbohtml import Element

from flowstone.content.parse import children_of, lineage
from flowstone.extract.similar import Likeness
from flowstone.extract.suggest.examples import Spot

_ITEM_TAGS = ("li", "tr", "article")


@dataclass(frozen=True)
class Listing:
    """A page's items, and the spot of each example in or just after one of them."""

    items: list[Element]
    spots: list[Spot]

    def owner(self, element: Element) -> Element | None:
        path, items = lineage(element), set(self.items)
        inside = next((node for node in path if node in items), None)
        return inside or next((b for node in path if (b := _before(node)) in items), None)


def _before(element: Element) -> Element | None:
    return next((node for node in element.previous_siblings if isinstance(node, Element)), None)


def after(element: Element) -> Element | None:
    return next((node for node in element.next_siblings if isinstance(node, Element)), None)


def find_listing(places: Sequence[Sequence[Spot]], likeness: Likeness) -> Listing | None:
    """The best listing that holds every example, given the places where each one occurs."""
    listings = []
    for lead, spots in enumerate(places):
        for spot in spots:
            item, items = _items_around(spot.element, likeness)
            if len(items) < 2:
                continue
            listing = Listing(items, [])
            for index, others in enumerate(places):
                held = [other for other in others if listing.owner(other.element)]
                held.sort(key=lambda other: listing.owner(other.element) != item)
                listing.spots.extend([spot] if index == lead else held[:1])
            if len(listing.spots) == len(places):
                listings.append(listing)
    return max(listings, key=_merit, default=None)


def _merit(listing: Listing) -> tuple[bool, bool, int, int]:
    # A title often recurs in a menu or a "popular" box, which says less about each entry.
    first = listing.spots[0]
    return (
        first.element.closest("nav, aside, footer, [hidden], select") is None,
        first.part is None,
        -len({listing.owner(spot.element) for spot in listing.spots}),
        sum(len(item.text.split()) for item in listing.items),
    )


def _items_around(element: Element, likeness: Likeness) -> tuple[Element, list[Element]]:
    """The widest ancestor that holds one of the element's peers, as its own peers each do."""
    peers = likeness.group(element)
    held = Counter(node for peer in peers for node in lineage(peer))
    path = lineage(element)
    if len(peers) == 1:
        # The example may be a badge that only one item has, or in a lead item that stands apart.
        for node in path[1:4]:
            group = likeness.group(node)
            card = len(children_of(node)) > 2 and all(m.find(element.tag) for m in group)
            if len(group) > 2 and (card or node.tag in _ITEM_TAGS):
                return node, group
        return element, peers
    best = element, peers
    for node in path[1:]:
        if held[node] > 1:
            break
        group = likeness.group(node)
        if sum(held[member] == 1 for member in group) >= len(peers):
            best = node, group
    item = best[0]
    if item.tag in ("a", "span") and not children_of(item):
        # A tag or one of two dates is a small part of an item, and no item itself.
        for node in lineage(item)[1:5]:
            group = likeness.group(node)
            own = sum(len(peer.text.strip()) for peer in peers if node in peer.ancestors)
            whole = sum(held[member] for member in group) == len(peers)
            if len(group) > 1 and whole and 2 * own < len("".join(node.stripped_strings)):
                return node, group
    if item.tag == "dd" and (term := _before(item)) is not None and term.tag == "dt":
        return term, likeness.group(term)
    return best
