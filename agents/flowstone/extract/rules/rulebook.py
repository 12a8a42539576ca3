"""The rules of a crawl and their fingerprints, as pinned in the body store, so that every replay agrees."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import msgspec
from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.derived import RuleUsed
from flowstone.events.errors import InputError
from flowstone.events.seed import Heal
from flowstone.events.work import Hint, Start
from flowstone.extract.healing import Fingerprints, FingerprintStore, Healer
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.rules.rule import Rule
from flowstone.storage.bodies import BodyError, BodyStore
from flowstone.storage.seed_lists import seeds_of
from flowstone.urls.identity import site_name


class Recalled(msgspec.Struct):
    lesson: str | None
    fingerprints: str | None = msgspec.field(name="marks")  # a SHA-256


class Stored(msgspec.Struct):
    rules: list[dict[str, Any]]
    recalled: dict[str, dict[str, Recalled]]  # by site and rule
    is_remembered: bool = False  # then each rule applies only on the sites that it was recalled for
    heal: Heal = "apply"


class Rulebook:
    def __init__(self, sha256: str, bodies: BodyStore) -> None:
        stored = msgspec.json.decode(bodies.get(sha256), type=Stored)
        self.rules = parse_rules(stored.rules)
        self.is_remembered, self.heal = stored.is_remembered, stored.heal
        self._recalled, self._bodies = stored.recalled, bodies

    def rules_for(self, url: str) -> list[Rule]:
        return [rule for rule in self.rules if not self.is_remembered or self.lesson(rule, site_name(url))]

    def lesson(self, rule: Rule, site: str) -> str | None:
        recalled = self._recalled.get(site, {}).get(rule.name)
        return recalled.lesson if recalled else None

    def fingerprints(self, rule: Rule, site: str) -> Fingerprints | None:
        recalled = self._recalled.get(site, {}).get(rule.name) if self.heal != "off" else None
        return (
            _fingerprints(recalled.fingerprints, self._bodies) if recalled and recalled.fingerprints else None
        )

    def healer(self, rule: Rule, url: str) -> Healer | None:
        fingerprints = self.fingerprints(rule, site_name(url))
        return Healer(fingerprints) if fingerprints and self.heal == "apply" else None


rulebook = functools.lru_cache(maxsize=32)(Rulebook)


def with_rules(sha256: str | None, rules: Sequence[dict[str, Any] | str], bodies: BodyStore) -> str:
    """Pins other rules beside the fingerprints of a rulebook."""
    stored = msgspec.json.decode(bodies.get(sha256), type=Stored) if sha256 else Stored([], {})
    data = [rule.data for rule in parse_rules(rules)]
    return bodies.put(msgspec.json.encode(replace(stored, rules=data, is_remembered=False)))


def parse_rules(given: Sequence[dict[str, Any] | str]) -> list[Rule]:
    """Whoever can send a seed wrote them, so none is trusted."""
    rules = [parse_rule(data, f"rule{number}", trusted=False) for number, data in enumerate(given, 1)]
    if len({rule.name.lower() for rule in rules}) < len(rules):
        raise InputError('Two of the rules have the same "name".')
    return rules


@functools.lru_cache(maxsize=64)
def _fingerprints(sha256: str, bodies: BodyStore) -> Fingerprints:
    return msgspec.json.decode(bodies.get(sha256), type=Fingerprints)


def pinned(
    start: Start, given: Sequence[dict[str, Any] | str], bodies: BodyStore
) -> tuple[Start, list[RuleUsed]]:
    rules, urls = (
        {rule.name: rule for rule in parse_rules(given)},
        seeds_of(start.urls, start.options, bodies),
    )
    recalled: dict[str, dict[str, Recalled]] = defaultdict(dict)
    hints, notes = {}, []
    for key, hint in start.hints.items():
        site, is_rule, name = key.partition(" rule:")
        if not is_rule:
            hints[key] = hint
            continue
        if not given:
            rule = _remembered(hint, name, bodies)
            if rule is None or rules.setdefault(name, rule) != rule:
                continue
            notes.append(f"{site}: extracting with the remembered rule {name} (lesson {hint.lesson})")
        fingerprints = hint.value.get("marks")
        if name in rules:
            recalled[site][name] = Recalled(
                hint.lesson, fingerprints if fingerprints and bodies.has(fingerprints) else None
            )
    if not start.options.no_memory:
        _add_stored(recalled, rules if given else (), set(map(site_name, urls)), bodies)
    stored = Stored([rule.data for rule in rules.values()], recalled, not given, start.options.heal)
    sha256 = bodies.put(msgspec.json.encode(stored)) if rules else None
    options = replace(start.options, rulebook=sha256)
    requests = tuple(
        (rule.request, tuple(number for number, url in enumerate(urls) if rule.applies_to(url)))
        for rule in rules.values()
        if rule.request
    )
    start = replace(start, options=options, hints=hints, notes=tuple(notes), requests=requests)
    return start, [used(rule, start.crawl_id, start.crawl_id, start.at) for rule in rules.values()]


def _add_stored(
    recalled: dict[str, dict[str, Recalled]], given: Iterable[str], sites: set[str], bodies: BodyStore
) -> None:
    """The store has the newest, from a crawl or from `rules run`. A lesson's stand in where it has none."""
    store = FingerprintStore(bodies.storage)
    for site, name in sorted({*product(sites, given), *((s, n) for s in recalled for n in recalled[s])}):
        known, found = recalled.get(site, {}).get(name), store.get(site, name)
        if found and (known or not found.is_of_crawl):
            recalled[site][name] = Recalled(
                known.lesson if known else None, bodies.put(msgspec.json.encode(found))
            )


def used(rule: Rule, crawl_id: str, derivation: str, at: float) -> RuleUsed:
    return RuleUsed(
        id=event_id(derivation, "rule", rule.data),
        crawl_id=crawl_id,
        at=at,
        derivation=derivation,
        name=rule.name,
        definition=rule.data,
        columns=tuple(rule.columns().items()),
    )


def _remembered(hint: Hint, name: str, bodies: BodyStore) -> Rule | None:
    """Only for reading: nobody asked that it steer or judge this crawl."""
    try:
        data = msgspec.json.decode(bodies.get(str(hint.value.get("definition"))), type=dict)
        if data.keys() & {"detail", "actions", "request"}:  # Its rows would be less than they were.
            return None
        return parse_rule(
            {key: value for key, value in data.items() if key not in ("follow", "next", "expect")},
            name,
            trusted=False,
        )
    except (BodyError, InputError, msgspec.DecodeError):
        return None
