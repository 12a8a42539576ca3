"""Gives the pages that waited their rows: with their template's repair, and with their detail pages."""

import functools
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from flowstone.content.capture import ParsedCapture
from flowstone.derive import stages
from flowstone.events.base import Event, event_id
from flowstone.events.derived import Doubt, Extraction, Repair
from flowstone.events.facts import Asset, CrawlFetched, Page, Redirect
from flowstone.extract.handler import rows_of, source_for
from flowstone.extract.healing.doubts import doubts as find_doubts
from flowstone.extract.healing.search import Decision
from flowstone.extract.healing.templates import Template, repairs_for
from flowstone.extract.limits import RuleError
from flowstone.extract.rules.rule import Rule
from flowstone.extract.rules.rulebook import rulebook
from flowstone.extract.runner import working_paths
from flowstone.extract.source import Source
from flowstone.extract.tally import Tally
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.bodies import BodyStore
from flowstone.urls.identity import page_url, url_key
from flowstone.web.retries import MAX_REDIRECTS


def settled(fetched: CrawlFetched, reader: CrawlReader, bodies: BodyStore) -> list[Event]:
    doubts = sorted(reader.events(Doubt, fetched.derivation_id), key=lambda each: each.url)
    return list(_Settling(fetched, doubts, reader, bodies).events()) if doubts else []


class _Settling:
    def __init__(
        self, fetched: CrawlFetched, doubts: list[Doubt], reader: CrawlReader, bodies: BodyStore
    ) -> None:
        self._fetched, self._bodies = fetched, bodies
        captures: list[Page | Asset] = [*reader.events(Asset), *reader.events(Page)]
        self._pages = {each.id: each for each in captures}
        self._by_key = {url_key(each.url): each for each in captures}
        self._by_url = {each.url: each for each in captures}
        self._redirects = {each.url: each.target for each in reader.events(Redirect)}
        self._by_redirect = {
            key: to for url, to in self._redirects.items() if (key := url_key(url)) not in self._by_key
        }
        self._detail = functools.lru_cache(maxsize=16)(self._read)
        self._decided = {(r.rulebook, r.rule, r.url): r for r in reader.events(Repair, fetched.crawl_id)}
        self._groups: dict[tuple[str, str, str], list[Doubt]] = defaultdict(list)
        for doubt in doubts:
            page = self._pages.get(doubt.capture_id)
            if page and bodies.is_intact(self._parsed(doubt).sha256):  # The crawl reports what it has lost.
                book = (
                    page.rulebook if fetched.derivation_id == fetched.crawl_id else fetched.options.rulebook
                )
                self._groups[str(book), doubt.site, doubt.rule].append(doubt)
        held = {(each.capture_id, each.rule) for each in doubts}
        self._tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)
        for each in reader.events(Extraction, fetched.derivation_id):
            if (each.capture_id, each.rule) not in held:
                self._tallies[each.site, each.rule] += msgspec.convert(each.tally, Tally)

    def events(self) -> Iterator[Event]:
        for (sha256, site, name), doubts in self._groups.items():
            book = rulebook(sha256, self._bodies)
            rule = next(each for each in book.rules if each.name == name)
            for template in self._templates(sha256, site, rule, doubts):
                first = template.pages[0]
                if earlier := self._decided.get((sha256, name, first.url)):  # as in a replay
                    found = earlier.selectors, earlier.confidence, earlier.evidence, list(earlier.lost)
                    template.repair = Decision(*found, earlier.redesign)
                if template.repair.selectors or template.repair.lost:
                    yield self._repair(sha256, template, book.heal == "apply")
                for doubt in template.pages:
                    parsed = self._parsed(doubt)
                    try:
                        yield from (
                            rows := rows_of(
                                rule, book, _source(parsed), parsed, template.repair, self._detail
                            )
                        )
                        yield from stages.outputs(parsed, rows, name)
                    except RuleError as error:
                        yield parsed.failure("extract", str(error), name)

    def _templates(self, sha256: str, site: str, rule: Rule, doubts: list[Doubt]) -> list[Template[Doubt]]:
        fingerprints = rulebook(sha256, self._bodies).fingerprints(rule, site)
        working = working_paths(self._tallies[site, rule.name])
        try:
            # Those of a rule with `detail` wait whether they are in doubt or not.
            unsure = {
                each.id
                for each in doubts
                if not rule.detail or find_doubts(rule, self._source(each), fingerprints)
            }
            sure = Template(frozenset(), [each for each in doubts if each.id not in unsure])
            held = [each for each in doubts if each.id in unsure]
            found = (
                repairs_for(rule, fingerprints, held, self._source, working) if fingerprints and held else []
            )
            return [*found, sure] if sure.pages else found
        except RuleError:  # Each page that meets it says so.
            return [Template(frozenset(), doubts)]

    def _read(self, url: str) -> Source | None:
        """The detail page that a link leads to."""
        for _ in range(MAX_REDIRECTS + 1):
            target = (
                None
                if url in self._by_url
                else self._redirects.get(url) or self._by_redirect.get(url_key(url))
            )
            if not target or target == url:
                break
            url = page_url(target)
        capture = self._by_url.get(url) or self._by_key.get(url_key(url))
        if capture is None or not self._bodies.is_intact(
            (parsed := ParsedCapture(capture, "", self._bodies)).sha256
        ):
            return None
        return source_for(parsed)

    def _source(self, doubt: Doubt) -> Source:
        return _source(self._parsed(doubt))

    def _parsed(self, doubt: Doubt) -> ParsedCapture:
        return ParsedCapture(self._pages[doubt.capture_id], doubt.derivation, self._bodies)

    def _repair(self, sha256: str, template: Template[Doubt], is_applied: bool) -> Repair:
        fetched, first, decision = self._fetched, template.pages[0], template.repair
        return Repair(
            id=event_id(fetched.derivation_id, "repair", first.rule, first.url),
            crawl_id=fetched.crawl_id,
            at=first.at,
            derivation=fetched.derivation_id,
            url=first.url,
            site=first.site,
            rule=first.rule,
            rulebook=sha256,
            pages=len(template.pages),
            selectors=decision.selectors,
            confidence=decision.confidence,
            evidence=decision.evidence,
            lost=tuple(decision.lost),
            samples=tuple(each.url for each in template.samples),
            applied=is_applied,
            redesign=decision.is_redesign,
            round=fetched.round,
        )


def _source(parsed: ParsedCapture) -> Source:
    source = source_for(parsed)
    assert source
    return source
