"""Sorts the pages that are in doubt by template, and decides one repair for each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from flowstone.extract.healing import cells
from flowstone.extract.healing.columns import select
from flowstone.extract.healing.fingerprints import Fingerprints
from flowstone.extract.healing.search import Decision, decide
from flowstone.extract.rules.rule import Rule
from flowstone.extract.source import Source

MAX_SAMPLES = 12
MAX_TEMPLATES = 40  # of one rule on one site; further pages join the nearest
ALIKE = 0.5

_CONTENT = "body *:not(header *, footer *, nav *, svg *, script, style)"

P = TypeVar("P")


@dataclass
class Template(Generic[P]):
    markup: frozenset[str]
    pages: list[P] = field(default_factory=list)
    samples: list[P] = field(default_factory=list)
    repair: Decision = field(default_factory=Decision)


def repairs_for(
    rule: Rule,
    fingerprints: Fingerprints,
    pages: Sequence[P],
    read: Callable[[P], Source],
    working: Iterable[str],
    earlier: Sequence[Template[P]] = (),
) -> list[Template[P]]:
    """Pages that fit one of the `earlier` get its repair. Only a template's samples are held parsed."""
    decided: list[Template[P]] = [Template(each.markup, repair=each.repair) for each in earlier]
    for template in sorted(_grouped(pages, read), key=lambda each: -len(each.pages)):
        template.samples = template.pages[:: len(template.pages) // (MAX_SAMPLES + 1) + 1]
        sources = list(map(read, template.samples))
        # Such as the pages of what is sold out, which alone would look for their price.
        if known := next((each for each in decided if _fits(each, template, sources[0])), None):
            known.pages += template.pages
        else:
            template.repair = decide(rule, fingerprints, sources, working)
            decided.append(template)
    if working or any(each.repair.selectors for each in decided):
        for each in decided:
            if (
                each.pages
                and each.repair.lost == ["item"]
                and not each.repair.evidence
                and not _has_items(rule, read(each.pages[0]))
            ):
                each.repair = Decision()  # pages of another kind
    return decided


def _has_items(rule: Rule, source: Source) -> bool:
    return bool(rule.item and rule.item.select(source.root))


def _grouped(pages: Sequence[P], read: Callable[[P], Source]) -> list[Template[P]]:
    templates: list[Template[P]] = []
    for page in pages:
        markup = markup_of(read(page))
        nearest = max(templates, key=lambda each: likeness(each.markup, markup), default=None)
        if nearest is None or (likeness(nearest.markup, markup) < ALIKE and len(templates) < MAX_TEMPLATES):
            templates.append(nearest := Template(markup))
        nearest.pages.append(page)
    return templates


def markup_of(source: Source) -> frozenset[str]:
    elements = source.root.select(_CONTENT)
    return frozenset(f"{each.tag}.{name}" for each in elements for name in cells.classes(each)[:1] or [""])


def likeness(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / max(1, len(one | other))


def _fits(known: Template[P], other: Template[P], source: Source) -> bool:
    selectors = known.repair.selectors
    if "item" in selectors:
        return bool(select(source.root, selectors["item"]))
    found = sum(bool(select(source.root, css)) for css in selectors.values())
    return bool(selectors) and (
        2 * found > len(selectors) or likeness(known.markup, other.markup) >= ALIKE / 2
    )
