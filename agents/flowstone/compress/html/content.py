"""A page's main content, as Markdown and as plain text. The page's tree is left as it was."""

from dataclasses import dataclass
from functools import cached_property

from turbohtml import Document, Element

from flowstone.compress.html.markdown import headed, tidy, to_markdown, to_text
from flowstone.compress.html.region import main_region
from flowstone.content.parse import parse_markup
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
