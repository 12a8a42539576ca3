"""Finds the part of a page that holds its content, and gives a copy of it without the site's boilerplate.

A page is kept whole but for what is plainly boilerplate, unless it is an article: only there is it safe to
take the running text and leave the rest.
"""

import copy
import functools
import itertools
import re

from turbohtml import Document, Element, Text

from flowstone.compress.html.article import article_body, link_share
from flowstone.content.text import CODE_CSS, for_layout

_UNREAD = (
    f"{CODE_CSS}, svg, iframe, object, embed, canvas, video, audio, select, textarea, input,"
    "annotation, annotation-xml, rp, .headerlink, .linenos, .lineno"
)
_HIDDEN = (
    "noscript, dialog, nav, button:not(h2 *, h3 *, h4 *, dt *), [hidden]:not([role=tabpanel]),"
    "[role=navigation], [role=search], [role=dialog], .sr-only, .visually-hidden, .screen-reader-text"
)
_AROUND = (
    ":is(header, footer, aside):not(article *, section *, li *), [role=banner], [role=contentinfo],"
    "[role=complementary], [style*='display:none'], [style*='display: none']"
)
_BOILERPLATE = re.compile(
    r"(?:^|[ _-])(?:(?:doc|top|main|site|sub|side|search)?(?:nav|menu)(?:bar|igation|header|footer)?|sidebar"
    r"|footer|masthead|banner|tagline|breadcrumbs?|cookies?|consent|skip|pagination|social)(?:$|[ _-])"
)
_SCHEMA_TYPE = re.compile(r'"@type"\s*:\s*\[?\s*"(\w+)"')
_ARTICLE_MARKS = (
    "meta[property='og:type'][content=article i], meta[property='article:published_time'],"
    "[itemprop~=articleBody], .hentry, .h-entry"
)
_NOT_ARTICLES = frozenset({"Product", "DiscussionForumPosting", "QAPage", "CollectionPage", "Recipe"})
# Manuals and hand-made pages load a few scripts. Pages with advertising and widgets load many.
_MANY_SCRIPTS = 15


def main_region(document: Document) -> tuple[Element, str]:
    """The region, and the page's headline if the region lacks it."""
    body = document.select_one("body") or Element("body")
    marked = body.select("main:not([hidden]), [role=main]")
    main = max(marked, key=_length) if len(marked) > 1 else next(iter(marked), None)
    # Manuals often call every page an article, and their short lines and lists of links are content.
    if not (main and main.select_one("pre")) and (found := _article(document, body)):
        return found
    if main and any((region := _readable(main)).stripped_strings):
        return region, ""
    return _without_boilerplate(_readable(body)), ""


def _article(document: Document, body: Element) -> tuple[Element, str] | None:
    types = _schema_types(document)
    declared = any(name.endswith(("Article", "BlogPosting")) for name in types)
    declared = declared or document.select_one(_ARTICLE_MARKS) is not None
    if types & _NOT_ARTICLES or not (declared or _is_busy(document)):
        return None
    page = _readable(body)
    heading = _headline(page, document)
    article = article_body(page, declared)
    return (article, heading) if article else None


def _schema_types(document: Document) -> set[str]:
    scripts = document.select("script[type='application/ld+json']")
    types = {name for script in scripts for name in _SCHEMA_TYPE.findall(script.text)}
    items = document.select("[itemtype]:not(article *)")
    return types | {(item.attr("itemtype") or "").rpartition("/")[2] for item in items}


def _is_busy(document: Document) -> bool:
    return len(document.select("script")) >= _MANY_SCRIPTS and not document.select_one("pre, [class*=price]")


def _headline(page: Element, document: Document) -> str:
    """A site's name is often an <h1> too. The headline is the longest one that the title repeats."""
    titles = [title.text for title in document.select("head > title")]
    titles += [meta.attr("content") or "" for meta in document.select("meta[property='og:title']")]
    title = " ".join(" ".join(titles).split())
    headings = [" ".join(heading.text.strip().rstrip("¶#").split()) for heading in page.select("h1")[:20]]
    return max(headings, key=lambda heading: (heading in title, len(heading)), default="")


def _readable(element: Element) -> Element:
    region = for_layout(copy.deepcopy(element)).remove(_UNREAD)
    if hidden := region.select(_HIDDEN):
        # A table of contents may be one <nav>, and a forum may put its whole thread in <noscript>.
        half = _length(region) / 2
        for part in hidden:
            if _length(part) <= half:
                part.extract()
    return region


def _without_boilerplate(region: Element) -> Element:
    half = _length(region) / 2
    for part in region.select(_AROUND):
        if _length(part) <= half and not (part.tag == "header" and part.select_one("h1:not(:has(a))")):
            part.extract()
    for part in region.select(":is(div, ul, ol, p, table, section):is([class], [id])"):
        # A manual has sections about menus and cookies: a name alone does not condemn prose.
        if (
            (_is_boilerplate(part.attr("class")) or _is_boilerplate(part.attr("id")))
            and (_length(part) < 200 or (link_share(part) > 0.4 and _length(part) <= half))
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


def _length(element: Element) -> int:
    return sum(map(len, element.stripped_strings))
