"""A Finder that answers by a repair where the rule's own selectors no longer do."""

from collections.abc import Sequence

from flowstone.extract.finder import Column, Finder, Found, select_all
from flowstone.extract.healing import cells, links
from flowstone.extract.healing.doubts import doubts
from flowstone.extract.healing.fields import field_key, fingerprint_of, on_elements, only_elements
from flowstone.extract.healing.fingerprints import Fingerprints
from flowstone.extract.healing.identity import address_of
from flowstone.extract.healing.search import Decision, decide
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.selectors import Hit, Selector, kind_of
from flowstone.extract.source import Source


class Healer(Finder):
    """Serves one rule on one page. `repairs` gets the new selectors, and `lost` what was not found.

    Without the `repair` of the page's template, it decides one from this page alone.
    """

    def __init__(self, fingerprints: Fingerprints | None, repair: Decision | None = None) -> None:
        self.repairs: dict[str, str] = {}
        self.lost: list[str] = []
        self._fingerprints, self._repair = fingerprints or Fingerprints(), repair

    def items(self, rule: Rule, source: Source) -> Found:
        repair = self._decided(rule, source)
        if "item" in repair.selectors:
            return Found(_repaired(repair, "item", [source.root])[0], repair.confidence["item"])
        return Found([]) if "item" in repair.lost else super().items(rule, source)

    def column(self, field: Field, path: str, scopes: Sequence[Hit]) -> Column:
        repair, key = self._repair or Decision(), field_key(path)
        if key not in repair.selectors:
            return Column([[] for _ in scopes]) if key in repair.lost else super().column(field, path, scopes)
        hits = _repaired(repair, key, scopes)
        if (plain := on_elements(field)) is not field and plain.attr != "text":
            hits = [[element.attr(plain.attr) for element in each] for each in hits]
        return Column(hits, repair.confidence[key])

    def links(self, rule: Rule, index: int, source: Source) -> Found:
        """Decided on each page, since a crawl cannot wait for the pages that these links lead to."""
        own, path = super().links(rule, index, source), f"follow.{index}"
        fingerprint = fingerprint_of(self._fingerprints, path, rule.follow[index])
        if (
            not fingerprint
            or source.document is None
            or (own.elements and links.fit(fingerprint, own.elements))
        ):
            return own
        items, is_redesign = (
            only_elements(self.items(rule, source).elements),
            self._decided(rule, source).is_redesign,
        )
        is_usual = address_of(source) in self._fingerprints.addresses
        if not (items if rule.item else is_usual) or (own.elements and not is_redesign):
            return own
        if fingerprint.count == 1:
            found = links.find_single(source.document, fingerprint, source.url)
        else:
            found = links.find_several(source.document, fingerprint, items)
        # In a design that has not changed, an element of a known class is what it always was.
        names = set(cells.classes(found[1][0])) if found else set()
        if found and (is_redesign or not names or not names <= set(self._fingerprints.classes)):
            self.repairs[path] = found[0]
            return Found(found[1], 0.9)
        if (
            is_redesign
            and (fingerprint.count > 1 or source.url in fingerprint.known)
            and path not in self.lost
        ):
            self.lost.append(path)
        return Found([])

    def _decided(self, rule: Rule, source: Source) -> Decision:
        if self._repair is None:
            is_doubted = doubts(rule, source, self._fingerprints)
            self._repair = decide(rule, self._fingerprints, [source]) if is_doubted else Decision()
        self.repairs |= self._repair.selectors
        self.lost += [path for path in self._repair.lost if path not in self.lost]
        return self._repair


def _repaired(repair: Decision, path: str, scopes: Sequence[Hit]) -> list[list[Hit]]:
    return select_all(Selector(kind_of(repair.selectors[path]), repair.selectors[path]), scopes)
