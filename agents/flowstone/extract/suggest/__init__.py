"""Drafts a rule from a page and example values, and runs it before handing it over."""

import re
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import yaml
from turbohtml import Element

from flowstone.events.errors import InputError
from flowstone.extract.engine import Extraction, extract
from flowstone.extract.rules.load import parse_rule
from flowstone.extract.rules.rule import Rule
from flowstone.extract.similar import Likeness
from flowstone.extract.source import Source
from flowstone.extract.suggest.detail import detail_field, is_one_thing
from flowstone.extract.suggest.examples import Spot, fold, locate, tidy
from flowstone.extract.suggest.fields import Drafter, Field, name_for
from flowstone.extract.suggest.items import find_listing
from flowstone.extract.writing import meaningful, selector_for

Example = tuple[str | None, str]
Draft = dict[str, Any]

_NEXT = re.compile(r"(next( page)?|older( posts)?|weiter|suivant|siguiente|下一页|次へ)\W*", re.IGNORECASE)
_MAX_FIELDS = 12


def suggest(
    source: Source,
    examples: Sequence[Example],
    name: str,
    hints: Sequence[Rule] = (),
    siblings: Callable[[], Sequence[Source]] = tuple,
) -> str:
    """A rule, as YAML, for the items like the one that holds the (name or None, value) examples.

    Where the page shows one thing, `siblings` is asked for others like it, to check the draft on.
    """
    root = source.document.select_one("html") if source.document is not None else None
    if root is None:
        raise InputError(f"{source.url} is not an HTML page, so no rule can be drafted from it.")
    if not examples:
        raise InputError("Give at least one example: a value as the page shows it.")
    places = [locate(root, source.base_url, value) for _, value in examples]
    hinted = (_from_hint(hint, source, examples) for hint in hints)
    draft = next(filter(None, hinted), None) or _from_page(source, root, examples, places, siblings)
    fields = draft.pop("fields")
    draft = {"name": name, **draft}
    result = _run({**draft, "fields": fields}, source)
    if not result.rows:
        raise InputError(f"No rule could be drafted that reads {examples[0][1]!r}. Try another.")
    for problem in result.problems:
        # Types were judged on a sample. Text loses nothing where another row disagrees.
        for step in ("type", "decimal", "format"):
            fields.get(problem.field, {}).pop(step, None)
    for label, field in fields.items():
        links = [str(row.data[label] or "") for row in result.rows]
        if field.get("attr") == "href" and all(links) and len(set(links)) == len(links) > 1:
            draft.setdefault("key", [label])
    if "item" in draft and (follow := _next_link(root)):
        draft["follow"] = [follow]
    draft["fields"] = fields
    return yaml.safe_dump(draft, sort_keys=False, allow_unicode=True, default_flow_style=None, width=200)


def _run(draft: Draft, source: Source) -> Extraction:
    return extract(parse_rule(draft, "the draft", trusted=True), source)


def _from_page(
    source: Source,
    root: Element,
    examples: Sequence[Example],
    places: list[list[Spot]],
    siblings: Callable[[], Sequence[Source]],
) -> Draft:
    likeness = Likeness()
    listing = find_listing(places, likeness)
    fields: dict[str, Field] = {}
    reserved = {label for label, _ in examples}

    def add(given: str | None, guess: str, field: Field) -> None:
        if field in fields.values() and (not given or given in fields):
            return
        base = given or guess
        names = (base if n == 1 else f"{base}_{n}" for n in count(1))
        free = (n for n in names if n not in fields and (n == given or n not in reserved))
        fields[next(free)] = field

    if listing is None or is_one_thing(listing.spots, places, listing.items):
        others = siblings()
        for label, value in examples:
            spot, field = detail_field(
                source, label, value, locate(root, source.base_url, value, every=True), others
            )
            add(label, name_for(spot, root, field), field)
        return {"fields": fields}
    drafter = Drafter(listing, likeness)
    for (label, _), spot in zip(examples, listing.spots, strict=True):
        add(label, *drafter.field(spot))
    for spot in drafter.evident():
        if len(fields) >= _MAX_FIELDS:
            break
        add(None, *drafter.field(spot))
    return {"item": selector_for(root, listing.items), "fields": fields}


def _from_hint(hint: Rule, source: Source, examples: Sequence[Example]) -> Draft | None:
    """The hint's item and the fields that work here, if they yield every example."""
    draft: Draft = {key: hint.data[key] for key in ("item", "decimal") if key in hint.data}
    known = {
        label: dict(field) if isinstance(field, dict) else {"selector": field}
        for label, field in hint.data["fields"].items()
    }
    # An example is as the page shows it, so it is also compared before any conversion.
    reading = ("selector", "xpath", "attr", "many")
    bare = {label: {k: f[k] for k in reading if k in f} for label, f in known.items()}
    try:
        runs = [
            extract(parse_rule({**draft, "fields": fields}, hint.name, hint.trusted), source)
            for fields in (known, bare)
        ]
    except InputError:
        return None
    fields = {label: f for label, f in known.items() if runs[0].tally.fields[label].filled}
    shown = {
        (label, fold(str(value)))
        for row in (*runs[0].rows, *runs[1].rows)
        for label, cell in row.data.items()
        for value in (cell if isinstance(cell, list) else [cell])
    }
    for given, value in examples:
        holder = next((label for label in fields if (label, fold(value)) in shown), None)
        if holder is None:
            return None
        if given and given != holder:
            fields[given] = fields.pop(holder)
    return {**draft, "fields": fields}


def _next_link(root: Element) -> str | None:
    links = root.select('a[href]:not([href^="#"], [href^="javascript:"], [href=""])')
    if any(link.matches('[rel="next"]') for link in links):
        return 'a[rel="next"]'
    for link in links:
        marked = "next" in meaningful(link) or link.closest("li.next")
        if marked or _NEXT.fullmatch(tidy(link.attr("aria-label") or link.text)):
            selector = selector_for(root, [link])
            # A position would name another link on page two, which also has a "previous".
            if ":nth" not in selector:
                return selector
    return 'link[rel="next"]' if root.select_one('link[rel="next"][href]') else None
