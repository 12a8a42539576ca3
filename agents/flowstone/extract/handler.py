"""A capture's rows, and how each rule fared on it, as events."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from flowstone.content.capture import ParsedCapture
from flowstone.events.base import Event
from flowstone.events.derived import Doubt, Extraction, Record
from flowstone.events.facts import Page
from flowstone.extract.engine import Details, no_details
from flowstone.extract.healing.doubts import doubts
from flowstone.extract.healing.search import Decision
from flowstone.extract.limits import RuleError
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.rules.rulebook import Rulebook, rulebook
from flowstone.extract.runner import run_rule
from flowstone.extract.source import Source, is_readable, json_source
from flowstone.urls.identity import site_name

MAX_ENTITY = 300
MAX_ROW = 800_000  # bytes; a Kafka message holds little more


def source_for(parsed: ParsedCapture) -> Source | None:
    capture = parsed.capture
    is_page, found = isinstance(capture, Page), None
    is_asked = not capture.is_rendered if isinstance(capture, Page) else capture.use == "page"
    if is_asked and is_readable(capture.media_type, capture.bytes):
        found = json_source(parsed.body, capture.url, capture.media_type, capture.charset, capture.at)
    if found or not is_page:
        return found
    return Source(capture.url, datetime.fromtimestamp(capture.at, UTC), parsed.document)


def extracted(parsed: ParsedCapture) -> Iterator[Event]:
    capture = parsed.capture
    book = rulebook(capture.rulebook, parsed.bodies)
    rules = [rule for rule in book.rules_for(capture.url) if rule.reads(capture.url, capture.request)]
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
    if not rule.detail and not doubts(rule, source, book.fingerprints(rule, site)):
        return rows_of(rule, book, source, parsed, Decision())
    named: dict[str, Any] = {"url": source.url, "site": site, "rule": rule.name}
    return [Doubt(**parsed.envelope("doubt", rule.name) | named, capture_id=parsed.capture.id)]


def rows_of(
    rule: Rule,
    book: Rulebook,
    source: Source,
    parsed: ParsedCapture,
    repair: Decision,
    details: Details = no_details,
) -> list[Event]:
    fingerprints = book.fingerprints(rule, site_name(source.url))
    result, repairs, lost = run_rule(rule, source, fingerprints, repair, book.heal, details)
    common: dict[str, Any] = {"url": source.url, "site": site_name(source.url), "rule": rule.name}
    events: list[Event] = []
    for position, row in enumerate(result.rows):
        record = Record(
            **parsed.envelope("record", rule.name, position) | common,
            position=position,
            meta=parsed.capture.meta,
            data=row.data,
            key=row.key,
            healed=bool(row.healed),
            confidence=row.healed,
            entities=tuple(dict.fromkeys(_entities(rule.all_fields, row.data))),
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
