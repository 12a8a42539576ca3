"""Finds the part of a page that holds its content, and gives a copy of it without the site's boilerplate.

A manual, and a short or plain page, is kept whole but for what is plainly boilerplate. Of an article, the
running text is taken. Any other page goes to the model.
"""

import functools
import itertools
import re

from turbohtml import Document, Element, Text

from flowstone.compress.html.article import article_body, link_share
from flowstone.compress.html.blocks import schema_types
from flowstone.compress.html.model import prune, title_of
from flowstone.compress.html.readable import length, readable

_AROUND = (
    ":is(header, footer, aside):not(article *, section *, li *), [role=banner], [role=contentinfo],"
    "[role=complementary]"
)
_BOILERPLATE = re.compile(
    r"(?:^|[ _-])(?:(?:doc|top|main|site|sub|side|search)?(?:nav|menu)(?:bar|igation|header|footer)?|sidebar"
    r"|footer|masthead|banner|tagline|breadcrumbs?|cookies?|consent|skip|pagination|social)(?:$|[ _-])"
)
_DATED = "meta[property='article:published_time']"
_NOT_ARTICLES = frozenset({"Product", "DiscussionForumPosting", "QAPage", "CollectionPage", "Recipe"})
_OF_MANUALS = (
    ".headerlink, .header-anchor, .hash-link, .sphinxsidebar, .rustdoc, meta[name=generator]:is("
    "[content*=sphinx i], [content*=doc i], [content*=vitepress i], [content*=doxygen i], [content*=wiki i],"
    "[content*=starlight i])"
)
FEW_SCRIPTS = 5
SHORT = 1500  # characters


def main_region(document: Document) -> tuple[Element, str]:
    """The region, and the page's headline if the region lacks it."""
    body, types = document.select_one("body") or Element("body"), schema_types(document)
    marked = body.select("main:not([hidden]), [role=main]")
    main = max(marked, key=length) if len(marked) > 1 else next(iter(marked), None)
    is_thread = main is not None and (types & _NOT_ARTICLES or len(main.find_all("article")) > 2)
    # In a manual, short lines and lists of links are content.
    if not (document.select_one(_OF_MANUALS) or (main and main.select_one("pre") and not is_thread)):
        page = readable(body, document)
        heading = _headline(page, document)
        if _is_article(document, types):
            if article := article_body(page):
                return article, heading
            page = readable(body, document)
        if length(page) >= SHORT and not _is_plain(document):
            region = prune(page, document, types)
            return region, "" if region.select_one("h1") else heading
    if main and any((region := readable(main, document)).stripped_strings):
        return region, ""
    return _without_boilerplate(readable(body, document)), ""


def _is_article(document: Document, types: set[str]) -> bool:
    """Many a page says that it is one. A date, or the word news, seldom lies."""
    is_dated = document.select_one(_DATED) is not None
    is_typed = any(name.endswith(("Article", "BlogPosting")) for name in types)
    is_news = any(name.endswith(("NewsArticle", "BlogPosting")) for name in types)
    return (is_news or (is_dated and is_typed)) and not types & _NOT_ARTICLES


def _is_plain(document: Document) -> bool:
    """Made by hand or by a simple tool, with nothing to sell or to promote."""
    is_dressed = document.select_one("meta:is([property^='og:'], [name^='twitter:'], [name=description i])")
    return not is_dressed and len(document.find_all("script")) < FEW_SCRIPTS


def _headline(page: Element, document: Document) -> str:
    """A site's name is often an <h1> too. The headline is the longest one that the title repeats."""
    title = title_of(document)
    headings = [" ".join(heading.text.strip().rstrip("¶#").split()) for heading in page.select("h1")[:20]]
    return max(headings, key=lambda heading: (heading in title, len(heading)), default="")


def _without_boilerplate(region: Element) -> Element:
    half = length(region) / 2
    for part in region.select(_AROUND):
        if length(part) <= half and not (part.tag == "header" and part.select_one("h1:not(:has(a))")):
            part.extract()
    for part in region.select(":is(div, ul, ol, p, table, section):is([class], [id])"):
        # A manual has sections about menus and cookies: a name alone does not condemn prose.
        if (
            (_is_boilerplate(part.attr("class")) or _is_boilerplate(part.attr("id")))
            and (length(part) < 200 or (link_share(part) > 0.4 and length(part) <= half))
            and not part.select_one("h1, pre")
        ):
            part.extract()
    before_words = itertools.takewhile(
        lambda n: not isinstance(n, Text) or n.data.isspace(), region.descendants
    )
    for logo in [node for node in before_words if isinstance(node, Element) and node.matches("a img")]:
        logo.extract()
    return region


@functools.lru_cache(4096)
def _is_boilerplate(names: str | None) -> bool:
    return bool(names and _BOILERPLATE.search(names.lower()))
