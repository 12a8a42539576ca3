"""Describes an element and its value in terms that outlive a redesign."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from urllib.parse import unquote

from turbohtml import Element, Node, Text

from flowstone.content.parse import children_of, lineage, parent_of

MAX_LENGTH = 120
HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_WORD = re.compile(r"[^\W\d_]+")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NAMING = ("class", "id", "itemprop", "data-testid", "data-test", "name", "property")
FORMER = frozenset({"old", "was", "through", "strike", "compare", "rrp", "msrp", "former"})
_GENERIC = frozenset({"css", "text", "product", "item", "card", "col", "flex", "font", "row", "value", "the"})


def squeeze(text: str) -> str:
    return " ".join(text.split())


def words(text: str) -> list[str]:
    return _WORD.findall(text[:400].casefold())


def sample(values: Sequence[str], size: int) -> list[str]:
    """Distinct values, spread over the whole."""
    distinct = list(dict.fromkeys(value[:MAX_LENGTH] for value in values))
    return distinct[:: len(distinct) // size + 1]


def commonest(values: Iterable[str], size: int) -> list[str]:
    return [value for value, _ in Counter(values).most_common(size)]


def shape(value: str) -> str:
    """The form of a value: "$1,299.00" is "$9.99", "12 in stock" is "9 a", and prose is "a"."""
    value = value[:MAX_LENGTH]
    if "/" in value and " " not in value and _WORD.search(value):
        return "/"
    if len(value.split()) > 5 or not _NUMBER.search(value):
        return "a" if _WORD.search(value) else value[:8]
    return re.sub(r"a(?:[ '&.,-]+a)+", "a", _NUMBER.sub(_digits, _WORD.sub("a", value)))


def _digits(number: re.Match[str]) -> str:
    """Decimals tell a price from a rating, and both from a count."""
    decimals = re.search(r"[.,](\d\d?)$", number[0])
    return "9." + "9" * len(decimals[1]) if decimals else "9"


def constants(values: Sequence[str]) -> set[str]:
    """The words and currency signs that nearly all of them have."""
    counts = Counter(token for value in values for token in tokens(value))
    return {token for token, count in counts.items() if count >= 0.8 * len(values)}


def tokens(value: str) -> set[str]:
    return {*words(value), *re.findall("[$€£¥₹%★]", value[:MAX_LENGTH])}


def magnitude(value: str) -> float | None:
    """The first number, roughly: for comparing sizes, never for output."""
    if not (found := _NUMBER.search(value[:MAX_LENGTH])):
        return None
    *whole, last = re.split("[.,]", found[0])
    return float("".join(whole) + ("." if whole and len(last) != 3 else "") + last)


def address_shape(url: str) -> str:
    """The folders of a URL, without its host, its numbers and its last segment."""
    path = re.sub(r"^(?:\w+:)?//[^/]*", "", re.split("[?#]", url)[0])
    return re.sub(r"[^/]*\d[^/]*", "*", path.rpartition("/")[0])[:MAX_LENGTH]


def classes(element: Element) -> list[str]:
    return (element.attr("class") or "").split()


def hints(element: Element) -> set[str]:
    names = " ".join(element.attr(name) or "" for name in _NAMING)
    return name_words(names)


def name_words(names: str) -> set[str]:
    return {
        word.removesuffix("s")
        for word in words(_CAMEL.sub(" ", names))
        if len(word) > 2 and word not in _GENERIC
    }


def struck(element: Element) -> bool:
    """Whether it is shown as a former value."""
    return any(
        node.tag in ("del", "s", "strike") or not FORMER.isdisjoint(words(node.attr("class") or ""))
        for node in lineage(element, 2)
    )


def traits(element: Element, value: str, scope: Node, title: str) -> set[str]:
    """The parts that it plays, such as "heading". `title` is the page's."""
    line = [node for node in lineage(element, 3) if node != scope] + children_of(element)[:1]
    found = {"heading"} if any(node.tag in HEADINGS for node in line) else set()
    if any(node.tag == "h1" for node in line):
        found.add("h1")
    if any(node.tag == "a" for node in line) and shape(value) != "/":
        found.add("link")
    if len(list(islice(element.stripped_strings, 4))) > 3:
        found.add("compound")
    if struck(element):
        found.add("struck")
    if not isinstance(scope, Element) and is_listed(element):
        found.add("listed")
    if len(value) > 3 and value in title:
        found.add("title")
    if (own := set(words(value))) and shape(value) != "/" and isinstance(scope, Element):
        for link in [scope, *scope.select("a[href], img[alt]")[:6]]:
            if own <= set(words(unquote(link.attr("href") or link.attr("alt") or ""))):
                found.add("slug")
    return found


def is_listed(element: Element) -> bool:
    """Whether it is in one of several like tiles, each of which leads to another page."""
    for node in lineage(element, 5):
        near = [*islice(node.previous_siblings, 4), *islice(node.next_siblings, 4), node]
        tiles = [
            tile
            for tile in near
            if isinstance(tile, Element)
            and (tile.tag, classes(tile), len(children_of(tile)))
            == (node.tag, classes(node), len(children_of(node)))
            and (tile.tag == "a" or tile.select_one("a[href]") is not None)
        ]
        if len(tiles) > 2 and node in tiles and node.select_one("h1") is None:
            return True
    return False


def label(element: Element, scope: Node, firm: bool = False) -> str:
    """The header of its table column, or else the short text just before it: if `firm`, marked as a label."""
    for node in lineage(element, 4):
        if node == scope:
            break
        if node.tag == "td" and (header := _header(node)):
            return header
        for before in islice(node.previous_siblings, 3):
            if isinstance(before, Element | Text) and (text := before.text.strip()):
                if isinstance(before, Element) and (
                    before.matches("a, button") or before.select_one("a, button")
                ):
                    return ""
                marked = isinstance(before, Element) and before.tag in ("dt", "th", "label")
                if firm and not marked and not text.endswith(":"):
                    return ""
                return "" if len(text) > 40 or _NUMBER.search(text) else " ".join(words(text))
    return ""


def _header(cell: Element) -> str:
    row, table = parent_of(cell), cell.closest("table")
    first = table.select_one("tr") if table is not None else None
    if row is None or first is None:
        return ""
    headers, cells = children_of(first), children_of(row)
    if len(headers) != len(cells) or any(header.tag != "th" for header in headers):
        return ""
    return " ".join(words(headers[cells.index(cell)].text))
