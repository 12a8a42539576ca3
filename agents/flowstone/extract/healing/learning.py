"""Makes the fingerprints of a rule from pages on which it matched by its own selectors."""

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_high

import msgspec
from turbohtml import Document, Element, Node

from flowstone.content.parse import children_of, lineage, within
from flowstone.extract.engine import follow_links
from flowstone.extract.finder import Finder
from flowstone.extract.healing import cells, links
from flowstone.extract.healing.columns import cells_of
from flowstone.extract.healing.evidence import Cell, Rows, stable_label, trait_shares
from flowstone.extract.healing.fields import (
    class_names,
    elements_of,
    field_key,
    only_elements,
    spec,
    specs,
    title_of,
    wanted_for,
)
from flowstone.extract.healing.fingerprints import Column, Fingerprints
from flowstone.extract.healing.healer import Healer
from flowstone.extract.healing.identity import address_of, page_key
from flowstone.extract.healing.items import aside, heading_over
from flowstone.extract.healing.places import is_same, place_of
from flowstone.extract.relocation import remember_elements
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.source import Source
from flowstone.extract.tally import Tally

MAX_SAMPLES = 5
MAX_ROWS = 24  # of one page
MAX_VALUES = 60
MAX_MARKS = 3  # outlines of one field


@dataclass
class _Page:
    source: Source
    document: Document
    scopes: list[Node]
    keys: list[str]
    outlines: dict[str, str]  # of all pages, by name


def learn(
    rule: Rule,
    samples: Sequence[Source],
    tally: Tally,
    earlier: Fingerprints | None,
    doubted: Iterable[str] | None = None,
) -> Fingerprints | None:
    """None if there is nothing to remember. What needed healing keeps its earlier fingerprint.

    `doubted` has the paths that were repaired or lost in the run. By default the samples are healed to tell.
    """
    fields = {
        p: each for p, each in (earlier.fields if earlier else {}).items() if each.spec == specs(rule).get(p)
    }
    pages: list[_Page] = []
    doubted = set(_doubted(rule, samples, earlier) if doubted is None else doubted)
    outlines = dict(earlier.pages if earlier else {})
    for source in sorted(samples, key=lambda source: source.url)[:MAX_SAMPLES]:
        if source.document is None:
            continue
        if scopes := [s for s in Finder().items(rule, source).elements if isinstance(s, Node)]:
            key = page_key(source)
            keys = [f"{len(pages)} {at}" if rule.item else key for at in range(len(scopes))]
            pages.append(_Page(source, source.document, scopes, keys, outlines))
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
    used = {name: outlines[name] for each in (fields | fresh).values() for name in each.marks}
    if earlier and (doubted or not fresh):
        return msgspec.structs.replace(earlier, fields=fields | fresh, pages=used)
    if not fresh:
        return None
    return Fingerprints(
        fields | fresh,
        sorted({address_of(page.source) for page in pages}),
        sorted({name[:60] for page in pages for name in class_names(page.document)})[:1000],
        _boilerplate(pages),
        used,
    )


def _doubted(rule: Rule, samples: Sequence[Source], earlier: Fingerprints | None) -> Iterator[str]:
    for source in samples[:MAX_SAMPLES] if earlier else ():
        healer = Healer(earlier)
        healer.items(rule, source)
        follow_links(rule, source, healer)
        yield from (*healer.repairs, *healer.lost)


def _fingerprints(rule: Rule, pages: Sequence[_Page], tally: Tally) -> Iterator[tuple[str, Column]]:
    if pages and spec(rule.item):
        count = median_high(len(page.scopes) for page in pages)
        for first in only_elements(pages[0].scopes[:1]):
            traits = {"aside": float(aside(first))}
            yield (
                "item",
                Column(
                    spec(rule.item),
                    count=count,
                    label=heading_over(first),
                    traits=traits,
                    marks=_marks((page, only_elements(page.scopes)) for page in pages),
                ),
            )
    for index, selector in enumerate(rule.follow):
        found = {
            page.source.url: only_elements(Finder().links(rule, index, page.source).elements)
            for page in pages
        }
        if spec(selector) and (fingerprint := links.remember(spec(selector), found)):
            yield f"follow.{index}", fingerprint
    yield from _columns(rule.fields, "", pages, tally)


def _marks(found: Iterable[tuple[_Page, list[Element]]]) -> dict[str, tuple[int, ...]]:
    marks: dict[str, tuple[int, ...]] = {}
    for page, elements in found:
        if len(marks) < MAX_MARKS and (mark := remember_elements(page.document, elements))["targets"]:
            name = hashlib.sha256(mark["page"].encode()).hexdigest()[:12]
            page.outlines[name], marks[name] = mark["page"], tuple(mark["targets"])
    return marks


def _columns(
    fields: Sequence[Field], prefix: str, pages: Sequence[_Page], tally: Tally
) -> Iterator[tuple[str, Column]]:
    for field in fields:
        path = prefix + field.name
        if not spec(field.selector):
            continue
        cut = [dataclasses.replace(p, scopes=p.scopes[:MAX_ROWS], keys=p.keys[:MAX_ROWS]) for p in pages]
        fingerprint = _column(field, path, cut)
        if fingerprint and (counts := tally.fields.get(path)) and counts.seen:
            fingerprint.fill = counts.filled / counts.seen
        if fingerprint:
            fingerprint.marks = _marks((page, _marked(field, page.scopes)) for page in pages)
            yield field_key(path), fingerprint
        if field.fields:
            inner = [dataclasses.replace(p, scopes=[*_read(field, p.scopes)], keys=[]) for p in pages]
            yield from _columns(field.fields, f"{path}.", inner, tally)


def _read(field: Field, scopes: Sequence[Node]) -> list[Element]:
    return [element for each in elements_of(field, scopes) for element in each[: None if field.many else 1]]


def _marked(field: Field, scopes: Sequence[Node]) -> list[Element]:
    """A page's field that takes the first of a list is found again as the first of that list."""
    found = _read(field, scopes)
    if len(found) != 1 or isinstance(scopes[0], Element):
        return found
    every = _read(dataclasses.replace(field, many=True), scopes)
    alike = [each for each in every if is_same(place_of(each), place_of(found[0]))]
    return alike if len(alike) > 2 else found


def _column(field: Field, path: str, pages: Sequence[_Page]) -> Column | None:
    fingerprint = Column(spec(field.selector, field.attr))
    seen: list[tuple[list[Cell], Rows]] = []
    for page in pages:
        wanted = wanted_for(field, path, fingerprint, page.source)
        found = cells_of(wanted, [each[:MAX_ROWS] for each in elements_of(field, page.scopes)])
        if found := [cell for cell in found if wanted.convert(cell.value) is not None]:
            seen.append((found, Rows(page.scopes, page.keys, [title_of(page.source)] * len(page.scopes))))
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
