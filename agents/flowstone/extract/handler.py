"""A capture's rows, and how each rule fared on it, as events."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from flowstone.content.capture import ParsedCapture
from flowstone.events.base import Event
from flowstone.events.derived import Doubt, Extraction, Record
from flowstone.events.facts import Page
from flowstone.extract.guide import is_readable_json
from flowstone.extract.healing.doubts import doubts
from flowstone.extract.healing.search import Decision
from flowstone.extract.limits import RuleError
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.rules.rulebook import Rulebook, rulebook
from flowstone.extract.runner import run_rule
from flowstone.extract.source import Source, source_of
from flowstone.urls.identity import site_name

MAX_ENTITY = 300
MAX_ROW = 800_000  # bytes; a Kafka message holds little more


def source_for(parsed: ParsedCapture) -> Source | None:
    capture = parsed.capture
    if isinstance(capture, Page):
        return Source(capture.url, datetime.fromtimestamp(capture.at, UTC), parsed.document)
    if capture.use == "page" and is_readable_json(capture.media_type, capture.bytes):
        return source_of(parsed.body, capture.url, capture.media_type, capture.charset, capture.at)
    return None


def extracted(parsed: ParsedCapture) -> Iterator[Event]:
    book = rulebook(parsed.capture.rulebook, parsed.bodies)
    rules = [rule for rule in book.rules_for(parsed.capture.url) if rule.applies_to(parsed.capture.url)]
    if rules and (source := source_for(parsed)):
        for rule in rules:
            try:
                yield from _by_rule(rule, book, source, parsed)
            except RuleError as error:
                yield parsed.failure("extract", str(error), rule.name)


def _entities(fields: tuple[Field, ...], data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for field in fields:
        found = data.get(field.name)
        for value in found if isinstance(found, list) else [found]:
            if isinstance(value, dict):
                yield from _entities(field.fields, value)
            elif field.entity and value not in (None, "", field.default):
                yield field.entity, " ".join(str(value).split())[:MAX_ENTITY]


def _by_rule(rule: Rule, book: Rulebook, source: Source, parsed: ParsedCapture) -> list[Event]:
    site = site_name(source.url)
    if not doubts(rule, source, book.fingerprints(rule, site)):
        return rows_of(rule, book, source, parsed, Decision())
    named: dict[str, Any] = {"url": source.url, "site": site, "rule": rule.name}
    return [Doubt(**parsed.envelope("doubt", rule.name) | named, capture_id=parsed.capture.id)]


def rows_of(
    rule: Rule, book: Rulebook, source: Source, parsed: ParsedCapture, repair: Decision
) -> list[Event]:
    fingerprints = book.fingerprints(rule, site_name(source.url))
    result, repairs, lost = run_rule(rule, source, fingerprints, repair, book.heal)
    common: dict[str, Any] = {"url": source.url, "site": site_name(source.url), "rule": rule.name}
    events: list[Event] = []
    for position, row in enumerate(result.rows):
        record = Record(
            **parsed.envelope("record", rule.name, position) | common,
            position=position,
            data=row.data,
            key=row.key,
            healed=bool(row.healed),
            confidence=row.healed,
            entities=tuple(dict.fromkeys(_entities(rule.fields, row.data))),
        )
        if len(msgspec.json.encode(record)) <= MAX_ROW:
            events.append(record)
        else:
            reason = f'rule "{rule.name}": row {position + 1} is larger than {MAX_ROW:,} bytes'
            events.append(parsed.failure("extract", reason, rule.name, position))
    extraction = Extraction(
        **parsed.envelope("extraction", rule.name) | common,
        capture_id=parsed.capture.id,
        rows=len(result.rows),
        tally=msgspec.to_builtins(result.tally),
        problems=tuple(msgspec.to_builtins(result.problems)),
        repairs=repairs,
        lost=tuple(lost),
        lesson=book.lesson(rule, common["site"]),
    )
    return [*events, extraction]
