"""Fixes the rules of a crawl as it starts: those given, or else those remembered, with their fingerprints."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.derived import RuleUsed
from flowstone.events.errors import InputError
from flowstone.events.work import Hint, Start
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.rules.rule import Rule
from flowstone.extract.rules.rulebook import Recalled, Stored, parse_rules
from flowstone.storage.bodies import BodyError, BodyStore


def pinned(
    start: Start, given: Sequence[dict[str, Any] | str], bodies: BodyStore
) -> tuple[Start, list[RuleUsed]]:
    rules = {rule.name: rule for rule in parse_rules(given)}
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
    stored = Stored([rule.data for rule in rules.values()], recalled, is_remembered=not given)
    sha256 = bodies.put(msgspec.json.encode(stored)) if rules else None
    start = replace(start, options=replace(start.options, rulebook=sha256), hints=hints, notes=tuple(notes))
    return start, [used(rule, start.crawl_id, start.crawl_id, start.at) for rule in rules.values()]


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
    """Without its `follow`, which would narrow a crawl that nobody asked to narrow."""
    try:
        data = msgspec.json.decode(bodies.get(str(hint.value.get("definition"))), type=dict)
        return parse_rule({key: value for key, value in data.items() if key != "follow"}, name, trusted=False)
    except (BodyError, InputError, msgspec.DecodeError):
        return None
