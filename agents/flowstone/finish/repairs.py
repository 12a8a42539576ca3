"""Decides a repair for each template whose pages were in doubt, and gives those pages their rows."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from flowstone.content.capture import ParsedCapture
from flowstone.events.base import Event, event_id
from flowstone.events.derived import Doubt, Extraction, Repair
from flowstone.events.facts import CrawlFetched, Page
from flowstone.extract.handler import rows_of, source_for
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


def settled(fetched: CrawlFetched, reader: CrawlReader, bodies: BodyStore) -> list[Event]:
    doubts = sorted(reader.events(Doubt, fetched.derivation_id), key=lambda each: each.url)
    return list(_Settling(fetched, doubts, reader, bodies).events()) if doubts else []


class _Settling:
    def __init__(
        self, fetched: CrawlFetched, doubts: list[Doubt], reader: CrawlReader, bodies: BodyStore
    ) -> None:
        self._fetched, self._bodies = fetched, bodies
        self._pages = {each.id: each for each in reader.events(Page)}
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
                        yield from rows_of(rule, book, _source(parsed), parsed, template.repair)
                    except RuleError as error:
                        yield parsed.failure("extract", str(error), name)

    def _templates(self, sha256: str, site: str, rule: Rule, doubts: list[Doubt]) -> list[Template[Doubt]]:
        fingerprints = rulebook(sha256, self._bodies).fingerprints(rule, site)
        assert fingerprints
        working = working_paths(self._tallies[site, rule.name])
        try:
            return repairs_for(rule, fingerprints, doubts, lambda each: _source(self._parsed(each)), working)
        except RuleError:  # Each page that meets it says so.
            return [Template(frozenset(), doubts)]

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
