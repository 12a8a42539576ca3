"""Writes a region of a page as Markdown or as text. What was text on the page stays text."""

import bisect
import copy
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from turbohtml import Element, Markdown, Node, PlainText, Text

from flowstone.compress.html.formulas import released
from flowstone.content.text import text_of
from flowstone.urls.identity import resolve

MAX_COLSPAN = 1000  # as in HTML
MAX_REPEATED = 200  # characters of a cell that spans others
PADDING_PER_CELL = 4
PADDING_PER_PAGE = 20_000  # on top of that, shared by a page's tables

# A long base makes every short href long. Past these, a page's further links stay as they were written.
FREE_GROWTH = 256  # characters, for each link
MAX_GROWTH = 1 << 18  # beyond that, for a page

_STYLE = Markdown(links=Markdown.Links(autolink=False), tables=Markdown.Tables(cell_blocks="text"))
_PLAIN = PlainText(layout="strict", bullet="- ")
_STRUCK = "del, s, strike"
# Tag characters show nothing, outside the flags that are made of them, and a model reads them as letters.
_UNSEEN = re.compile("(\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f)|[\U000e0000-\U000e007f]+")
_SCHEME = re.compile(r"[^/?#:]*:")
_PERMALINKS = frozenset({"", "¶", "§", "#", "🔗", "\u200b"})
_LANGUAGE = re.compile(
    r"(?:^| )(?:language-|lang-|highlight-(?:source-)?|brush: ?|sourceCode )([\w+#-]{1,30})"
)
_NO_LANGUAGE = frozenset({"default", "none", "text", "plain", "plaintext", "rouge"})
_NEEDLESS = (
    ("\\_", re.compile(r"\\_(?<=[^\W_]\\_)(?=[^\W_])"), "_"),
    ("&#160;", re.compile(r"&#160;(?<=[\w.,:]&#160;)"), " "),
)


class _Box(NamedTuple):
    start: int
    end: int
    last_row: int


class Grid:
    """One for each page."""

    def __init__(self) -> None:
        self._spare = PADDING_PER_PAGE
        self._text_room = MAX_GROWTH

    def unspan(self, rows: Sequence[Sequence[Element]]) -> bool:
        """Each place that a cell spans gets its text, so that every row says all of itself.

        False, with nothing changed, for a table that would be nearly all padding.
        """
        self._spare += PADDING_PER_CELL * sum(map(len, rows))
        if (placed := self._place(rows)) is None:
            return False
        # A column in which no cell starts has no width, as with colspan=100 for "all".
        starts = sorted({box.start for boxes in placed for box in boxes})
        columns = {start: number for number, start in enumerate(starts)}
        widths = [bisect.bisect_left(starts, boxes[-1].end) if boxes else 0 for boxes in placed]
        widths[0] = len(starts)  # A pipe table is as wide as its first row.
        padding = sum(widths) - sum(map(len, rows))
        if padding > self._spare:
            return False
        self._spare -= padding
        spanned = self._spanned(rows, placed, starts)
        for number, (row, boxes, width) in enumerate(zip(rows, placed, widths, strict=True)):
            filled, texts = 0, spanned.get(number, {})
            width = max(width, max(texts, default=0) + 1)
            for cell, box in zip(row, boxes, strict=True):
                for column in range(filled, columns[box.start]):
                    cell.insert_before(_cell(texts.get(column, "")))
                filled = columns[box.start] + 1
                cell.attrs.pop("colspan", None)
                cell.attrs.pop("rowspan", None)
            if row and width > filled:
                row[-1].insert_after(*(_cell(texts.get(column, "")) for column in range(filled, width)))
        return True

    def _spanned(
        self, rows: Sequence[Sequence[Element]], placed: list[list[_Box]], starts: list[int]
    ) -> dict[int, dict[int, str]]:
        """By row and column. A heading across the whole table is not repeated, nor is a long text."""
        found: dict[int, dict[int, str]] = defaultdict(dict)
        for number, (row, boxes) in enumerate(zip(rows, placed, strict=True)):
            for cell, box in zip(row, boxes, strict=True):
                columns = range(bisect.bisect_left(starts, box.start), bisect.bisect_left(starts, box.end))
                last = min(box.last_row, len(rows) - 1)
                if (len(columns) == 1 and last == number) or len(columns) == len(starts):
                    continue
                text, group = text_of(cell), _group(row)
                text = text if len(text) <= MAX_REPEATED else "(the same)"
                for below in range(number, last + 1):
                    if _group(rows[below]) != group or self._text_room < 0:
                        break
                    self._text_room -= len(columns) * (len(text) + 3)
                    found[below] |= dict.fromkeys(columns, text)
        return found

    def _place(self, rows: Sequence[Sequence[Element]]) -> list[list[_Box]] | None:
        placed: list[list[_Box]] = []
        hanging: list[_Box] = []  # from the rows above
        group, steps = None, 0
        for number, row in enumerate(rows):
            boxes: list[_Box] = []
            placed.append(boxes)
            if not row:
                continue
            # No span reaches out of its <thead> or <tbody>.
            previous, group = group, _group(row)
            hanging = sorted(box for box in hanging if box.last_row >= number) if group == previous else []
            if (steps := steps + len(hanging)) > self._spare:
                return None
            column = passed = 0
            for cell in row:
                while passed < len(hanging) and hanging[passed].start <= column:
                    column = max(column, hanging[passed].end)
                    passed += 1
                width = min(_span(cell, "colspan") or 1, MAX_COLSPAN)
                height = _span(cell, "rowspan") or len(rows)  # 0 means all the rest
                boxes.append(_Box(column, column + width, number + height - 1))
                column += width
            hanging += boxes
        return placed


