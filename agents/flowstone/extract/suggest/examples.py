"""Finds where on a page an example value stands."""

import re
import unicodedata
from dataclasses import dataclass
from urllib.parse import urljoin

from rapidfuzz import fuzz, process
from turbohtml import Element

from flowstone.content.parse import UNSEEN, children_of, within
from flowstone.events.errors import InputError

ADDRESSES = ("href", "src", "data-src")
_MAX_PLACES = 8


@dataclass(frozen=True)
class Spot:
    """An element's text or attribute, and the part of it that is wanted if not all."""

    element: Element
    attr: str = "text"
    part: str | None = None

    @property
    def value(self) -> str:
        return tidy(self.element.text if self.attr == "text" else self.element.attr(self.attr))


def tidy(text: str | None) -> str:
    return " ".join((text or "").split())


def fold(text: str) -> str:
    """Text as a person copies it: style sheets change case, and markup changes spacing."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def locate(root: Element, url: str, example: str, every: bool = False) -> list[Spot]:
    """Where it is a whole text, else an attribute, else part of a text. With `every`, all three."""
    wanted = fold(example)
    if not wanted:
        raise InputError("An example is empty. Give a value as the page shows it.")
    elements = [root, *within(root)]
    holders = [element for element in elements if wanted in fold(element.text)]
    around = {element.parent for element in holders}
    inner = [
        element
        for element in holders
        if element not in around
        and not any(c.tag in UNSEEN and wanted in fold(c.text) for c in children_of(element))
    ]
    whole = [Spot(element) for element in inner if fold(element.text) == wanted]
    parts = [Spot(element, part=tidy(example)) for element in inner]
    parts.sort(key=lambda spot: len(spot.value))
    attributes = [
        Spot(element, name)
        for element in (*elements, *root.select("head meta"))
        for name in element.attrs
        if name not in ("class", "style") and _holds(element, name, url, wanted)
    ]
    if every and (whole or attributes or parts):
        return [
            *whole[:_MAX_PLACES],
            *attributes[:4],
            *[each for each in parts if fold(each.value) != wanted][:_MAX_PLACES],
        ]
    if spots := whole or (attributes + parts):
        return spots[:_MAX_PLACES]
    texts = [tidy(element.text) for element in elements if not children_of(element)]
    texts += [element.attr("href") or "" for element in elements]
    nearest = process.extractOne(example, filter(None, texts), scorer=fuzz.ratio, processor=fold)
    hint = f" The nearest text is {nearest[0][:120]!r}." if nearest else " The page has no text."
    raise InputError(f"The example {example!r} is not on the page.{hint}")


def _holds(element: Element, name: str, url: str, wanted: str) -> bool:
    value = element.attr(name) or ""
    if fold(value) == wanted:
        return True
    try:
        return name in ADDRESSES and "://" in wanted and fold(urljoin(url, value)) == wanted
    except ValueError:
        return False


def pattern_for(spot: Spot) -> str | None:
    """A regex that takes the wanted part from this text and from those worded like it."""
    found = re.search(re.escape(spot.part), spot.value, re.IGNORECASE) if spot.part else None
    if not found:
        return None
    before, after = spot.value[: found.start()], spot.value[found.end() :]
    if re.fullmatch(r"\d+([.,]\d+)*", found[0]):
        body = r"(\d+(?:[.,]\d+)*)"
        if not re.search(r"\d", before):
            return body
    else:
        body = "(.+?)"
    # The nearest word or sign on each side is likelier than the rest to recur in other rows.
    left = re.findall(r"[^\W\d]+|\d+|\S", before)[-1:]
    right = re.findall(r"[^\W\d]+|\d+|\S", after)[:1]
    start, end = (
        r"\d+" if side and side[0].isdigit() else re.escape("".join(side)) for side in (left, right)
    )
    pattern = (rf"{start}\s*" if start else "^") + body + (rf"\s*{end}" if end else "$")
    taken = re.search(pattern, spot.value)
    if taken and taken[1] == found[0]:
        return pattern
    return f"^.{{{len(before)}}}(.{{{len(found[0])}}})"
