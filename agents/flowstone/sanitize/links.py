"""Finds what a body refers to: exactly the URLs that cleaning it makes slots for."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace
from turbohtml import Document

from flowstone.content.media import syntax_of
from flowstone.content.parse import parse_page
from flowstone.events.facts import Headers
from flowstone.events.seed import Options
from flowstone.events.work import Captured, Ref
from flowstone.sanitize import fingerprints, page
from flowstone.sanitize.clean import references_for, rewrite
from flowstone.sanitize.references import References

# "googlebot: noindex" addresses one crawler, but these directives take a value after their colon.
_AGENT = re.compile(r"\s*(?!max-|unavailable_after)([a-z][\w-]*)\s*:")
_WORD = re.compile(r"[^\s,;]+")


class Directives(NamedTuple):
    nofollow: bool = False
    noindex: bool = False


def directives_of(
    headers: Iterable[tuple[str, str]], document: Document | None, options: Options | None = None
) -> Directives:
    """Those for every crawler, for Flowstone, and for the product that `options.user_agent` names."""
    if options and options.no_robots_tags:
        return Directives()
    product = (options and options.user_agent) or ""
    ours = {"robots", "flowstone", re.split(r"[/\s]", product.lower())[0] or "robots"}
    words: set[str] = set()
    for name, value in headers:
        if name.lower() == "x-robots-tag":
            words.update(_addressed(value.lower(), ours))
    for meta in document.select("meta[name][content]") if document else ():
        if (meta.attr("name") or "").strip().lower() in ours and not meta.closest("template,noscript"):
            words.update(_words((meta.attr("content") or "").lower()))
    return Directives(bool(words & {"nofollow", "none"}), bool(words & {"noindex", "none"}))


def _addressed(header: str, ours: set[str]) -> Iterator[str]:
    agent = "robots"
    for part in header.split(","):
        if named := _AGENT.match(part):
            agent, part = named[1], part[named.end() :]
        if agent in ours:
            yield from _words(part)


def _words(text: str) -> list[str]:
    # The "none" of "max-image-preview: none" is a value.
    return _WORD.findall(re.sub(r":\s+", ":", text))


@dataclass(frozen=True)
class FoundLinks:
    title: str = ""
    refs: tuple[Ref, ...] = ()  # distinct, in document order
    fingerprint: str = ""  # of a rendered page
    passages: tuple[int, ...] = ()


def is_page(media_type: str) -> bool:
    return syntax_of(media_type) in ("html", "xhtml")


def may_have_links(media_type: str) -> bool:
    return syntax_of(media_type) not in (None, "xml")


def extract_links(body: bytes, url: str, media_type: str, charset: str | None) -> FoundLinks:
    """Raises FlowstoneError for a body that is past the limits."""
    if is_page(media_type):
        return page_links(parse_page(body, charset, media_type), url)
    references = references_for(url)
    if may_have_links(media_type):
        rewrite(body, media_type, charset, references)
    return _result("", references)


def page_links(
    document: Document,
    url: str,
    *,
    rendered: bool = False,
    headers: Headers = (),
    options: Options | None = None,
) -> FoundLinks:
    """Takes a tree from `parse_page`, and leaves it as it is."""
    references = references_for(url)
    nofollow = directives_of(headers, document, options).nofollow
    page.visit(document, references, change=False, rendered=rendered, nofollow=nofollow)
    links = (link for link, use in references.uses if use == "page")
    return dataclasses.replace(
        _result(page.title_of(document), references),
        fingerprint=fingerprints.of_rendered(document, url) if rendered else "",
        passages=fingerprints.passages(document, url, links),
    )


def as_rendered(captured: Captured, found: FoundLinks) -> Captured:
    """The capture, with what its rendered page says in place of what the served one said."""
    return replace(
        captured,
        title=found.title,
        refs=found.refs,
        rendered_fingerprint=found.fingerprint,
        passages=found.passages,
    )


def _result(title: str, references: References) -> FoundLinks:
    refs = (
        Ref(
            url,
            use,
            nofollow=references.nofollow.get(url, "") if use == "page" else "",
            is_download=url in references.downloads,
        )
        for url, use in references.uses
    )
    return FoundLinks(title, tuple(refs))
