"""Remembers elements of one page and finds them on another. No tree is ever changed."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypedDict

import turbohtml
from turbohtml import Document, Element

from flowstone.extract.relocation import lists
from flowstone.extract.relocation.clues import Page
from flowstone.extract.relocation.outline import excerpt, outline, pack, unpack
from flowstone.extract.relocation.pairing import Pairing

THRESHOLD = 0.5
MAX_ROWS = 4000
_FORMAT = 1
_MARKUP_CONFIDENCE = 0.95


class Mark(TypedDict):
    """Plain data. It outlines the whole page, since another element may explain a candidate better."""

    format: int
    page: str
    targets: list[int]


@dataclass(frozen=True)
class Match:
    element: Element
    confidence: float

    @property
    def css(self) -> str:
        """A selector for just this element."""
        return self.element.css_path()


class Outlined:
    """The work on a page that all its fields share."""

    def __init__(self, document: Document) -> None:
        self.elements, self.rows = outline(document)

    @cached_property
    def page(self) -> Page:
        return Page(self.rows)

    @cached_property
    def packed(self) -> str:
        return pack(self.rows)

    @cached_property
    def numbers(self) -> dict[Element, int]:
        return {element: index for index, element in enumerate(self.elements)}


@lru_cache(maxsize=2)
def _outlined(document: Document, markup: str) -> Outlined:
    # The markup is part of the key because the caller may have edited the tree.
    return Outlined(document)


@lru_cache(maxsize=2)
def _parse(html: str | bytes) -> Document:
    return turbohtml.parse(html, detect_encoding=True, positions=False, allow_declarative_shadow_roots=False)


@lru_cache(maxsize=4)
def old_page(packed: str) -> Page:
    return Page(unpack(packed))


def remember(html: str | bytes, selector: str) -> Mark:
    """A storable fingerprint of all that the CSS selector matches."""
    document = _parse(html)
    if not (elements := document.select(selector)):
        raise ValueError(f"{selector!r} matches nothing on the page, so there is nothing to remember.")
    return remember_elements(document, elements)


def remember_elements(document: Document, elements: Iterable[Element]) -> Mark:
    """Like `remember`, for elements of a parsed page. A mark of no elements finds nothing."""
    outlined = _outlined(document, document.html)
    targets = sorted({outlined.numbers[element] for element in elements if element in outlined.numbers})
    if not targets:
        return Mark(format=_FORMAT, page=pack([]), targets=[])
    if len(outlined.rows) <= MAX_ROWS:
        return Mark(format=_FORMAT, page=outlined.packed, targets=targets)
    rows, targets = excerpt(outlined.rows, targets, MAX_ROWS)
    return Mark(format=_FORMAT, page=pack(rows), targets=targets)


def relocate(html: str | bytes, mark: Mark) -> list[Match]:
    """The remembered element, or every member of the remembered list, best first; [] when unsure."""
    return relocate_in(_parse(html), mark)


def relocate_in(document: Document, mark: Mark) -> list[Match]:
    """Like `relocate`, on a parsed page. Matches of equal confidence are in document order."""
    if not isinstance(mark, dict) or mark.get("format") != _FORMAT:
        raise ValueError("This is not a mark made by this version of remember(). Remember the element again.")
    try:
        targets, old = mark["targets"], old_page(mark["page"])
        for target in targets:
            old.rows[target]
    except (ValueError, TypeError, LookupError, zlib.error) as error:
        raise ValueError(f"The mark is damaged ({error}). Remember the element again.") from error
    if not targets:
        return []
    outlined = _outlined(document, document.html)
    found = locate(Pairing(old, outlined.page, by_kind=len(targets) > 1), targets)
    return [Match(outlined.elements[index], confidence) for index, confidence in found]


def locate(pairing: Pairing, targets: list[int]) -> list[tuple[int, float]]:
    """The rows of the new page that the targets became, each with its confidence."""
    if len(targets) == 1:
        found = {
            new: chance for new, chance in pairing.chances(targets[0], targets).items() if chance > THRESHOLD
        }
    elif members := lists.by_markup(pairing.old, pairing.new, targets):
        found = dict.fromkeys(members, _MARKUP_CONFIDENCE)
    else:
        found = lists.by_vote(pairing, targets, THRESHOLD) or lists.by_fields(pairing, targets, THRESHOLD)
    return sorted(
        ((new, round(chance, 4)) for new, chance in found.items()), key=lambda item: (-item[1], item[0])
    )
