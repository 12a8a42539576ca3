"""Runs one rule on one source, a column at a time. The same input always gives the same rows."""

import contextlib
import json
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, TypeVar

import msgspec
from turbohtml import Element, Node

from flowstone.content.text import text_of
from flowstone.extract.finder import Finder, select_all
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


Details = Callable[[str], Source | None]  # gives the page at a URL, if it was captured


def no_details(url: str) -> None:
    return None


def extract(
    rule: Rule, source: Source, finder: Finder | None = None, details: Details = no_details
) -> Extraction:
    """The caller decides whether the rule applies to the URL. Raises RuleError past the limits."""
    run = _Run(rule, source, finder or Finder())
    items, confidence = run.finder.items(rule, source)
    objects = run.objects(rule.fields, "", items, confidence)
    missing = _add_details(rule, run, items, objects, details) if rule.detail else 0
    found = [row for row in objects if row is not None]
    whole = [row for row in found if _is_whole(rule.all_fields, row.data)]
    rows = []
    for row in whole:
        run.budget.spend()
        if rule.where is None or rule.where.holds(row.data):
            parts = [row.data[name] for name in rule.key]
            if any(part not in (None, []) for part in parts):
                row.key = json.dumps(parts, ensure_ascii=False, sort_keys=True)
            rows.append(row)
    tally = Tally(len(found), run.tallies, len(rows), 1, len(found) - len(whole), missing)
    return Extraction(rows, tally, run.problems)


def _is_whole(fields: tuple[Field, ...], data: dict[str, Any]) -> bool:
    return not any(field.is_required and data[field.name] in (None, []) for field in fields)


def _add_details(rule: Rule, run: "_Run", items: list[Hit], rows: list[Row | None], details: Details) -> int:
    """Gives the number of rows whose detail page is missing. Those have its fields null."""
    assert rule.detail
    fields, missing = rule.detail.fields, 0
    for at, item in enumerate(items):
        url = detail_link(rule, item, run.source) if rows[at] or not rule.fields else None
        if (row := rows[at] or (Row({}) if url else None)) is None:
            continue
        rows[at] = row
        if (page := details(url) if url else None) is None or page.root is None:
            row.data |= {field.name: field.default if field.is_constant else None for field in fields}
            missing += 1
            for field in fields:
                run.tallies[field.name].seen += 1
        else:
            there = _Run(rule, page, Finder(), run)
            [more] = there.objects(fields, "", [page.root], None, keeps_empty=True)
            row.data |= more.data if more else {}
    return missing


def detail_link(rule: Rule, item: Hit, source: Source) -> str | None:
    assert rule.detail
    link = rule.detail.link
    if link.steps or link.attr != "text":
        href = first_value(link, item, source)
    else:
        href = next(filter(None, map(href_of, select_all(link.selector, [item])[0])), None)
    url = resolve(href, source.base_url) if isinstance(href, str) else None
    return url and page_url(url)


def first_value(field: Field, scope: Hit, source: Source) -> Any:
    """A JSON value keeps its type, unless a step changes it. None where a step fails."""
    for hit in select_all(field.selector, [scope])[0][:1]:
        with contextlib.suppress(ValueError):
            return value_of(field, hit, source) if field.steps else raw_value(field, hit)
    return None


def follow_links(rule: Rule, source: Source, finder: Finder | None = None) -> list[str]:
    """Absolute URLs, each once, in the order of `follow` and then of the page."""
    finder = finder or Finder()
    budget = Budget(f'rule "{rule.name}"', rule.trusted)
    urls: dict[str, None] = {}
    for index in range(len(rule.follow)):
        for hit in finder.links(rule, index, source)[0]:
            budget.spend(hits=1)
            if (href := href_of(hit)) and (url := resolve(href, source.base_url)):
                urls[page_url(url)] = None
        budget.spend()
    return list(urls)


def href_of(hit: Hit) -> str | None:
    if not isinstance(hit, Element):
        return hit if isinstance(hit, str) else None
    link = hit if "href" in hit.attrs else hit.select_one("a[href]") or hit.closest("a[href]")
    return link.attr("href") if link else None


class _Run:
    def __init__(self, rule: Rule, source: Source, finder: Finder, listing: "_Run | None" = None) -> None:
        """A detail page's counts go to those of its `listing`."""
        self.source = source
        self.finder = finder
        self.budget = Budget(f'rule "{rule.name}"', rule.trusted)
        self.tallies: dict[str, FieldTally] = (
            listing.tallies if listing else {path: FieldTally() for path, _ in rule.walk()}
        )
        self.problems: list[Problem] = listing.problems if listing else []

    def objects(
        self,
        fields: tuple[Field, ...],
        prefix: str,
        scopes: Sequence[Hit],
        inherited: float | None,
        keeps_empty: bool = False,
    ) -> list[Row | None]:
        """One for each scope: None where no field has a value of its own."""
        self.budget.spend(hits=len(scopes) * len(fields))
        rows = [Row({}) for _ in scopes]
        filled = [keeps_empty] * len(scopes)
        for field in fields if scopes else ():
            path = prefix + field.name
            tally = self.tallies[path]
            column, confidence = self._column(field, path, scopes, inherited, rows)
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
            self.tallies[prefix + field.name].filled += sum(filled) * field.is_constant
        return [row if has_value else None for row, has_value in zip(rows, filled, strict=True)]

    def _column(
        self, field: Field, path: str, scopes: Sequence[Hit], inherited: float | None, rows: list[Row]
    ) -> tuple[list[list[Any]], float | None]:
        if field.is_constant:
            return [[] for _ in scopes], None
        if field.alternatives:
            return [self._any(field, path, scope) for scope in scopes], inherited
        hits, own = self.finder.column(field, path, scopes)
        confidence = min((c for c in (own, inherited) if c is not None), default=None)
        hits = [chosen(field, each, scope) for each, scope in zip(hits, scopes, strict=True)]
        self.budget.spend(hits=sum(map(len, hits)) if field.many else 0)
        if field.fields:
            return self._nested(field, path, hits, confidence, rows), confidence
        return [[v for hit in each for v in self._values(field, path, hit)] for each in hits], confidence

    def _any(self, field: Field, path: str, scope: Hit) -> list[Any]:
        """A way that fails to convert is no failure where a later one gives the value."""
        tally, known = self.tallies[path], len(self.problems)
        before = tally.failed, tally.example
        for way in field.alternatives:
            hits = chosen(way, select_all(way.selector, [scope])[0], scope)
            self.budget.spend(hits=len(hits))
            if values := [value for hit in hits for value in self._values(way, path, hit)]:
                tally.failed, tally.example = before
                del self.problems[known:]
                return values
        return []

    def _nested(
        self, field: Field, path: str, hits: list[list[Hit]], confidence: float | None, parents: list[Row]
    ) -> list[list[Any]]:
        scopes = [hit for each in hits for hit in each]
        children = iter(self.objects(field.fields, f"{path}.", scopes, confidence))
        column = []
        for parent, each in zip(parents, hits, strict=True):
            own = [
                child
                for child in islice(children, len(each))
                if child and _is_whole(field.fields, child.data)
            ]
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
