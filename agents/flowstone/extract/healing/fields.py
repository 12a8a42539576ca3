"""Presents a rule's fields to the search, which knows only elements and their text."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import cache

from turbohtml import Element, Node

from flowstone.extract.engine import chosen, raw_value, value_of
from flowstone.extract.finder import select_all
from flowstone.extract.healing import cells
from flowstone.extract.healing.evidence import Wanted
from flowstone.extract.healing.fingerprints import Column, Fingerprints, Offer
from flowstone.extract.rules.rule import Field, Rule
from flowstone.extract.selectors import Hit, Selector
from flowstone.extract.source import Source

# An XPath that ends so gives text. Healing needs the element that holds it.
TEXT_STEP = re.compile(r"(?<=[^/])/(?:@([\w-]+)|text\(\))$")


def spec(selector: Selector | None, attr: str = "") -> str:
    """Empty for what is not healed: `heal: false`, JSON, and a field that reads the item itself."""
    if selector is None or not selector.heals or selector.kind in ("json", "jsonld") or selector.then_json:
        return ""
    named = repr((selector.kind, selector.expression, selector.containing, attr))
    return hashlib.sha256(named.encode()).hexdigest()[:12]


def specs(rule: Rule) -> dict[str, str]:
    found = {"item": spec(rule.item)} | {f"follow.{at}": spec(each) for at, each in enumerate(rule.follow)}
    return found | {field_key(path): spec(field.selector, field.attr) for path, field in rule.walk()}


def offered(rule: Rule, selectors: Mapping[str, str]) -> dict[str, Offer]:
    return {path: Offer(specs(rule)[path], selector) for path, selector in selectors.items()}


def field_key(path: str) -> str:
    """A field's name among fingerprints and repairs, where "item" is taken by the rule's own selector."""
    return ".item" if path == "item" else path


def fingerprint_of(
    fingerprints: Fingerprints | None, path: str, selector: Selector | None, attr: str = ""
) -> Column | None:
    fingerprint = fingerprints.fields.get(path) if fingerprints else None
    return fingerprint if fingerprint and fingerprint.spec == spec(selector, attr) else None


def on_elements(field: Field) -> Field:
    if field.selector and field.selector.kind == "xpath" and (end := TEXT_STEP.search(str(field.selector))):
        selector = dataclasses.replace(field.selector, expression=str(field.selector)[: end.start()])
        return dataclasses.replace(field, selector=selector, attr=end[1] or "text")
    return field


def elements_of(field: Field, scopes: Sequence[Node]) -> list[list[Element]]:
    found = zip(select_all(on_elements(field).selector, scopes), scopes, strict=True)
    return [chosen(field, only_elements(hits), scope) for hits, scope in found]


def only_elements(hits: Sequence[Hit]) -> list[Element]:
    return [hit for hit in hits if isinstance(hit, Element)]


def wanted_for(field: Field, path: str, fingerprint: Column, source: Source) -> Wanted:
    field = on_elements(field)
    shown = dataclasses.replace(field, attr="text") if field.attr in ("html", "outer_html") else field

    @cache
    def read(element: Element) -> str:
        return str(raw_value(shown, element) or "")

    @cache
    def convert(value: str) -> object:
        try:
            return value_of(field, value, source) if shown is field else value
        except ValueError:
            return None

    return Wanted(path, fingerprint, field.many, shown.attr, read, convert)


def class_names(document: Node) -> list[str]:
    return cells.commonest((name for e in document.select("[class]") for name in cells.classes(e)), 400)


def title_of(source: Source) -> str:
    title = source.document.select_one("title") if source.document is not None else None
    return cells.squeeze(title.text) if title is not None else ""