def _group(row: Sequence[Element]) -> Node | None:
    return row[0].parent.parent if row and row[0].parent else None


def _cell(text: str) -> Element:
    return Element("td", children=[Text(text)])


def _span(cell: Element, name: str) -> int:
    value = (cell.attr(name) or "").strip()[:5]
    return int(value) if value.isdecimal() else 1


def tidy(region: Element, base: str | None) -> Element:
    """Changes `region` into what Markdown can hold."""
    region.tag = "div"
    targets = _Targets(base)
    for struck in region.select("[style*=line-through]:not(del, s, strike, del *, s *, tr, table, ul)"):
        struck.append(Element("del", children=list(struck.children)))
    _images(region, targets)
    _links(region, targets)
    tidy_tables(region)
    _code(region)
    # Emphasis on part of a signature would come out as HTML tags.
    return region.strip_tags("dt em")


def tidy_tables(region: Element) -> None:
    if tables := region.select("table"):
        grid = Grid()
        for table in tables:
            _table(table, grid)
        for block in region.select("td pre, th pre"):
            block.tag = "code"


def to_text(region: Element) -> str:
    if region.select_one(_STRUCK):
        region = copy.deepcopy(region)
        for struck in region.select(_STRUCK):
            if struck.text.strip():
                struck.insert_before(Text("~~"))
                struck.insert_after(Text("~~"))
    return _finished(region.to_text(_PLAIN)).strip()


def _finished(text: str) -> str:
    if text.isascii():
        return text
    text = released(text)
    has_tags = b"\xf3\xa0" in text.encode(errors="replace")  # far quicker than the search
    return _UNSEEN.sub(r"\1", text) if has_tags else text


def to_markdown(region: Element) -> str:
    markdown = region.to_markdown(_STYLE)
    # These escapes change nothing for a reader, and defeat a search. They stay if the page spells them.
    for spelling, escape, plain in _NEEDLESS:
        if spelling in markdown and spelling not in region.text:
            markdown = escape.sub(plain, markdown)
    return _finished(markdown)


def headed(heading: str, markdown: str) -> str:
    line = to_markdown(Element("h1", children=[Text(heading)])) if heading else ""
    return f"{line}\n\n{markdown}".strip("\n")


@functools.lru_cache(1024)  # A page links to many places in the same few pages.
def _target(href: str, base: str | None) -> str | None:
    """None for a script, for inline data, and for any scheme but those of the web, mail and telephone."""
    if href.startswith(("mailto:", "tel:")):
        return href
    return resolve(href, base or href) if base or _SCHEME.match(href) else href


class _Targets:
    def __init__(self, base: str | None) -> None:
        self._base, self._growth = base, 0

    def of(self, href: str) -> str | None:
        if target := _target(href, self._base):
            self._growth += len(target) - len(href) - FREE_GROWTH
            if self._growth > MAX_GROWTH:
                self._base = None
        return target


def _images(root: Element, targets: _Targets) -> None:
    """One without a description tells a reader of text nothing."""
    for image in root.select("img"):
        alt = (image.attr("alt") or "").strip()
        source = targets.of((image.attr("data-src") or image.attr("src") or "").strip()) if alt else None
        image.replace_with(Element("img", {"alt": alt, "src": source}) if source else Text(alt))


def _links(root: Element, targets: _Targets) -> None:
    for link in root.select("a[href]"):
        href, words = (link.attr("href") or "").strip() or "#", link.text.strip()
        page, mark, fragment = href.partition("#")
        if (not words or mark) and words in _PERMALINKS and not link.select_one("img"):
            if not page and fragment and (heading := link.closest("h1, h2, h3, h4, h5, h6")):
                heading.attrs["id"] = heading.attr("id") or fragment
            link.replace_with(Text(" " if link.text.isspace() else ""))
        elif page and (target := targets.of(page)):
            attributes = link.attrs
            attributes["href"] = target + mark + fragment
            if "title" in attributes:
                del attributes["title"]
        else:
            link.tag = "span"


def _code(root: Element) -> None:
    for element in root.find_all(["tt", "samp"]):
        element.tag = "code"
    for block in root.select("pre"):
        for line_break in block.select("br"):
            line_break.replace_with(Text("\n"))
        code = block.select_one("code")
        near = [*([code] if code else []), block, *itertools.islice(block.ancestors, 2)]
        language = next(filter(None, (_language(e) for e in near if isinstance(e, Element))), "")
        for element in filter(None, (code, block)):
            element.attrs["class"] = f"language-{language}" if language else ""


def _language(element: Element) -> str:
    named = element.attr("data-language") or element.attr("data-lang")
    return _language_in(f"lang-{named}" if named else element.attr("class") or "")


@functools.lru_cache(256)
def _language_in(classes: str) -> str:
    match = _LANGUAGE.search(classes)
    return match[1] if match and match[1] not in _NO_LANGUAGE else ""


def _table(table: Element, grid: Grid) -> None:
    """A pipe table holds neither blocks nor spans. One that only lays out a page becomes its blocks."""
    rows = table.select(":scope > tr, :scope > * > tr")
    cells = [row.select(":scope > td, :scope > th") for row in rows]
    if (
        table.attr("role") == "presentation"
        or max(map(len, cells), default=0) < 2
        or table.select_one("table, h1, h2, h3" if table.select_one("th") else "table, pre, h1, h2, h3")
        or (table.select_one("[colspan], [rowspan]") and not grid.unspan(cells))
    ):
        for element in [table, *table.select(":scope > :is(thead, tbody, tfoot)"), *rows]:
            element.tag = "div"
        for cell in itertools.chain.from_iterable(cells):
            cell.tag = "div"
