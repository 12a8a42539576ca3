"""The end of a crawl with rules: its report, and what memory is to learn from it."""

from collections import Counter, defaultdict
from functools import partial
from itertools import product
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from flowstone.content.capture import ParsedCapture
from flowstone.events.base import Event, event_id
from flowstone.events.derived import Extraction, Record
from flowstone.events.facts import Asset, CrawlFetched, CrawlFinished, Page
from flowstone.events.memory import Observation
from flowstone.extract.handler import source_for
from flowstone.extract.healing import Fingerprints, FingerprintStore, learn
from flowstone.extract.healing.fields import offered
from flowstone.extract.report import Report, left_out, strict_message
from flowstone.extract.rules.rulebook import Rulebook, rulebook
from flowstone.extract.tally import Problem, Tally
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.bodies import BodyStore
from flowstone.urls.identity import site_name
from flowstone.urls.scope import pattern_of

SAMPLES = 5
MAX_ENTITIES = 1000  # from one crawl; the `relations` table has them all
MAX_REASON = 2000
MAX_URLS = 10

E = TypeVar("E", bound=Event)
Groups = dict[tuple[str, str], list[Extraction]]  # by site and rule

MAX_LINES = 1000  # they travel in one event


def observations(
    book: Rulebook,
    groups: Groups,
    report: Report,
    fetched: CrawlFetched,
    settled: list[Event],
    reader: CrawlReader,
    bodies: BodyStore,
) -> list[Observation]:
    def observation(site: str, subject: str, **fields: Any) -> Observation:
        unique = event_id(fetched.job, site, subject)
        return Observation(
            id=unique, crawl_id=fetched.crawl_id, at=fetched.at, site=site, subject=subject, **fields
        )

    captures: dict[str, Page | Asset] = {each.id: each for each in reader.events(Page)}
    captures |= {each.id: each for each in reader.events(Asset)}
    found = []
    for rule, ((site, name), group) in product(book.rules, groups.items()):
        if name != rule.name:
            continue
        best = sorted((each for each in group if each.tally.get("rows")), key=_merit)
        lesson = book.lesson(rule, site)
        of_rule = partial(observation, site, f"rule:{name}", room="structures")
        if lesson and (book.is_remembered or not best):
            found.append(of_rule(outcome="success" if best else "failure", lesson=lesson))
        elif best:
            parsed = [ParsedCapture(captures[e.capture_id], e.derivation, bodies) for e in best[:SAMPLES]]
            samples = list(filter(None, map(source_for, parsed)))
            tally, earlier = report.tallies[site, name], book.fingerprints(rule, site)
            fingerprints = book.heal != "off" and learn(
                rule, samples, tally, earlier, report.doubted(site, name)
            )
            fingerprints = fingerprints and replace(fingerprints, is_of_crawl=True)
            value = {
                "definition": bodies.put(msgspec.json.encode(rule.data)),
                "marks": bodies.put(msgspec.json.encode(fingerprints)) if fingerprints else None,
                "pattern": pattern_of(each.url for each in best),
            }
            found.append(of_rule(outcome="learned", value=value, url=best[0].url))
    if any(field.entity for rule in book.rules for _, field in rule.walk()):
        found += [
            observation(
                "", f"entity:{kind}:{name}", room="relations", outcome="learned", value={"urls": urls}
            )
            for (kind, name), urls in _entities(
                _all(Record, reader.events(Record, fetched.crawl_id), settled)
            )
        ]
    return found


def _all(kind: type[E], stored: list[E], settled: list[Event]) -> list[E]:
    return list({each.id: each for each in (*stored, *settled) if isinstance(each, kind)}.values())


def keep(observed: list[Observation], ending: CrawlFinished, book: Rulebook, bodies: BodyStore) -> None:
    """Leaves the fingerprints where `rules run` finds them, and the repairs where `rules accept` does."""
    store = FingerprintStore(bodies.storage)
    for each in observed:
        if marks := each.value.get("marks"):
            found = msgspec.json.decode(bodies.get(marks), type=Fingerprints)
            store.put(each.site, each.subject.removeprefix("rule:"), found)
    for rule in book.rules:
        if rule.name in ending.repairs:
            store.offer(rule.name, offered(rule, ending.repairs[rule.name]))


