"""Decides one repair from several pages of a template. A selector is repaired only for a cause."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from turbohtml import Element, Node

from flowstone.content.parse import parent_of
from flowstone.extract.finder import select_all
from flowstone.extract.healing import causes, cells
from flowstone.extract.healing.columns import Candidate, assign, cells_of, select
from flowstone.extract.healing.doubts import (
    CONSTANT,
    doubts,
    has_other_label,
    has_shifted,
    is_counted,
    is_named,
)
from flowstone.extract.healing.evidence import Cell, Relocated, Rows, Wanted, confidence, weigh
from flowstone.extract.healing.fields import (
    class_names,
    elements_of,
    field_key,
    fingerprint_of,
    only_elements,
    title_of,
    wanted_for,
)
from flowstone.extract.healing.fingerprints import Column, Fingerprints
from flowstone.extract.healing.identity import Identities, address_of
from flowstone.extract.healing.items import Group, find_items, is_the_list
from flowstone.extract.healing.places import place_of
from flowstone.extract.healing.sample import Sample, places_in
from flowstone.extract.healing.selectors import steps
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.source import Source
from flowstone.extract.writing import selector_across

MAX_PAIRED = 3  # pages on which elements are relocated; the others only try the selectors
MAX_ROWS = 48
SOUND = 6  # points with which a selector that still matches is not questioned


@dataclass
class Decision:
    """By path. A field that is `lost` is null, whatever its own selector finds."""

    selectors: dict[str, str] = dataclasses.field(default_factory=dict)
    confidence: dict[str, float] = dataclasses.field(default_factory=dict)
    evidence: dict[str, str] = dataclasses.field(default_factory=dict)
    lost: list[str] = dataclasses.field(default_factory=list)
    is_redesign: bool = False


def decide(
    rule: Rule, fingerprints: Fingerprints, pages: Sequence[Source], working: Iterable[str] = ()
) -> Decision:
    """`working` has the paths whose own selectors found something on the run's other pages."""
    return _Search(rule, fingerprints, pages, set(working)).run()


