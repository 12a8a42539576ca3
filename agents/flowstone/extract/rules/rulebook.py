"""The rules of a crawl and their fingerprints, as pinned in the body store, so that every replay agrees."""

import functools
from collections.abc import Sequence
from typing import Any

import msgspec

from flowstone.events.errors import InputError
from flowstone.extract.healing import Fingerprints, Healer
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.rules.rule import Rule
from flowstone.storage.bodies import BodyStore
from flowstone.urls.identity import site_name


class Recalled(msgspec.Struct):
    lesson: str
    fingerprints: str | None = msgspec.field(name="marks")  # a SHA-256


class Stored(msgspec.Struct):
    rules: list[dict[str, Any]]
    recalled: dict[str, dict[str, Recalled]]  # by site and rule
    is_remembered: bool = False  # then each rule applies only on the sites that it was recalled for


class Rulebook:
    def __init__(self, sha256: str, bodies: BodyStore) -> None:
        stored = msgspec.json.decode(bodies.get(sha256), type=Stored)
        self.rules = parse_rules(stored.rules)
        self.is_remembered = stored.is_remembered
        self._recalled, self._bodies = stored.recalled, bodies

    def rules_for(self, url: str) -> list[Rule]:
        return [rule for rule in self.rules if not self.is_remembered or self.lesson(rule, site_name(url))]

    def lesson(self, rule: Rule, site: str) -> str | None:
        recalled = self._recalled.get(site, {}).get(rule.name)
        return recalled.lesson if recalled else None

    def fingerprints(self, rule: Rule, site: str) -> Fingerprints | None:
        recalled = self._recalled.get(site, {}).get(rule.name)
        return (
            _fingerprints(recalled.fingerprints, self._bodies) if recalled and recalled.fingerprints else None
        )

    def healer(self, rule: Rule, url: str) -> Healer | None:
        fingerprints = self.fingerprints(rule, site_name(url))
        return Healer(fingerprints) if fingerprints else None


rulebook = functools.lru_cache(maxsize=32)(Rulebook)


def with_rules(sha256: str | None, rules: Sequence[dict[str, Any] | str], bodies: BodyStore) -> str:
    """Pins other rules beside the fingerprints of a rulebook."""
    recalled = msgspec.json.decode(bodies.get(sha256), type=Stored).recalled if sha256 else {}
    return bodies.put(msgspec.json.encode(Stored([rule.data for rule in parse_rules(rules)], recalled)))


def parse_rules(given: Sequence[dict[str, Any] | str]) -> list[Rule]:
    """Whoever can send a seed wrote them, so none is trusted."""
    rules = [parse_rule(data, f"rule{number}", trusted=False) for number, data in enumerate(given, 1)]
    if len({rule.name.lower() for rule in rules}) < len(rules):
        raise InputError('Two of the rules have the same "name".')
    return rules


@functools.lru_cache(maxsize=64)
def _fingerprints(sha256: str, bodies: BodyStore) -> Fingerprints:
    return msgspec.json.decode(bodies.get(sha256), type=Fingerprints)
