"""Turns a fetched page into what a model asked for. No I/O."""

import copy
from typing import Literal

from turbohtml import Element

from flowstone.compress.html.content import content_of
from flowstone.compress.html.markdown import tidy, to_markdown, to_text
from flowstone.compress.html.region import main_region
from flowstone.events.errors import InputError
from flowstone.fetch.page import Page

Format = Literal["markdown", "html", "text"]


def content(page: Page, format: Format, css_selector: str | None, main_content_only: bool) -> str:
    """A selector looks at the whole page. A text file that is no page comes as it is."""
    if not page.is_html:
        if "\0" in page.html:
            raise InputError(f"{page.url} is not text: it is {page.media_type}, {len(page.body):,} bytes.")
        if css_selector:
            raise InputError(f"{page.url} is {page.media_type}, not HTML. Leave out css_selector.")
        return page.html
    if css_selector:
        regions = _outermost([found.element for found in page.css(css_selector)])
        if not regions:
            raise InputError(f"Nothing on {page.url} matches {css_selector!r}.")
    elif format == "html":
        return main_region(page.document)[0].html if main_content_only else page.html
    elif main_content_only:
        main = content_of(page.document, page.url)
        return main.text if format == "text" else main.markdown
    else:
        regions = page.document.select("html > body")
    if format == "html":
        return "\n".join(region.html for region in regions)
    write, base = to_text if format == "text" else to_markdown, page.urljoin("")
    pieces = [write(tidy(Element("div", children=[copy.deepcopy(each)]), base)) for each in regions]
    if css_selector:  # A title or a script shows nothing, but was asked for by name.
        pieces = [piece.strip() or each.text for piece, each in zip(pieces, regions, strict=True)]
    return "\n\n".join(filter(None, map(str.strip, pieces)))


def _outermost(elements: list[Element]) -> list[Element]:
    chosen = set(elements)
    return [element for element in elements if chosen.isdisjoint(element.ancestors)]