class _Search:
    def __init__(
        self, rule: Rule, fingerprints: Fingerprints, pages: Sequence[Source], working: set[str]
    ) -> None:
        self._rule, self._fingerprints, self._working = rule, fingerprints, working
        self._samples = {page.root: Sample(page, fingerprints) for page in pages}
        self._paired = list(self._samples.values())[:MAX_PAIRED]
        self._doubted = {path for page in pages for path in doubts(rule, page, fingerprints)}
        self._identities, self._repair = Identities(fingerprints), Decision()
        self._shifted: set[Wanted] = set()

    def run(self) -> Decision:
        rule, documents = self._rule, list(self._samples)
        own = [hit for hits in select_all(rule.item, documents) for hit in hits if isinstance(hit, Node)]
        sound = bool(own) and self._settle(rule.fields, "", own)
        fingerprint = fingerprint_of(self._fingerprints, "item", rule.item)
        if fingerprint is None or (sound and not self._is_redesign(fingerprint)):
            return self._repair
        if self._working and not self._has_moved:  # The rule works elsewhere, and these are other pages.
            return self._repair
        group = self._items(fingerprint, documents)
        if group is None or (sound and (set(group.items) <= set(own) and is_named(rule.item))):
            is_astray = bool(own) and not is_named(rule.item) and self._is_redesign(fingerprint)
            if is_astray or (
                not sound and rule.fields and self._usual_address and self._is_redesign(fingerprint)
            ):
                self._repair = Decision(lost=["item"], is_redesign=True)
        elif group.items != own:
            self._repair = Decision(is_redesign=True)
            self._adopt("item", group.css, group.points, fingerprint)
            self._settle(rule.fields, "", group.items)
        return self._repair

    def _items(self, fingerprint: Column, documents: Sequence[Node]) -> Group | None:
        """By the fields in them where there are several, since two that agree are seldom lookalikes."""
        wanted, is_redesign = self._wanted(self._rule.fields, "", documents), self._is_redesign(fingerprint)

        def fits(items: list[Element]) -> bool:
            on_first = [item for item in items if self._sample(item) is self._sample(items[0])]
            is_new = not self._sample(items[0]).was_there(items[0]) or self._is_in_place(
                fingerprint, items[0]
            )
            return is_the_list(on_first, fingerprint, self._usual_address) and (is_new or is_redesign)

        def by_fields() -> Group | None:
            return find_items(documents, wanted, self._rows, fits) if wanted else None

        def by_relocation() -> Group | None:
            found = self._relocated(fingerprint, documents, many=True)
            items = [item for each in documents for item in select(each, found.css)] if found.css else []
            if not items or not (self._has_moved or fits(items)):
                return None
            return Group(str(found.css), items, {}, found.points(items))

        return (by_fields() or by_relocation()) if len(wanted) > 1 else by_relocation()

    def _settle(self, fields: Sequence[Field], prefix: str, scopes: Sequence[Node]) -> bool:
        """Decides the columns of sibling fields together. False if the scopes hold something else."""
        named = {field_key(prefix + field.name): field for field in fields}
        rows = self._rows(scopes[:: len(scopes) // MAX_ROWS + 1])
        wanted = self._wanted(fields, prefix, rows.scopes)
        own = {each.path: cells_of(each, elements_of(named[each.path], rows.scopes)) for each in wanted}
        self._repair.is_redesign |= any(self._is_redesign(each.fingerprint) for each in wanted)
        for each in wanted:
            first = next((cell.element for cell in own[each.path] if cell.row == 0), None)
            if has_shifted(self._sample(rows.scopes[0]), named[each.path], each, first, rows.scopes[0]):
                self._shifted.add(each)
        sought = [each for each in wanted if self._is_sought(each, named[each.path], own[each.path], rows)]
        if sought and not self._seek(wanted, sought, named, own, rows, whole=not prefix):
            return False
        for path, field in named.items():
            if field.fields:
                self._settle_nested(field, path, scopes)
        return True

    def _is_sought(self, wanted: Wanted, field: Field, own: list[Cell], rows: Rows) -> bool:
        if wanted in self._shifted:
            return True
        if not self._is_redesign(wanted.fingerprint):
            return wanted.path in self._doubted and not (own and is_named(field.selector))
        # A name that a redesign has kept, with values that read as they did, means what it meant.
        return not own or not is_named(field.selector) or weigh(wanted, own, rows) < 0

    def _seek(
        self,
        wanted: Sequence[Wanted],
        sought: Sequence[Wanted],
        named: dict[str, Field],
        own: dict[str, list[Cell]],
        rows: Rows,
        whole: bool,
    ) -> bool:
        points = {field.path: weigh(field, own[field.path], rows) for field in sought}
        open_ = [f for f in sought if points[f.path] < SOUND or self._is_astray(f, named[f.path], own, rows)]
        held = [(field, own[field.path]) for field in wanted if field not in open_]
        found, agreed = {}, set()
        for field, column in assign(open_, rows, held).items():
            if [(c.row, c.value) for c in column.cells] == [(c.row, c.value) for c in own[field.path]]:
                agreed.add(field)
            elif column.points > points[field.path] + 2 and (cause := self._cause(field, column, rows)):
                found[field] = column, cause
        taken = {cell.element for column, _ in found.values() for cell in column.cells}
        gone = [
            field
            for field in open_
            if field not in found
            and field not in agreed
            and (
                not own[field.path]
                or any(cell.element in taken for cell in own[field.path])
                or self._is_astray(field, named[field.path], own, rows)
            )
        ]
        if whole and self._repair.is_redesign and not self._is_same_kind(wanted, gone, list(found)):
            self._repair.is_redesign = False
            if self._rule.item is None and self._usual_address and self._has_moved:
                self._give_up(gone, own, rows)
            elif self._rule.item is None:
                self._give_up(
                    [each for each in gone if own[each.path] and is_counted(named[each.path].selector)],
                    own,
                    rows,
                )
            return False
        for field, (column, cause) in found.items():
            self._adopt(
                field.path, self._narrowed(field, column, rows), column.points, field.fingerprint, cause
            )
        self._give_up(gone, own, rows)
        return True

    def _is_astray(self, wanted: Wanted, field: Field, own: dict[str, list[Cell]], rows: Rows) -> bool:
        """Whether a selector that matches has come to hit something else."""
        fingerprint, found = wanted.fingerprint, own[wanted.path]
        if not found or wanted in self._shifted:
            return bool(found)
        first, is_redesign = found[0], self._is_redesign(fingerprint)
        if is_named(field.selector):
            return is_redesign and wanted.relocated().is_claimed(found)
        if has_other_label(fingerprint, first.element, scope := rows.scopes[first.row]):
            label = cells.label(first.element, scope)
            if fingerprint.marks and self._sample(scope).had_label(fingerprint, label):
                return True
        if is_redesign:
            return wanted.relocated().is_claimed(found) or weigh(wanted, found, rows) < (
                3 if is_counted(field.selector) else 0.5
            )
        return is_counted(field.selector) and not self._is_in_place(fingerprint, first.element)

    def _cause(self, wanted: Wanted, column: Candidate, rows: Rows) -> str | None:
        fingerprint = wanted.fingerprint
        if self._is_redesign(fingerprint):
            return "the page was redesigned"
        if wanted in self._shifted and wanted.relocated().chance([cell.element for cell in column.cells]):
            return "its position has changed"
        first = column.cells[0].element
        is_in_place = self._is_in_place(fingerprint, first)
        return causes.local(wanted, column.cells, rows, self._sample(first), is_in_place, self._working)

    def _is_same_kind(
        self, wanted: Sequence[Wanted], gone: Sequence[Wanted], found: Sequence[Wanted]
    ) -> bool:
        usual = [field for field in wanted if field.fingerprint.fill > 0.5]
        present = sum(field not in gone for field in usual)
        if self._rule.item is not None:
            return 2 * present >= len(usual) or "item" in self._repair.selectors
        if self._working and not self._has_moved:
            return False
        if not self._usual_address:
            return present >= max(2, 0.75 * len(usual))
        is_sure = self._has_moved and all(field.relocated().chances for field in found)
        return (4 if is_sure else 2) * present >= len(usual)

    def _settle_nested(self, field: Field, path: str, scopes: Sequence[Node]) -> None:
        fingerprint = fingerprint_of(self._fingerprints, path, field.selector, field.attr)
        prefix, column = f"{path.lstrip('.')}.", elements_of(field, scopes)
        if fingerprint and not any(column) and self._is_redesign(fingerprint):
            group = find_items(
                scopes,
                self._wanted(field.fields, prefix, scopes),
                lambda inner: Rows(inner, [None] * len(inner)),
                lambda inner: field.many or len(inner) <= len(scopes),
            )
            if group is None:
                self._repair.lost += [path] * (fingerprint.fill >= CONSTANT)
                return
            self._adopt(path, group.css, group.points, fingerprint)
            column = [select(scope, group.css) for scope in scopes]
        if inner := [hit for hits in column for hit in hits[: None if field.many else 1]]:
            self._settle(field.fields, prefix, inner)

    def _narrowed(self, wanted: Wanted, column: Candidate, rows: Rows) -> str:
        """With its box named, so that on a page without the value it does not find a lookalike elsewhere."""
        box = parent_of(column.cells[0].element)
        if isinstance(rows.scopes[0], Element) or box is None or set(column.css) & set(" /#,"):
            return column.css
        for step in steps(box)[:-1]:
            css = f"{step} > {column.css}"
            if cells_of(wanted, [select(scope, css) for scope in rows.scopes]) == column.cells:
                return css
        return column.css

    def _adopt(self, path: str, css: str, points: float, fingerprint: Column, cause: str = "") -> None:
        self._repair.selectors[path], self._repair.confidence[path] = css, confidence(points)
        drift = f": {self._paired[0].drift(fingerprint).evidence}" if fingerprint.marks else ""
        self._repair.evidence[path] = (cause or "its selector no longer finds the items") + drift

    def _give_up(self, fields: Sequence[Wanted], own: dict[str, list[Cell]], rows: Rows) -> None:
        for field in fields:
            is_expected = (1 - field.fingerprint.fill) ** len(rows.scopes) < 0.05
            if own[field.path] or (is_expected and self._is_redesign(field.fingerprint)):
                self._repair.lost.append(field.path)

    def _wanted(self, fields: Sequence[Field], prefix: str, scopes: Sequence[Node]) -> list[Wanted]:
        found = []
        for field in fields:
            path = field_key(prefix + field.name)
            fingerprint = fingerprint_of(self._fingerprints, path, field.selector, field.attr)
            if fingerprint and not field.fields:
                found.append(wanted := wanted_for(field, path, fingerprint, self._paired[0].source))
                wanted.relocated = self._later(fingerprint, scopes, field.many)
        return found

    def _later(self, fingerprint: Column, scopes: Sequence[Node], many: bool) -> Callable[[], Relocated]:
        return cache(lambda: self._relocated(fingerprint, scopes, many))

    def _relocated(self, fingerprint: Column, scopes: Sequence[Node], many: bool) -> Relocated:
        if not fingerprint.marks:
            return Relocated()
        many |= not isinstance(scopes[0], Element) and all(
            len(each) > 1 for each in fingerprint.marks.values()
        )
        chances = {e: chance for each in self._paired for e, chance in each.relocated(fingerprint).items()}
        targets = {
            scope: [element for element in only_elements(scope.select("*")) if element in chances]
            for scope in scopes
            if self._sample(scope) in self._paired
        }
        return Relocated(
            chances,
            selector_across(targets, many=many) if any(targets.values()) else None,
            lambda element: self._sample(element) in self._paired,
            lambda element: self._sample(element).is_claimed(fingerprint, element),
        )

    def _rows(self, scopes: Sequence[Node]) -> Rows:
        sources = [self._sample(scope).source for scope in scopes]
        keys = list(map(self._identities.of, scopes, sources))
        return Rows(scopes, keys, list(map(title_of, sources)), frozenset(self._fingerprints.boilerplate))

    def _sample(self, node: Node) -> Sample:
        return self._samples[[node, *node.ancestors][-1]]

    def _is_in_place(self, fingerprint: Column, element: Element) -> bool:
        return place_of(element) in places_in(self._fingerprints, fingerprint)

    def _is_redesign(self, fingerprint: Column) -> bool:
        if "item" in self._repair.selectors:
            return True
        if not fingerprint.marks:
            return self._has_new_classes
        return 2 * sum(each.is_redesign(fingerprint) for each in self._paired) > len(self._paired)

    @cached_property
    def _has_moved(self) -> bool:
        """Text that stayed has new markup, which a page of another kind does not explain."""
        marked = next((each for each in self._fingerprints.fields.values() if each.marks), None)
        return any(each.drift(marked).has_moved for each in self._paired) if marked else self._has_new_classes

    @cached_property
    def _has_new_classes(self) -> bool:
        """All that fingerprints with no outline can tell."""
        names = {name for each in self._paired for name in class_names(each.document)}
        return len(names & set(self._fingerprints.classes)) <= 0.75 * len(names)

    @cached_property
    def _usual_address(self) -> bool:
        sources = [each.source for each in self._samples.values()]
        return any(each.is_saved or address_of(each) in self._fingerprints.addresses for each in sources)
