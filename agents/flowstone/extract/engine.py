"""Runs one rule on one source, a column at a time. The same input always gives the same rows."""

import json
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any, TypeVar

import msgspec
from turbohtml import Element, Node

from flowstone.content.text import text_of
from flowstone.extract.finder import Finder
from flowstone.extract.limits import Budget
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.selectors import Hit
from flowstone.extract.source import Source
from flowstone.extract.tally import FieldTally, Problem, Tally
from flowstone.extract.transforms import NoMatchError, as_text
from flowstone.extract.values.shown import is_current, is_struck, number_text
from flowstone.urls.identity import page_url, resolve

MAX_PROBLEMS = 20
MAX_EXAMPLE = 200
MAX_STRUCK = 4  # matches that are passed over

H = TypeVar("H")
_FORMER = re.compile(
    r"(?<![a-z])(old|was|former|before|list|rrp|msrp|compare|original|regular|del|s|strike|hidden)(?![a-z])",
    re.IGNORECASE,
)


def value_of(field: Field, hit: Hit, source: Source) -> Any:
    """None where the element is empty; no default applies. Raises ValueError where it does not convert."""
    values = converted(field, raw_value(field, hit), source, Budget(f'field "{field.name}"', trusted=False))
    return values[0] if values else None


def chosen(field: Field, hits: list[H], scope: Hit) -> list[H]:
    """Those that the field reads. Where a sale has struck the first out, it is the price beside it."""
    if len(hits) < 2 or _is_former(field) or not isinstance(scope, Node):
        return hits if field.many else hits[:1]
    current = (hit for hit in hits[:MAX_STRUCK] if not isinstance(hit, Element) or is_current(hit, scope))
    return [next(current, hits[0])]


def _is_former(field: Field) -> bool:
    return field.many or bool(_FORMER.search(f"{field.name} {field.selector}"))


def raw_value(field: Field, hit: Hit) -> Any:
    if not isinstance(hit, Node):
        return hit.strip() if isinstance(hit, str) else hit
    if field.attr == "text":
        return number_text(hit) if field.type in ("int", "float") else text_of(hit)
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


class Row(msgspec.Struct):
    data: dict[str, Any]
    key: str | None = None
    healed: dict[str, float] = {}  # by dotted path


class Extraction(msgspec.Struct):
    rows: list[Row]
    tally: Tally
    problems: list[Problem]


def extract(rule: Rule, source: Source, finder: Finder | None = None) -> Extraction:
    """The caller decides whether the rule applies to the URL. Raises RuleError past the limits."""
    run = _Run(rule, source, finder or Finder())
    items, confidence = run.finder.items(rule, source)
    found = [row for row in run.objects(rule.fields, "", items, confidence) if row is not None]
    rows = []
    for row in found:
        run.budget.spend()
        if rule.where is None or rule.where.holds(row.data):
            parts = [row.data[name] for name in rule.key]
            if any(part not in (None, []) for part in parts):
                row.key = json.dumps(parts, ensure_ascii=False, sort_keys=True)
            rows.append(row)
    return Extraction(rows, Tally(len(found), run.tallies, len(rows), pages=1), run.problems)


def follow_links(rule: Rule, source: Source, finder: Finder | None = None) -> list[str]:
    """Absolute URLs, each once, in the order of `follow` and then of the page."""
    finder = finder or Finder()
    budget = Budget(f'rule "{rule.name}"', rule.trusted)
    urls: dict[str, None] = {}
    for index in range(len(rule.follow)):
        for hit in finder.links(rule, index, source)[0]:
            budget.spend(hits=1)
            if (href := _href(hit)) and (url := resolve(href, source.base_url)):
                urls[page_url(url)] = None
        budget.spend()
    return list(urls)


def _href(hit: Hit) -> str | None:
    if not isinstance(hit, Element):
        return hit if isinstance(hit, str) else None
    link = hit if "href" in hit.attrs else hit.select_one("a[href]") or hit.closest("a[href]")
    return link.attr("href") if link else None


class _Run:
    def __init__(self, rule: Rule, source: Source, finder: Finder) -> None:
        self.source = source
        self.finder = finder
        self.budget = Budget(f'rule "{rule.name}"', rule.trusted)
        self.tallies = {path: FieldTally() for path, _ in rule.walk()}
        self.problems: list[Problem] = []

    def objects(
        self, fields: tuple[Field, ...], prefix: str, scopes: Sequence[Hit], inherited: float | None
    ) -> list[Row | None]:
        """One for each scope: None where no field has a value of its own."""
        self.budget.spend(hits=len(scopes) * len(fields))
        rows = [Row({}) for _ in scopes]
        filled = [False] * len(scopes)
        for field in fields if scopes else ():
            path = prefix + field.name
            tally = self.tallies[path]
            hits, own = self.finder.column(field, path, scopes)
            confidence = min((c for c in (own, inherited) if c is not None), default=None)
            hits = [chosen(field, each, scope) for each, scope in zip(hits, scopes, strict=True)]
            self.budget.spend(hits=sum(map(len, hits)) if field.many else 0)
            if field.fields:
                column = self._nested(field, path, hits, confidence, rows)
            else:
                column = [[v for hit in each for v in self._values(field, path, hit)] for each in hits]
            for index, (row, values) in enumerate(zip(rows, column, strict=True)):
                if not values:
                    row.data[field.name] = list(field.default or ()) if field.many else field.default
                    continue
                row.data[field.name] = values if field.many else values[0]
                filled[index] = True
                tally.filled += 1
                if confidence is not None:
                    row.healed[path] = confidence
                    tally.healed += 1
        for field in fields:
            self.tallies[prefix + field.name].seen += sum(filled)
        return [row if has_value else None for row, has_value in zip(rows, filled, strict=True)]

    def _nested(
        self, field: Field, path: str, hits: list[list[Hit]], confidence: float | None, parents: list[Row]
    ) -> list[list[Any]]:
        scopes = [hit for each in hits for hit in each]
        children = iter(self.objects(field.fields, f"{path}.", scopes, confidence))
        column = []
        for parent, each in zip(parents, hits, strict=True):
            own = [child for child in islice(children, len(each)) if child is not None]
            for child in own:
                parent.healed |= child.healed
            column.append([child.data for child in own])
        return column

    def _values(self, field: Field, path: str, hit: Hit) -> list[Any]:
        raw = raw_value(field, hit)
        try:
            if (
                field.type in ("int", "float")
                and isinstance(hit, Element)
                and is_struck(hit)
                and not _is_former(field)
            ):
                raise ValueError(
                    'struck out; if a former price is meant, name the "del" or "s" in the selector'
                )
            return converted(field, raw, self.source, self.budget)
        except ValueError as error:
            tally = self.tallies[path]
            problem = Problem(path, as_text(raw)[:MAX_EXAMPLE], str(error)[:MAX_EXAMPLE])
            tally.failed += 1
            tally.example = tally.example or problem
            if len(self.problems) < MAX_PROBLEMS:
                self.problems.append(problem)
            return []
