"""Narrows a page's links to those that the crawl's rules follow."""

from datetime import UTC, datetime

from msgspec.structs import replace
from turbohtml import Document

from flowstone.events.work import Captured, Fetch, Ref
from flowstone.extract.engine import follow_links
from flowstone.extract.rules.rulebook import rulebook
from flowstone.extract.source import Source, is_json, source_of
from flowstone.storage.bodies import BodyStore

MAX_JSON = 32 << 20


def is_readable_json(media_type: str, size: int) -> bool:
    return is_json(media_type) and size <= MAX_JSON


def guided(captured: Captured, fetch: Fetch, bodies: BodyStore, document: Document | None) -> Captured:
    """A rule's `follow` holds on its whole site, or a detail page would open the crawl up again."""
    book, url = rulebook(fetch.options.rulebook, bodies), fetch.url
    rules = [rule for rule in book.rules_for(url) if rule.follow and rule.applies_to_host(url)]
    if not rules:
        return captured
    if document is not None:
        source = Source(url, datetime.fromtimestamp(fetch.at, UTC), document)
    elif is_readable_json(captured.media_type, captured.bytes):
        source = source_of(bodies.get(captured.sha256), url, captured.media_type, captured.charset, fetch.at)
    else:
        return captured
    links = [link for rule in rules for link in follow_links(rule, source, book.healer(rule, url))]
    embedded = [ref for ref in captured.refs if ref.use != "page"]
    refs = (*embedded, *(Ref(link, "page", followed=True) for link in dict.fromkeys(links)))
    return replace(captured, refs=refs, guided=True)
