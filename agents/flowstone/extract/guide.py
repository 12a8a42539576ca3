"""Where a crawl's rules lead from a page, and what they have the browser do on it."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace
from turbohtml import Document

from flowstone.events.facts import Request
from flowstone.events.work import Captured, Fetch, Ref
from flowstone.extract.engine import detail_link, follow_links
from flowstone.extract.finder import Finder
from flowstone.extract.paging import next_ref
from flowstone.extract.rules.rule import Action, Rule
from flowstone.extract.rules.rulebook import rulebook
from flowstone.extract.source import Source, is_readable, json_source, may_be_json
from flowstone.storage.bodies import BodyStore

Pairs = Iterable[tuple[str, str]]


class Script(NamedTuple):
    """What rules ask of the browser on one page."""

    actions: tuple[Action, ...] = ()
    wants: Callable[[str], bool] | None = None  # the JSON that the page fetches from this URL


def script_of(rules: Sequence[Rule], url: str, request: Request | None) -> Script:
    # A rule with no `match` would take a page's every call, and one with `request` asks for itself.
    takers = [rule for rule in rules if rule.match and rule.all_fields and not rule.request]
    actions = dict.fromkeys(rule.actions for rule in rules if rule.reads(url, request))
    return Script(
        tuple(action for each in actions for action in each),
        (lambda address: any(rule.applies_to(address) for rule in takers)) if takers else None,
    )


def script_for(fetch: Fetch, bodies: BodyStore) -> Script:
    if not (fetch.options.rulebook and fetch.purpose == "page"):
        return Script()
    rules = rulebook(fetch.options.rulebook, bodies).rules_for(fetch.url)
    return script_of(rules, fetch.url, fetch.request)


def guided(
    captured: Captured, fetch: Fetch, bodies: BodyStore, document: Document | None, headers: Pairs
) -> Captured:
    """A rule that chooses links does so on its whole site, or a detail page would open the crawl up again."""
    book, url = rulebook(fetch.options.rulebook, bodies), fetch.url
    rules = [rule for rule in book.rules_for(url) if rule.applies_to_host(url)]
    steers, headers = any(rule.steers for rule in rules), list(headers)
    if not (steers or "link" in dict(headers)) or not (source := _source(captured, fetch, bodies, document)):
        return captured
    led: list[Ref] = []
    links: list[str] = []
    for rule in rules:
        finder = book.healer(rule, url) or Finder()
        links += follow_links(rule, source, finder)
        if rule.reads(url, fetch.request):
            following = next_ref(rule, source, fetch.request, headers, finder, fetch.options.max_variants)
            led += [following] if following else []
            items = finder.items(rule, source).elements if rule.detail else ()
            details = filter(None, (detail_link(rule, item, source) for item in items))
            led += [Ref(link, "page", followed=True, request=rule.detail_request) for link in details]
    led += [Ref(link, "page", followed=True) for link in links]
    others = [ref for ref in captured.refs if ref.use != "page" or not steers]
    return replace(captured, refs=(*dict.fromkeys(led), *others), guided=steers)


def _source(captured: Captured, fetch: Fetch, bodies: BodyStore, document: Document | None) -> Source | None:
    if not captured.rendered_sha256 and is_readable(captured.media_type, captured.bytes):
        body = bodies.get(captured.sha256)
        if document is None or may_be_json(body):
            found = json_source(body, fetch.url, captured.media_type, captured.charset, fetch.at)
            if found or document is None:
                return found
    return (
        Source(fetch.url, datetime.fromtimestamp(fetch.at, UTC), document) if document is not None else None
    )
