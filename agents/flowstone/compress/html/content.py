"""A page's main content, as Markdown and as plain text. The page's tree is left as it was."""

from dataclasses import dataclass
from functools import cached_property

from turbohtml import Document, Element, Node

from flowstone.compress.html.markdown import headed, tidy, to_markdown, to_text
from flowstone.compress.html.readable import readable
from flowstone.compress.html.region import main_region
from flowstone.content import office
from flowstone.content.parse import parse_markup
from flowstone.content.text import text_of
from flowstone.urls.identity import resolve


@dataclass(frozen=True)
class MainContent:
    """Each form is made when first asked for."""

    title: str
    _region: Element
    _heading: str  # an article's headline, where it stands outside the body

    @cached_property
    def markdown(self) -> str:
        return headed(self._heading, to_markdown(self._region))

    @cached_property
    def text(self) -> str:
        return to_text(self._region)

    @property
    def anchors(self) -> list[tuple[str, str | None]]:
        """Each heading's text, and the fragment that leads to it."""
        return [(each.text, _anchor(each)) for each in self._region.select("h1, h2, h3, h4, h5, h6")]


def _anchor(heading: Element) -> str | None:
    before = next(
        (each for each in heading.previous_siblings if each.text.strip() or isinstance(each, Element)), None
    )
    near: list[Node | None] = [heading, heading.select_one("[id], a[name]")]
    if before is None or not before.text.strip():  # It opens a section, or follows an empty mark.
        near += [
            heading.closest("section") if heading.matches("section > *") else None,
            before,
            heading.parent,
        ]
    return next(
        filter(None, (each.attr("id") or each.attr("name") for each in near if isinstance(each, Element))),
        None,
    )


def office_content(text: office.Text) -> MainContent:
    """All of it: such a file has no furniture."""
    document = parse_markup(text.html)
    region = readable(document.select_one("body") or Element("body"), document)
    page = None
    for element in region.select("a[id^='page='], h1, h2, h3, h4"):
        page = element.attr("id") if element.tag == "a" else page
        if page:
            element.attrs["id"] = page
    first = region.select_one("h1")
    return MainContent(text.title.strip() or (text_of(first) if first else ""), tidy(region, None), "")


def main_content(html: str | bytes, url: str | None = None) -> MainContent:
    """Links are made absolute against the page's <base> and `url`. With neither they stay as written."""
    return content_of(parse_markup(html.removeprefix("\ufeff") if isinstance(html, str) else html), url)


def content_of(document: Document, url: str | None) -> MainContent:
    region, heading = main_region(document)
    title = document.select_one("title:not(svg *)") or document.select_one("h1")
    name = " ".join(title.text.split()) if title else ""
    return MainContent(name, tidy(region, _base(document, url)), heading)


def _base(document: Document, url: str | None) -> str | None:
    element = document.select_one("base[href]")
    href = (element.attr("href") if element else None) or ""
    return resolve(href, url or href) or (resolve(url, url) if url else None)
