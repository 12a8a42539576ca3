"""Makes the fingerprints of a rule from pages on which it matched by its own selectors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_high

import msgspec
from turbohtml import Node

from flowstone.content.parse import children_of, lineage, within
from flowstone.extract.finder import Finder
from flowstone.extract.healing import cells, links
from flowstone.extract.healing.columns import cells_of
from flowstone.extract.healing.evidence import Cell, Rows, stable_label, trait_shares
from flowstone.extract.healing.fields import (
    class_names,
    elements_of,
    field_key,
    fingerprint_of,
    only_elements,
    spec,
    title_of,
    wanted_for,
)
from flowstone.extract.healing.fingerprints import Column, Fingerprints
from flowstone.extract.healing.healer import Healer
from flowstone.extract.healing.items import aside, heading_over
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.source import Source
from flowstone.extract.tally import Tally

MAX_SAMPLES = 5
MAX_ROWS = 24  # of one page
MAX_VALUES = 60


@dataclass
class _Page:
    source: Source
    document: Node
    scopes: list[Node]
    keys: list[str]


def learn(
    rule: Rule, samples: Sequence[Source], tally: Tally, earlier: Fingerprints | None
) -> Fingerprints | None:
    """None if there is nothing to remember. What needed healing keeps its earlier fingerprint."""
    fields = {path: fingerprint for path, fingerprint in _still_valid(rule, earlier) if fingerprint}
    pages, doubted = [], set()
    for source in sorted(samples, key=lambda source: source.url)[:MAX_SAMPLES]:
        if source.document is None:
            continue
        if earlier:
            doubted |= Healer(earlier).doubts(rule, source)
        if scopes := [s for s in Finder().items(rule, source).elements if isinstance(s, Node)]:
            keys = [f"{source.url[-60:]} {at}" if rule.item else source.url for at in range(len(scopes))]
            pages.append(_Page(source, source.document, scopes, keys))
    doubted |= {field_key(path) for path, counts in tally.fields.items() if counts.healed}
    fresh = {} if "item" in doubted else dict(_fingerprints(rule, pages, tally))
    fresh = {
        path: fingerprint for path, fingerprint in fresh.items() if path not in doubted or path not in fields
    }
    if earlier and doubted:
        # Rows are numbered anew in each run, and the fingerprints that are kept go by the old numbers.
        fresh = {
            p: fields.get(p) or msgspec.structs.replace(fingerprint, known={})
            for p, fingerprint in fresh.items()
        }
    elif fresh and rule.item:
        fields = {
            path: msgspec.structs.replace(fingerprint, known={}) for path, fingerprint in fields.items()
        }
    if earlier and (doubted or not fresh):
        return msgspec.structs.replace(earlier, fields=fields | fresh)
    if not fresh:
        return None
    return Fingerprints(
        fields | fresh,
        sorted({cells.address_shape(page.source.url) for page in pages}),
        sorted({name[:60] for page in pages for name in class_names(page.document)})[:1000],
        _boilerplate(pages),
    )


def _still_valid(rule: Rule, earlier: Fingerprints | None) -> Iterator[tuple[str, Column | None]]:
    yield "item", fingerprint_of(earlier, "item", rule.item)
    for index, selector in enumerate(rule.follow):
        yield f"follow.{index}", fingerprint_of(earlier, f"follow.{index}", selector)
    for path, field in rule.walk():
        yield field_key(path), fingerprint_of(earlier, field_key(path), field.selector, field.attr)


def _fingerprints(rule: Rule, pages: Sequence[_Page], tally: Tally) -> Iterator[tuple[str, Column]]:
    if pages and spec(rule.item):
        count = median_high(len(page.scopes) for page in pages)
        for first in only_elements(pages[0].scopes[:1]):
            traits = {"aside": float(aside(first))}
            yield "item", Column(spec(rule.item), count=count, label=heading_over(first), traits=traits)
    for index, selector in enumerate(rule.follow):
        found = {
            page.source.url: only_elements(Finder().links(rule, index, page.source).elements)
            for page in pages
        }
        if spec(selector) and (fingerprint := links.remember(spec(selector), found)):
            yield f"follow.{index}", fingerprint
    cut = [_Page(p.source, p.document, p.scopes[:MAX_ROWS], p.keys[:MAX_ROWS]) for p in pages]
    yield from _columns(rule.fields, "", cut, tally)


def _columns(
    fields: Sequence[Field], prefix: str, pages: Sequence[_Page], tally: Tally
) -> Iterator[tuple[str, Column]]:
    for field in fields:
        path = prefix + field.name
        if not spec(field.selector):
            continue
        fingerprint = _column(field, path, pages)
        if fingerprint and (counts := tally.fields.get(path)) and counts.seen:
            fingerprint.fill = counts.filled / counts.seen
        if fingerprint:
            yield field_key(path), fingerprint
        if field.fields:
            inner = []
            for page in pages:
                found = elements_of(field, page.scopes)
                scopes: list[Node] = [e for each in found for e in each[: None if field.many else 1]]
                inner.append(_Page(page.source, page.document, scopes[:MAX_ROWS], []))
            yield from _columns(field.fields, f"{path}.", inner, tally)


def _column(field: Field, path: str, pages: Sequence[_Page]) -> Column | None:
    fingerprint = Column(spec(field.selector, field.attr))
    seen: list[tuple[list[Cell], Rows]] = []
    for page in pages:
        wanted = wanted_for(field, path, fingerprint, page.source)
        found = cells_of(wanted, [each[:MAX_ROWS] for each in elements_of(field, page.scopes)])
        if found := [cell for cell in found if wanted.convert(cell.value) is not None]:
            seen.append((found, Rows(page.scopes, page.keys, title_of(page.source))))
            fingerprint.known |= {
                page.keys[c.row]: c.value[: cells.MAX_LENGTH] for c in reversed(found) if page.keys
            }
    if not seen:
        return None
    every = [cell for found, _ in seen for cell in found]
    values = [cell.value for cell in every]
    fingerprint.values, fingerprint.count = cells.sample(values, MAX_VALUES), len(values)
    fingerprint.variety = len(set(values)) / len(values)
    fingerprint.shapes = cells.commonest(map(cells.shape, values), 12)
    fingerprint.tags = cells.commonest((cell.element.tag for cell in every), 3)
    labels = {stable_label(found, rows) for found, rows in seen}
    fingerprint.label = labels.pop() if len(labels) == 1 else ""
    shares = [trait_shares(found, rows) for found, rows in seen]
    fingerprint.traits = {t: sum(s.get(t, 0) for s in shares) / len(shares) for each in shares for t in each}
    _neighbours(fingerprint, seen)
    return fingerprint


def _neighbours(fingerprint: Column, seen: Sequence[tuple[list[Cell], Rows]]) -> None:
    """Notes the values that could be taken for the field's, and the names that only the field has."""
    names = set.intersection(*(cells.hints(cell.element) for found, _ in seen for cell in found))
    rivals: dict[object, list[str]] = defaultdict(list)
    for found, rows in seen:
        own = {cell.element for cell in found}
        for element in (e for scope in rows.scopes for e in islice(within(scope), 2000)):
            if children_of(element) or not own.isdisjoint(lineage(element, 4)):
                continue
            value = cells.squeeze(element.text)[: cells.MAX_LENGTH]
            if value and value not in fingerprint.values and cells.shape(value) in fingerprint.shapes:
                rivals[element.tag, element.attr("class")].append(value)
                if len(cells.classes(element)) > 1 and element.attr("class") != found[0].element.attr(
                    "class"
                ):
                    names -= cells.hints(element)
    fingerprint.hints = sorted(name[:30] for name in names)[:8]
    fingerprint.rivals = [
        cells.sample(values, 20) for values in sorted(rivals.values(), key=len, reverse=True)[:4]
    ]


def _boilerplate(pages: Sequence[_Page]) -> list[str]:
    edges = "body > header *, body > footer *, nav *"
    texts = [{cells.squeeze(element.text) for element in page.document.select(edges)} for page in pages]
    return sorted(text for text in set.intersection(*texts) if 0 < len(text) < 60)[:200]
