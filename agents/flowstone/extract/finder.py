"""Finds the elements that a rule names. Healing subclasses `Finder` to answer where selectors fail."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from flowstone.extract.limits import Budget, RuleError
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.rules.sandbox import needs_sandbox, try_in_sandbox
from flowstone.extract.selectors import Hit, Selector
from flowstone.extract.source import Source


class Found(NamedTuple):
    elements: list[Hit]
    confidence: float | None = None  # None unless healed


class Column(NamedTuple):
    elements: list[list[Hit]]  # one list for each scope, in their order
    confidence: float | None = None


class Finder:
    def items(self, rule: Rule, source: Source) -> Found:
        """The scope of each row: the whole document, or the whole JSON value, for a rule with no `item`."""
        return Found([] if source.root is None else select_all(rule.item, [source.root])[0])

    def column(self, field: Field, path: str, scopes: Sequence[Hit]) -> Column:
        """Every match of one field in each scope. Without `many`, the engine reads only the first."""
        return Column(select_all(field.selector, scopes))

    def links(self, rule: Rule, index: int, source: Source) -> Found:
        return Found(select_all(rule.follow[index], [source.root])[0])


def select_all(selector: Selector | None, scopes: Sequence[Hit]) -> list[list[Hit]]:
    """Raises RuleError past the limits."""
    if selector is None:
        return [[scope] for scope in scopes]
    if needs_sandbox(selector):
        try_in_sandbox(selector, scopes)
    subject = f'the selector "{selector.expression[:100]}"'
    budget = Budget(subject, selector.trusted)
    found = []
    for scope in scopes:
        try:
            found.append(selector.select(scope))
        except (ValueError, TypeError, re.error) as error:
            raise RuleError(f"{subject} cannot run: {error}.") from None
        budget.spend(hits=len(found[-1]))
    return found
