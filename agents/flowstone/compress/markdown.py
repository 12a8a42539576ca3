"""Writes a region of a page as Markdown or as text. What was text on the page stays text."""

import copy
import functools
import itertools
import re

from turbohtml import Element, Markdown, PlainText, Text

from flowstone.urls.identity import resolve

WIDEST_SPAN = 20  # a cell is padded to no more columns or rows, whatever it claims

_STYLE = Markdown(links=Markdown.Links(autolink=False), tables=Markdown.Tables(cell_blocks="text"))
_PLAIN = PlainText(layout="strict", bullet="- ")
_SCHEME = re.compile(r"[^/?#:]*:")
_PERMALINKS = frozenset({"", "¶", "§", "#", "🔗", "\u200b"})
_LANGUAGE = re.compile(
    r"(?:^| )(?:language-|lang-|highlight-(?:source-)?|brush: ?|sourceCode )([\w+#-]{1,30})"
)
_NO_LANGUAGE = frozenset({"default", "none", "text", "plain", "plaintext", "rouge"})
_INNER_UNDERSCORE = re.compile(r"\\_(?<=[^\W_]\\_)(?=[^\W_])")


def to_text(region: Element) -> str:
    root = copy.deepcopy(region)
    for link in root.select("a[href*='#']"):
        if link.text.strip() in _PERMALINKS:
            link.extract()
    for row in root.select("pre br"):
        row.replace_with(Text("\n"))
    return root.to_text(_PLAIN).strip()


def to_markdown(region: Element, heading: str, base: str | None) -> str:
    root = Element("div", children=[Element("h1", children=[Text(heading)])] if heading else [])
    root.append(copy.deepcopy(region))
    _images(root, base)
    _links(root, base)
    _code(root)
    for table in root.select("table"):
        _table(table)
    # Emphasis on part of a signature, or around other emphasis, would come out as HTML tags.
    root.strip_tags("dt em, dt strong")
    markdown = root.to_markdown(_STYLE)
    # In snake_case an underscore means nothing to Markdown, and its escape would defeat a search.
    return markdown if "\\_" not in markdown or "\\_" in root.text else _INNER_UNDERSCORE.sub("_", markdown)


def _target(href: str, base: str | None) -> str | None:
    """None for a script, for inline data, and for any scheme but those of the web, mail and telephone."""
    if href.startswith(("mailto:", "tel:")):
        return href
    return resolve(href, base or href) if base or _SCHEME.match(href) else href


def _images(root: Element, base: str | None) -> None:
    """One without a description tells a reader of text nothing."""
    for image in root.select("img"):
        alt = (image.attr("alt") or "").strip()
        source = _target((image.attr("data-src") or image.attr("src") or "").strip(), base) if alt else None
        image.replace_with(Element("img", {"alt": alt, "src": source}) if source else Text(alt))


def _links(root: Element, base: str | None) -> None:
    for link in root.select("a[href]"):
        href, words = (link.attr("href") or "").strip() or "#", link.text.strip()
        if (not words or "#" in href) and words in _PERMALINKS and not link.select_one("img"):
            link.replace_with(Text(" " if link.text.isspace() else ""))
        elif not href.startswith("#") and (target := _target(href, base)):
            link.attrs["href"] = target
            link.attrs.pop("title", None)
        else:
            link.tag = "span"


def _code(root: Element) -> None:
    for element in root.select("tt, samp, :is(td, th) pre:not(table:not(:has(th)) pre)"):
        element.tag = "code"
    for block in root.select("pre"):
        code = block.select_one("code")
        near = [*([code] if code else []), block, *itertools.islice(block.ancestors, 2)]
        language = next(filter(None, (_language(e) for e in near if isinstance(e, Element))), "")
        for element in near[: 2 if code else 1]:
            if isinstance(element, Element):
                element.attrs["class"] = f"language-{language}" if language else ""


def _language(element: Element) -> str:
    named = element.attr("data-language") or element.attr("data-lang")
    return _language_in(f"lang-{named}" if named else element.attr("class") or "")


@functools.lru_cache(256)
def _language_in(classes: str) -> str:
    match = _LANGUAGE.search(classes)
    return match[1] if match and match[1] not in _NO_LANGUAGE else ""


def _table(table: Element) -> None:
    """A pipe table holds neither blocks nor spans. One that only lays out a page becomes its blocks."""
    rows = table.select(":scope > tr, :scope > * > tr")
    cells = [row.select(":scope > td, :scope > th") for row in rows]
    if (
        table.attr("role") == "presentation"
        or max(map(len, cells), default=0) < 2
        or table.select_one("table, pre, h1, h2, h3")
    ):
        for element in [table, *table.select(":scope > :is(thead, tbody, tfoot)"), *rows]:
            element.tag = "div"
        for cell in itertools.chain.from_iterable(cells):
            cell.tag = "div"
    elif table.select_one("[colspan], [rowspan]"):
        _unspan(cells)


def _unspan(rows: list[list[Element]]) -> None:
    """Empty cells take the place of spans, so that every value stays under its own heading."""
    covered: set[tuple[int, int]] = set()
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while (number, column) in covered:
                cell.insert_before(Element("td"))
                column += 1
            width, height = _span(cell, "colspan"), _span(cell, "rowspan")
            covered.update(
                itertools.product(range(number + 1, number + height), range(column, column + width))
            )
            if width > 1:
                cell.insert_after(*(Element("td") for _ in range(width - 1)))
            column += width


def _span(cell: Element, name: str) -> int:
    value = str(cell.attrs.pop(name, "")).strip()[:5]
    return min(max(int(value), 1), WIDEST_SPAN) if value.isdecimal() else 1
