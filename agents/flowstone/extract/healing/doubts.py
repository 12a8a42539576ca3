"""The quick look that each page gets: do the rule's own selectors find what they always did?"""

import re
from collections.abc import Iterator, Sequence

from turbohtml import Element, Node

from flowstone.extract.finder import select_all
from flowstone.extract.healing import cells
from flowstone.extract.healing.columns import promise
from flowstone.extract.healing.drift import KEPT
from flowstone.extract.healing.evidence import Wanted
from flowstone.extract.healing.fields import elements_of, field_key, fingerprint_of, only_elements, wanted_for
from flowstone.extract.healing.fingerprints import Column, Fingerprints
from flowstone.extract.healing.identity import Identities, address_of
from flowstone.extract.healing.places import place_of
from flowstone.extract.healing.sample import Sample, is_under_label, places_in
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.selectors import Selector
from flowstone.extract.source import Source

CONSTANT = 0.99  # a field that was filled less often is optional

_NAMED = re.compile(r"[.#\[]|^h1$")
_COUNTED = re.compile(r":(nth|first|last)|\[(\d+|last\(\))\]")


def is_named(selector: Selector | None) -> bool:
    """Whether it says what the element is, and not only where it stands."""
    if selector is None or selector.kind in ("text", "after") or selector.containing:
        return True
    if selector.kind == "xpath":
        return "=" in selector.expression or "contains(" in selector.expression
    return bool(_NAMED.search(selector.expression.rpartition(" ")[2])) and not is_counted(selector)


def is_counted(selector: Selector | None) -> bool:
    return selector is not None and selector.kind in ("css", "xpath") and bool(_COUNTED.search(str(selector)))


def has_shifted(sample: Sample, field: Field, wanted: Wanted, own: Element | None, scope: Node) -> bool:
    """`:first-child` and its like ask for whatever is there, and a label says that it is the same thing."""
    if not is_counted(field.selector) or not re.search(r":nth|\[\d+\]", str(field.selector)):
        return False
    return not (own is not None and is_under_label(wanted.fingerprint, own, scope)) and sample.has_shifted(
        wanted, own
    )


def has_other_label(fingerprint: Column, element: Element, scope: Node) -> bool:
    return bool(fingerprint.label) and cells.label(element, scope) != fingerprint.label


def doubts(rule: Rule, source: Source, fingerprints: Fingerprints | None) -> set[str]:
    """The paths that may need a repair. With none, the page is read as it is."""
    if source.document is None or fingerprints is None or not fingerprints.fields:
        return set()
    scopes = select_all(rule.item, [source.document])[0]
    if not all(isinstance(scope, Node) for scope in scopes):
        return set()
    look = _Look(source, fingerprints)
    found = set(look.at_fields(rule.fields, "", scopes)) if scopes else set()
    if item := fingerprint_of(fingerprints, "item", rule.item):
        found |= {"item"} if not scopes or look.has_moved(item, only_elements(scopes[:1])) else set()
    return found if found and not look.is_other_page() else set()


class _Look:
    def __init__(self, source: Source, fingerprints: Fingerprints) -> None:
        self._fingerprints, self._sample = fingerprints, Sample(source, fingerprints)

    def at_fields(self, fields: Sequence[Field], prefix: str, scopes: Sequence[Node]) -> Iterator[str]:
        for field in fields:
            path = field_key(prefix + field.name)
            if not (fingerprint := fingerprint_of(self._fingerprints, path, field.selector, field.attr)):
                continue
            column = elements_of(field, scopes)
            firsts = [(each[0], scope) for each, scope in zip(column, scopes, strict=True) if each][:4]
            wanted = wanted_for(field, path, fingerprint, self._sample.source)
            if has_shifted(self._sample, field, wanted, *(firsts[0] if firsts else (None, scopes[0]))):
                yield path
            elif not firsts:
                is_due = fingerprint.fill >= CONSTANT or self._is_missed(fingerprint, scopes)
                yield from [path] * (is_due and bool(field.fields or self._may_stand_in(wanted, scopes)))
            elif self._is_astray(field, fingerprint, firsts):
                yield path
            if field.fields and firsts:
                inner = [hit for each in column for hit in each[: None if field.many else 1]]
                yield from self.at_fields(field.fields, f"{prefix}{field.name}.", inner)

    def is_other_page(self) -> bool:
        """At an address of another shape, with nothing on it that was remembered and has new markup."""
        source, columns = self._sample.source, list(self._fingerprints.fields.values())
        if source.is_saved or address_of(source) in self._fingerprints.addresses or not columns[0].marks:
            return False
        drift, said = self._sample.drift(columns[0]), self._sample.layout.anchors
        is_known = any(value.lower() in said for each in columns for value in each.values)
        return drift.kept < KEPT and not drift.has_moved and not is_known

    def _may_stand_in(self, wanted: Wanted, scopes: Sequence[Node]) -> bool:
        """Whether anything could be the field that a selector misses. Most that is missing is sold out."""
        fingerprint, sample = wanted.fingerprint, self._sample
        if not fingerprint.marks or sample.is_redesign(fingerprint):
            return True
        likely = (each for scope in scopes[:4] for each in scope.select("*") if promise(wanted, each))
        return any(not sample.was_there(each) or not self.has_moved(fingerprint, [each]) for each in likely)

    def has_moved(self, fingerprint: Column, elements: Sequence[Element]) -> bool:
        places = places_in(self._fingerprints, fingerprint)
        return bool(fingerprint.marks) and not any(place_of(element) in places for element in elements)

    def _is_astray(self, field: Field, fingerprint: Column, firsts: list[tuple[Element, Node]]) -> bool:
        element, scope = firsts[0]
        if self.has_moved(fingerprint, [each for each, _ in firsts]):
            return is_counted(field.selector) or self._sample.is_redesign(fingerprint)
        if is_named(field.selector):
            return False
        if has_other_label(fingerprint, element, scope):
            return True
        return (
            is_counted(field.selector) and bool(fingerprint.marks) and self._sample.is_redesign(fingerprint)
        )

    def _is_missed(self, fingerprint: Column, scopes: Sequence[Node]) -> bool:
        """Whether an optional field is missing from several of the very rows that had it."""
        if len(scopes) < 3:
            return False
        identities = Identities(self._fingerprints)
        return (
            sum(identities.of(scope, self._sample.source) in fingerprint.known for scope in scopes[:24]) > 2
        )
