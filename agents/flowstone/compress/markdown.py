"""Writes a region of a page as Markdown or text. No markup of the page gets through as markup."""

import copy
import re

from turbohtml import Element, Markdown, PlainText, Text

from flowstone.urls.identity import resolve

_STYLE = Markdown(
    links=Markdown.Links(autolink=False),
    tables=Markdown.Tables(cell_blocks="text"),
)
_PLAIN = PlainText(layout="strict", bullet="- ")
_SCHEME = re.compile(r"[^/?#:]*:")
_LANGUAGE = re.compile(r"(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|brush: ?|sourceCode )([\w+#-]+)")
_NO_LANGUAGE = frozenset({"default", "none", "text", "plain", "plaintext", "rouge"})
_BLOCKS = "p, div, pre, ul, ol, dl, table, blockquote, h1, h2, h3, h4, h5, h6"


def to_text(region: Element) -> str:
    return region.to_text(_PLAIN).strip()


def to_markdown(region: Element, heading: str, base: str | None) -> str:
    root = Element("div", children=[Element("h1", children=[Text(heading)])] if heading else [])
    root.append(copy.deepcopy(region))
    _links(root, base)
    _images(root, base)
    _tables(root)
    _code(root)
    return root.to_markdown(_STYLE)


def _target(href: str, base: str | None) -> str | None:
    """None for a script, inline data, and any other scheme but the web's and mail's."""
    href = href.strip()
    if href.startswith(("mailto:", "tel:")):
        return href
    if base or _SCHEME.match(href):
        return resolve(href, base or href)
    return href


def _links(root: Element, base: str | None) -> None:
    for link in root.select("a[href]"):
        href = link.attr("href") or "#"
        target = None if href.startswith("#") or not link.text.strip() else _target(href, base)
        if target:
            link.attrs["href"] = target
            link.attrs.pop("title", None)
        else:
            link.tag = "span"


def _images(root: Element, base: str | None) -> None:
    for image in root.select("img"):
        alt = (image.attr("alt") or "").strip()
        source = _target(image.attr("data-src") or image.attr("src") or "", base) if alt else None
        image.replace_with(Element("img", {"alt": alt, "src": source}) if source else Text(alt))


def _tables(root: Element) -> None:
    for cell in root.select(":is(td, th) pre"):
        cell.tag = "code"


def _code(root: Element) -> None:
    for block in root.select("pre"):
        pass