def _merit(extraction: Extraction) -> tuple[int, int]:
    """Pages on which the most fields matched by their own selectors go first, then the fullest."""
    fields = msgspec.convert(extraction.tally, Tally).fields.values()
    return -sum(field.filled > field.healed for field in fields), -extraction.rows


def _entities(records: list[Record]) -> list[tuple[tuple[str, str], list[str]]]:
    """Those on the most pages."""
    pages: dict[tuple[str, str], set[str]] = defaultdict(set)
    for record in records:
        for entity in record.entities:
            pages[entity].add(record.url)
    ranked = sorted(pages, key=lambda entity: (-len(pages[entity]), entity))
    return [(entity, sorted(pages[entity])[:MAX_URLS]) for entity in ranked[:MAX_ENTITIES]]


def closed(
    ending: CrawlFinished, fetched: CrawlFetched, settled: list[Event], reader: CrawlReader, bodies: BodyStore
) -> tuple[CrawlFinished, list[Observation]]:
    """`settled` has the events of the pages that waited for a repair, which the tables have yet to get."""
    book = rulebook(fetched.options.rulebook, bodies)
    groups: Groups = defaultdict(list)
    extractions = sorted(
        _all(Extraction, reader.events(Extraction, fetched.derivation_id), settled), key=lambda each: each.url
    )
    report = Report()
    for each in extractions:
        groups[each.site, each.rule].append(each)
        report.add(each.site, each.rule, msgspec.convert(each.tally, Tally), each.repairs, each.lost)
    observed = (
        []
        if fetched.options.no_memory
        else observations(book, groups, report, fetched, settled, reader, bodies)
    )
    warnings = [*_unused(book, fetched, groups), *report.warnings()]
    by_rule = _repeats(fetched, settled, reader) if any(rule.key for rule in book.rules) else Counter()
    repeats = by_rule.total()
    ending = replace(
        ending,
        records=sum(extraction.rows for extraction in extractions) - repeats,
        report=tuple(line[:300] for line in [*report.lines()[:MAX_LINES], *left_out(repeats)]),
        warnings=tuple(line[:400] for line in warnings[:MAX_LINES]),
        repairs=report.repairs(),
    )
    if short := "; ".join(report.shortfalls(book.rules, by_rule))[:MAX_REASON]:
        if fetched.options.accept:
            ending = replace(ending, warnings=(*ending.warnings, f"{short}."))
        else:
            ending = replace(ending, state="suspect", verdict="suspect", reason=short, short_since=None)
    if fetched.options.strict and (faulty := next((each for each in extractions if each.problems), None)):
        problem = msgspec.convert(faulty.problems[0], Problem)
        ending = replace(ending, state="failed", reason=strict_message(faulty.url, faulty.rule, problem))
    keep(observed if ending.state == "finished" else [], ending, book, bodies)
    return ending, observed


def _repeats(fetched: CrawlFetched, settled: list[Event], reader: CrawlReader) -> Counter[str]:
    """By rule, the rows that the tables leave out, since another has their key."""
    stored = reader.columns(Record, fetched.derivation_id, "id", "site", "rule", "key")
    keys = {row["id"]: (row["site"], row["rule"], row["key"]) for row in stored if row.get("key")}
    keys |= {e.id: (e.site, e.rule, e.key) for e in settled if isinstance(e, Record) and e.key}
    return Counter(rule for _, rule, _ in keys.values()) - Counter(rule for _, rule, _ in set(keys.values()))


def _unused(book: Rulebook, fetched: CrawlFetched, groups: Groups) -> list[str]:
    if book.is_remembered:
        return []
    sites, names = {site for site, _ in groups}, {name for _, name in groups}
    idle = [rule.name for rule in book.rules if rule.all_fields and rule.name not in names]
    bare = [site for site in dict.fromkeys(map(site_name, fetched.urls)) if site not in sites]
    warnings = [f'{name}: no rows, as it applied to no page. Check "match".' for name in idle]
    return warnings + [f"{site}: no rows, as no rule applied to a page of it." for site in bare]
