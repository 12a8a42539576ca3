"""Finds what a body refers to: exactly the URLs that cleaning it makes slots for."""

import dataclasses
from dataclasses import dataclass

from msgspec.structs import replace
from turbohtml import Document

from flowstone.content.media import syntax_of
from flowstone.content.parse import parse_page
from flowstone.events.facts import Headers
from flowstone.events.seed import Options
from flowstone.events.work import Captured, Ref
from flowstone.sanitize import fingerprints, page
from flowstone.sanitize.directives import directives_of
from flowstone.sanitize.documents import references_for, rewrite
from flowstone.sanitize.references import References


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
        Ref(url, use, nofollow=references.nofollow.get(url, "") if use == "page" else "")
        for url, use in references.uses
    )
    return FoundLinks(title, tuple(refs))
