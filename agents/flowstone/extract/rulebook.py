"""The rules of a crawl and their fingerprints, pinned in the body store so that every replay agrees."""

import functools
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.derived import RuleUsed
from flowstone.events.errors import InputError
from flowstone.events.work import Start
from flowstone.extract.healing import Healer, Marks, MarkStore
from flowstone.extract.load import parse_rule
from flowstone.extract.rule import Rule
from flowstone.storage.bodies import BodyStore
from flowstone.urls.identity import site_name

MARKS = "marks"


class _Stored(msgspec.Struct):
    rules: list[dict[str, Any]]
    marks: dict[str, dict[str, str]]  # by site and rule: a SHA-256


class Rulebook:
    def __init__(self, sha256: str, bodies: BodyStore) -> None:
        stored = msgspec.json.decode(bodies.get(sha256), type=_Stored)
        self.rules = parse_rules(stored.rules)
        self._marks, self._bodies = stored.marks, bodies

    def marks(self, rule: Rule, site: str) -> Marks | None:
        sha256 = self._marks.get(site, {}).get(rule.name)
        return _marks(sha256, self._bodies) if sha256 else None

    def healer(self, rule: Rule, url: str) -> Healer | None:
        marks = self.marks(rule, site_name(url))
        return Healer(marks) if marks else None


rulebook = functools.lru_cache(maxsize=32)(Rulebook)


def parse_rules(given: Sequence[dict[str, Any] | str]) -> list[Rule]:
    """Whoever can send a seed wrote them, so none is trusted."""
    rules = [parse_rule(data, f"rule{number}", trusted=False) for number, data in enumerate(given, 1)]
    if len({rule.name.lower() for rule in rules}) < len(rules):
        raise InputError('Two of the rules have the same "name".')
    return rules


def pinned(
    start: Start, given: Sequence[dict[str, Any] | str], bodies: BodyStore
) -> tuple[Start, list[RuleUsed]]:
    rules, store = parse_rules(given), MarkStore(bodies.storage, MARKS)
    marks: dict[str, dict[str, str]] = {}
    for site, url in sorted({site_name(url): url for url in start.urls}.items()):
        for rule in rules:
            if rule.applies_to_host(url) and (found := store.get(site, rule.name)):
                marks.setdefault(site, {})[rule.name] = bodies.put(msgspec.json.encode(found))
    sha256 = bodies.put(msgspec.json.encode(_Stored([rule.data for rule in rules], marks)))
    used = [
        RuleUsed(
            id=event_id(start.crawl_id, "rule", rule.data),
            crawl_id=start.crawl_id,
            at=start.at,
            derivation=start.crawl_id,
            name=rule.name,
            definition=rule.data,
            columns=tuple(rule.columns().items()),
        )
        for rule in rules
    ]
    return replace(start, options=replace(start.options, rulebook=sha256)), used


@functools.lru_cache(maxsize=64)
def _marks(sha256: str, bodies: BodyStore) -> Marks:
    return msgspec.json.decode(bodies.get(sha256), type=Marks)
