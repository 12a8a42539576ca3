"""A Finder that answers from fingerprints where the rule's own selectors no longer do."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from turbohtml import Element, Node

from flowstone.content.parse import within
from flowstone.extract.finder import Column, Finder, Found, select_all
from flowstone.extract.healing import cells, links
from flowstone.extract.healing.columns import Candidate, assign, cells_of, select
from flowstone.extract.healing.evidence import Cell, Rows, Wanted, confidence, suspect, weigh
from flowstone.extract.healing.fields import (
    class_names,
    elements_of,
    field_key,
    fingerprint_of,
    on_elements,
    only_elements,
    title_of,
    wanted_for,
)
from flowstone.extract.healing.fingerprints import Fingerprints
from flowstone.extract.healing.items import Group, find_items, is_the_list
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.selectors import Hit
from flowstone.extract.source import Source

CONSTANT = 0.99  # a field that was filled less often is optional


class Healer(Finder):
    """Serves one rule on one page. `repairs` gets the new selectors, and `lost` what was not found."""

    def __init__(self, fingerprints: Fingerprints | None) -> None:
        self.repairs: dict[str, str] = {}
        self.lost: list[str] = []
        self._fingerprints = fingerprints or Fingerprints()
        self._found: Found | None = None
        self._columns: dict[str, Column] = {}
        self._redesigned = False

    def items(self, rule: Rule, source: Source) -> Found:
        if self._found is None:
            self._rule, self._source = rule, source
            self._found = super().items(rule, source)
            if source.document is not None and self._fingerprints.fields:
                self._found = self._items(self._found, source.document)
        return self._found

    def column(self, field: Field, path: str, scopes: Sequence[Hit]) -> Column:
        return self._columns.get(field_key(path)) or super().column(field, path, scopes)

    def links(self, rule: Rule, index: int, source: Source) -> Found:
        own, path = super().links(rule, index, source), f"follow.{index}"
        fingerprint = fingerprint_of(self._fingerprints, path, rule.follow[index])
        if (
            fingerprint is None
            or source.document is None
            or (own.elements and links.fit(fingerprint, own.elements))
        ):
            return own
        items = only_elements(self.items(rule, source).elements)
        if not (items if rule.item else self._usual_address) or (own.elements and not self._redesigned):
            return own
        if fingerprint.count == 1:
            found = links.find_single(source.document, fingerprint, source.url)
        else:
            found = links.find_several(source.document, fingerprint, items)
        if found and not self._was_something_else(found[1][0]):
            self.repairs[path] = found[0]
            return Found(found[1], 0.9)
        if self._redesigned and (fingerprint.count > 1 or source.url in fingerprint.known):
            self._lose(path)
        return Found([])

    def doubts(self, rule: Rule, source: Source) -> set[str]:
        """The paths whose own selectors cannot be trusted on this page."""
        self.items(rule, source)
        for index in range(len(rule.follow)):
            self.links(rule, index, source)
        return {*self.repairs, *self.lost}

    def _items(self, own: Found, document: Node) -> Found:
        rule, fingerprint = self._rule, fingerprint_of(self._fingerprints, "item", self._rule.item)
        scopes = [scope for scope in own.elements if isinstance(scope, Node)]
        if len(scopes) < len(own.elements):
            return own
        sound = bool(scopes) and self._settle(rule.fields, "", scopes)
        if fingerprint is None or (sound and not self._redesigned):
            return own
        # The selector matches nothing, or what it matches may no longer be the list.
        usual = self._usual_address
        group = find_items(
            [document],
            self._wanted(rule.fields, ""),
            self._rows,
            lambda items: is_the_list(items, fingerprint, usual),
        )
        if group is None or (sound and len(group.items) <= len(scopes)):
            if not sound and usual and not self._usual_design and rule.fields:
                self._lose("item")
            return own
        self.repairs, self.lost, self._columns, self._redesigned = {"item": group.css}, [], {}, True
        self._settle(rule.fields, "", group.items)
        return Found(list(group.items), _confidence(group))

    def _settle(self, fields: Sequence[Field], prefix: str, scopes: Sequence[Node]) -> bool:
        """Decides the columns of sibling fields together. False if the scopes hold something else."""
        named = {field_key(prefix + field.name): field for field in fields}
        for path, field in named.items():
            self._columns[path] = Column(select_all(field.selector, scopes))
        wanted = [field for field in self._wanted(fields, prefix) if not named[field.path].fields]
        empty = [field for field in wanted if not any(self._columns[field.path].elements)]
        self._redesigned |= any(field.fingerprint.fill >= CONSTANT for field in empty)
        plain = Rows(scopes, [None] * len(scopes))
        shaky = [
            field
            for field in wanted
            if field not in empty
            and (self._redesigned or suspect(field, self._own(field, named, scopes[:4]), plain))
        ]
        sought = shaky + [field for field in empty if self._redesigned or self._renamed(field, scopes)]
        if sought and not self._seek(wanted, sought, named, scopes, whole=not prefix):
            return False
        for path, field in named.items():
            if field.fields:
                self._settle_nested(field, path, scopes)
        return True

    def _seek(
        self,
        wanted: Sequence[Wanted],
        sought: Sequence[Wanted],
        named: dict[str, Field],
        scopes: Sequence[Node],
        whole: bool,
    ) -> bool:
        rows = self._rows(scopes[:: len(scopes) // 48 + 1])
        own = {field.path: self._own(field, named, rows.scopes) for field in wanted}
        points = {field.path: weigh(field, own[field.path], rows) for field in sought}
        held = [(f, own[f.path]) for f in wanted if f not in sought or points[f.path] >= 6]
        open_ = [field for field in sought if points[field.path] < 6]
        found = {
            path: column
            for path, column in assign(open_, rows, held).items()
            if column.points > points[path] + 2
            and [c.value for c in column.cells] != [c.value for c in own[path]]
            and (own[path] or not self._was_something_else(column.cells[0].element))
        }
        taken = {cell.element for column in found.values() for cell in column.cells}
        gone = [
            field
            for field in open_
            if field.path not in found and not self._keeps(field, own[field.path], points[field.path], taken)
        ]
        usual = [field for field in wanted if field.fingerprint.fill > 0.5]
        present = sum(field not in gone for field in usual)
        if whole and not self._same_kind(present, len(usual)):
            if self._rule.item is None and self._usual_address and not self._usual_design:
                self._give_up(gone, scopes)
            return False
        for path, column in found.items():
            self._adopt(named[path], path, column, scopes)
        self._give_up(gone, scopes)
        return True

    def _keeps(self, field: Wanted, own: Sequence[Cell], points: float, taken: set[Element]) -> bool:
        """Whether to go on trusting a selector that matches. Odd values alone do not overrule its class."""
        if not own or any(cell.element in taken for cell in own):
            return False
        named = bool(set(field.fingerprint.hints) & cells.hints(own[0].element))
        return points >= 0.5 or (named and not any(cells.struck(cell.element) for cell in own))

    def _same_kind(self, present: int, usual: int) -> bool:
        if self._rule.item is not None:
            return 2 * present >= usual or "item" in self.repairs or self._usual_design
        if self._usual_address:
            return 2 * present >= usual
        return present >= max(2, 0.75 * usual)

    def _settle_nested(self, field: Field, path: str, scopes: Sequence[Node]) -> None:
        fingerprint, prefix = (
            fingerprint_of(self._fingerprints, path, field.selector, field.attr),
            f"{path.lstrip('.')}.",
        )
        if (
            fingerprint
            and not any(self._columns[path].elements)
            and (self._redesigned or fingerprint.fill >= CONSTANT)
        ):
            group = find_items(
                scopes,
                self._wanted(field.fields, prefix),
                lambda inner: Rows(inner, [None] * len(inner)),
                lambda inner: field.many or len(inner) <= len(scopes),
            )
            if group is None:
                if fingerprint.fill >= CONSTANT:
                    self._lose(path)
                return
            self.repairs[path], self._redesigned = group.css, True
            self._columns[path] = Column([[*select(s, group.css)] for s in scopes], _confidence(group))
        inner = [hit for hits in self._columns[path].elements for hit in hits[: None if field.many else 1]]
        if inner and all(isinstance(hit, Node) for hit in inner):
            self._settle(field.fields, prefix, inner)

    def _adopt(self, field: Field, path: str, column: Candidate, scopes: Sequence[Node]) -> None:
        self.repairs[path] = column.css
        hits: list[list[Hit]] = [[*select(scope, column.css)] for scope in scopes]
        if (plain := on_elements(field)) is not field and plain.attr != "text":
            hits = [[element.attr(plain.attr) for element in each] for each in hits]
        self._columns[path] = Column(hits, confidence(column.points))

    def _give_up(self, fields: Sequence[Wanted], scopes: Sequence[Node]) -> None:
        for field in fields:
            matched = any(self._columns[field.path].elements)
            self._columns[field.path] = Column([[] for _ in scopes])
            if matched or (self._redesigned and (1 - field.fingerprint.fill) ** len(scopes) < 0.05):
                self._lose(field.path)

    def _lose(self, path: str) -> None:
        if path not in self.lost:
            self.lost.append(path)

    def _renamed(self, field: Wanted, scopes: Sequence[Node]) -> bool:
        """Whether an optional field is missing from several of the very rows that had it."""
        return (
            len(scopes) > 2
            and sum(key in field.fingerprint.known for key in self._rows(scopes[:24]).keys) > 2
        )

    def _was_something_else(self, element: Element) -> bool:
        """In a design that has not changed, an element of a known class is what it always was."""
        names = cells.classes(element)
        return bool(names) and self._usual_design and set(names) <= set(self._fingerprints.classes)

    def _own(self, field: Wanted, named: dict[str, Field], scopes: Sequence[Node]) -> list[Cell]:
        return cells_of(field, elements_of(named[field.path], scopes))

    def _wanted(self, fields: Sequence[Field], prefix: str) -> list[Wanted]:
        return [
            wanted_for(field, field_key(prefix + field.name), fingerprint, self._source)
            for field in fields
            if not field.fields
            and (
                fingerprint := fingerprint_of(
                    self._fingerprints, field_key(prefix + field.name), field.selector, field.attr
                )
            )
        ]

    def _rows(self, scopes: Sequence[Node]) -> Rows:
        keys = [self._recognise(scope) for scope in scopes]
        return Rows(scopes, keys, title_of(self._source), frozenset(self._fingerprints.boilerplate))

    def _recognise(self, scope: Node) -> str | None:
        """The remembered row whose own title, link or the like it has."""
        if not isinstance(scope, Element):
            return self._source.url
        inside = [scope, *islice(within(scope), 100)]
        said = {text for e in inside for text in (cells.squeeze(e.text), e.attr("href"), e.attr("src"))}
        keys = {self._identities[text] for text in said if text in self._identities}
        return keys.pop() if len(keys) == 1 else None

    @cached_property
    def _identities(self) -> dict[str | None, str]:
        pairs = {
            (value, key)
            for fingerprint in self._fingerprints.fields.values()
            if fingerprint.variety > 0.9 and fingerprint.shapes[:1] in (["a"], ["/"])
            for key, value in fingerprint.known.items()
        }
        counts = Counter(value for value, _ in pairs)
        return {value: key for value, key in pairs if counts[value] == 1}

    @property
    def _usual_address(self) -> bool:
        return cells.address_shape(self._source.url) in self._fingerprints.addresses

    @cached_property
    def _usual_design(self) -> bool:
        names, known = set(class_names(self._source.root)), set(self._fingerprints.classes)
        return len(names & known) > 0.75 * len(names)


def _confidence(group: Group) -> float:
    return confidence(max(column.points for column in group.fields.values()))
