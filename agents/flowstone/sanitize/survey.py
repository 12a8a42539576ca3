"""Finds what a body refers to: exactly the URLs that cleaning it makes slots for."""

from dataclasses import dataclass

from turbohtml import Document

from flowstone.events.work import Ref
from flowstone.sanitize import page
from flowstone.sanitize.documents import references_for, rewrite
from flowstone.sanitize.media import syntax_of
from flowstone.sanitize.parse import parse_page
from flowstone.sanitize.references import References


@dataclass(frozen=True)
class Survey:
    title: str = ""
    refs: tuple[Ref, ...] = ()  # distinct, in document order
    unparsable: int = 0  # hrefs that were skipped
    fingerprint: str = ""  # of a rendered page
    passages: tuple[int, ...] = ()


def is_page(media_type: str) -> bool:
    return syntax_of(media_type) in ("html", "xhtml")


def needs_survey(media_type: str) -> bool:
    return syntax_of(media_type) not in (None, "xml")


def survey(body: bytes, url: str, media_type: str, charset: str | None) -> Survey:
    """Raises FlowstoneError for a body that is past the limits."""
    if is_page(media_type):
        return survey_page(parse_page(body, charset, media_type), url)
    references = references_for(url)
    if needs_survey(media_type):
        rewrite(body, media_type, charset, references)
    return _result("", references)


def survey_page(document: Document, url: str, *, rendered: bool = False) -> Survey:
    """Takes a tree from `parse_page`, and leaves it as it is."""
    references = references_for(url)
    page.visit(document, references, change=False, rendered=rendered)
    return _result(page.title_of(document), references)


def _result(title: str, references: References) -> Survey:
    return Survey(title, tuple(Ref(*pair) for pair in references.uses), references.removed["bad_urls"])
