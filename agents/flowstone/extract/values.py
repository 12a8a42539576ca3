"""Turns one found element into the value of a field."""

from typing import Any

from turbohtml import Element, Node

from flowstone.content.text import text_of
from flowstone.extract.limits import Budget
from flowstone.extract.rules.rule import Field
from flowstone.extract.selectors import Hit
from flowstone.extract.source import Source
from flowstone.extract.transforms import NoMatchError, as_text


def value_of(field: Field, hit: Hit, source: Source) -> Any:
    """None where the element is empty; no default applies. Raises ValueError where it does not convert."""
    values = converted(field, raw_value(field, hit), source, Budget(f'field "{field.name}"', trusted=False))
    return values[0] if values else None


def raw_value(field: Field, hit: Hit) -> Any:
    if not isinstance(hit, Node):
        return hit.strip() if isinstance(hit, str) else hit
    if field.attr == "text":
        return text_of(hit)
    if field.attr == "html":
        return hit.inner_html.strip()
    if field.attr == "outer_html":
        return hit.html
    value = hit.attr(field.attr) if isinstance(hit, Element) else None
    if value == "" and field.type == "bool":
        return True  # as in <input checked>
    return value and value.strip()


def converted(field: Field, raw: Any, source: Source, budget: Budget) -> list[Any]:
    """No value, one, or under `many` all that a regex or a split gives. Raises ValueError."""
    values = [] if raw is None or raw == "" else [raw]
    budget.spend(characters=len(raw) if isinstance(raw, str) else 0)
    if not field.steps:
        values = [as_text(value) for value in values]
        budget.spend(characters=0 if isinstance(raw, str) else sum(map(len, values)))
    for step in field.steps:
        given, values = values, []
        try:
            for value in given:
                for result in step.spread(value) if field.many and step.spread else [step.run(value, source)]:
                    budget.spend(hits=field.many, characters=len(result) if isinstance(result, str) else 0)
                    if result is not None and result != "":
                        values.append(result)
        except NoMatchError:
            # With no selector the regex is the search, and to find nothing is no failure.
            if field.selector is not None:
                raise
        except ArithmeticError:
            raise ValueError("out of range") from None
    return values
