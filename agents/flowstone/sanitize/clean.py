"""Makes a body inert. The result is valid as it stands; `slots.localize` later points it into an archive."""

from dataclasses import dataclass, field

from turbohtml import Document

from flowstone.content.media import syntax_of
from flowstone.content.parse import parse_page, xml_text
from flowstone.sanitize import noscript, page
from flowstone.sanitize.documents import references_for, rewrite
from flowstone.sanitize.references import References
from flowstone.sanitize.reveal import reveal
from flowstone.sanitize.slots import cut


@dataclass(frozen=True)
class Clean:
    body: bytes  # UTF-8, with absolute URLs
    media_type: str
    slots: bytes | None = None  # None if the body holds no URL to localize
    title: str = ""
    language: str = ""
    description: str = ""
    icons: tuple[str, ...] = ()  # best first
    links: tuple[str, ...] = ()
    removed: dict[str, int] = field(default_factory=dict)


def needs_cleaning(media_type: str) -> bool:
    return syntax_of(media_type) is not None


def clean(
    body: bytes, url: str, media_type: str, charset: str | None, *, rendered: bool = False
) -> Clean | None:
    """None for a type that needs no cleaning. Raises FlowstoneError for a body that is past the limits."""
    syntax = syntax_of(media_type)
    if syntax is None:
        return None
    if syntax in ("html", "xhtml"):
        return clean_page(parse_page(body, charset, media_type), url, rendered=rendered)
    references = references_for(url, no_slots=syntax == "xml")
    marked = rewrite(body, media_type, charset, references)
    if marked is None:
        # A browser runs the scripts that come before the error. As text, nothing runs and nothing is lost.
        return Clean(xml_text(body, charset).encode(), "text/plain", removed={"malformed_xml": 1})
    body, slots = cut(marked, list(references.targets))
    return Clean(body, media_type, slots, links=_links(references), removed=dict(references.removed))


def clean_page(document: Document, url: str, *, rendered: bool = False) -> Clean:
    """Takes a tree from `parse_page`, and uses it up."""
    if rendered:
        noscript.drop_notices(document)
    references = references_for(url)
    title, language = page.title_of(document), _language(document)
    description = _content(document, 'meta[name="description" i]', 'meta[property="og:description"]')
    references.removed.update(reveal(document))
    page.visit(document, references, change=True, rendered=rendered)
    body, slots = cut(page.write(document), list(references.targets))
    icons = tuple(sorted(references.icons, key=references.icons.__getitem__, reverse=True))
    removed = dict(references.removed)
    return Clean(body, "text/html", slots, title, language, description, icons, _links(references), removed)


def _links(references: References) -> tuple[str, ...]:
    return tuple(url for url, use in references.uses if use == "page")


def _language(document: Document) -> str:
    root = document.root
    declared = root and (root.attr("lang") or root.attr("xml:lang"))
    return (declared or _content(document, 'meta[http-equiv="content-language" i]').partition(",")[0]).strip()


def _content(document: Document, *selectors: str) -> str:
    for selector in selectors:
        meta = document.select_one(selector)
        if meta and (words := (meta.attr("content") or "").split()):
            return " ".join(words)
    return ""
