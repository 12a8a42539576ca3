"""Learns from a template's samples what its scripts do, so that its other pages need no browser.

The patch keeps the edits that each sample agrees on, and must make the newest sample look as it did. An edit
stays even where that sample could do without: a sidebar's width shows only on a page with long headings.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator

import msgspec
from msgspec.structs import replace
from turbohtml import Document, Element, Text

from flowstone.content.parse import children_of, parent_of, parse_page
from flowstone.content.template import sought_features
from flowstone.events.work import Captured, Study
from flowstone.render.alignment import Gap, Pair, differences
from flowstone.sanitize import patch
from flowstone.sanitize.page import markup_of
from flowstone.sanitize.patch import Edit
from flowstone.storage.bodies import BodyError, BodyStore

MAX_EDITS = 500

_PLAIN = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_NEEDED = "style[data-fs-rules=needed]"
_RAISED = 'data-fs-rules="raised"'
_LEFT_OUT = "script, button:not([data-fs-control]), [data-fs-dead]"  # of what scripts add

Fits = Callable[[bytes], Awaitable[bool]]  # whether markup, with scripts off, looks like the sample


def noted(study: Study, served: Captured, sought: str, is_plain: bool) -> Study:
    """After one more sample. It `is_plain` if it can be made without a browser."""
    watched = {*study.watched, *sought_features(sought)}
    study = replace(study, watched=tuple(sorted(watched)), samples=study.samples + 1)
    new = tuple(sorted(study.unknown(served.features)))
    return replace(study, plain=study.plain + new) if is_plain else replace(study, drawn=study.drawn + new)


async def patch_for(served: Captured, dom: bytes, study: Study, bodies: BodyStore, fits: Fits) -> str | None:
    """The hash of a patch that makes the served page like the rendered one: empty if none is needed."""
    body = await asyncio.to_thread(bodies.get, served.sha256)

    def page() -> Document:
        return parse_page(body, served.charset, served.media_type)

    def attempt(edits: list[Edit]) -> bytes | None:
        is_whole = patch.apply(patched := page(), edits) and _controls(patched) == controls
        return markup_of(patched) if is_whole else None

    rendered = await asyncio.to_thread(parse_page, dom, "utf-8", served.media_type)
    own, is_exact = await asyncio.to_thread(lambda: edits_between(page(), rendered))
    controls = _controls(rendered)
    try:
        known = patch.decode(bodies.get(study.patch)) if study.patch else []
    except BodyError:
        return None
    agreed = await asyncio.to_thread(lambda: _agreed(known, own, page(), study.unknown(served.features)))
    edits = agreed if study.samples else own[:MAX_EDITS]
    markup = await asyncio.to_thread(attempt, edits)
    if not markup or not ((is_exact and set(edits) >= set(own)) or await fits(markup)):
        return None
    return await asyncio.to_thread(bodies.put, patch.encode(edits)) if edits else ""


def _agreed(known: list[Edit], own: list[Edit], served: Document, new_features: set[str]) -> list[Edit]:
    ours = set(own)
    kept = [e for e in known if e in ours or (">" not in e.selector and not served.select_one(e.selector))]
    # What scripts do to a kind of element that no earlier sample had.
    new = (
        e for e in own if ">" not in e.selector and not new_features.isdisjoint(sought_features(e.selector))
    )
    # It does no harm on a page whose links are not covered.
    raised = (Edit("head", "beforeend", "", e.value) for e in (*known, *own) if _RAISED in (e.value or ""))
    return list(dict.fromkeys([*(e for e in (*kept, *new) if _RAISED not in (e.value or "")), *raised]))


def _controls(document: Document) -> tuple[list[str], int]:
    """The rules that a reader cannot do without, and how many labels lead to their states."""
    rules = sorted(sheet.text for sheet in document.select(_NEEDED))
    labels = (str(label.attr("for")).removesuffix("-0") for label in document.select("label[data-fs-part]"))
    return rules, sum(any(f"#{name}" in text for text in rules) for name in labels)


def edits_between(served: Document, rendered: Document) -> tuple[list[Edit], bool]:
    """By kind, where all of a kind changed alike. With them comes whether they say all that changed."""
    changed: dict[tuple[object, ...], list[Element]] = defaultdict(list)
    replaced: set[Element] = set()
    is_exact = True
    for each in differences(served, rendered):
        if replaced and not replaced.isdisjoint([each.served, *each.served.ancestors]):
            continue
        for element, edit in _of_pair(each) if isinstance(each, Pair) else _of_gap(each):
            if edit is None:
                is_exact = False
                continue
            changed[edit.action, edit.name, edit.value].append(element)
            replaced.update([element] * (edit.action == "inner"))
    edits = []
    for what, elements in changed.items():
        left = dict.fromkeys(elements)
        for kind in dict.fromkeys(filter(None, map(_kind, elements))):
            if (alike := served.select(kind)) and all(each in left for each in alike):
                edits.append(Edit(kind, *what))  # type: ignore[arg-type]
                left = {each: None for each in left if each not in set(alike)}
        edits += [Edit(_path(each), *what) for each in list(left)[:MAX_EDITS]]  # type: ignore[arg-type]
    # What holds for a whole kind of element is the likeliest to hold on other pages, and comes first.
    return sorted(edits, key=lambda edit: ">" in edit.selector), is_exact


_Found = Iterator[tuple[Element, Edit | None]]  # None stands for a change that no edit can make


def _of_pair(pair: Pair) -> _Found:
    old, new, wrapper = pair
    if wrapper is not None:
        attributes = msgspec.json.encode({name: wrapper.attr(name) for name in wrapper.attrs}).decode()
        yield old, Edit("", "wrap", wrapper.tag, attributes) if children_of(wrapper) == [new] else None
    for name in dict.fromkeys([*old.attrs, *new.attrs]):
        before, after = old.attr(name), new.attr(name)
        if before == after or name == "data-fs-dead":
            continue
        if name == "class":
            was, now = (dict.fromkeys((text or "").split(), "") for text in (before, after))
        elif name == "style":
            was, now = map(patch.declarations, (before, after))
        else:
            yield old, Edit("", "set", name, after)
            continue
        keys = [key for key in was | now if was.get(key) != now.get(key)]
        yield from (
            (old, Edit("", "class" if name == "class" else "style", key, now.get(key))) for key in keys
        )
    if _own_text(old) != _own_text(new) and old.tag not in ("script", "noscript"):
        yield old, Edit("", "inner", "", new.inner_html) if "data-fs-control" in new.attrs else None


def _of_gap(gap: Gap) -> _Found:
    for element in gap.removed:
        if element.tag != "script":
            is_empty = not (element.text.strip() or element.select_one("img") or element.tag == "img")
            yield element, Edit("", "remove") if is_empty else None
    for element in gap.added:
        is_ours = element.matches("style, [data-fs-control], [data-fs-part]")
        if element.matches(_LEFT_OUT):
            continue
        if not is_ours and any(map(str.isalnum, element.text)):
            yield gap.served, None
        elif gap.after is None or gap.is_last:
            at_end = gap.is_last and (gap.after is not None or element.matches("[data-fs-part]"))
            yield gap.served, Edit("", "beforeend" if at_end else "afterbegin", "", element.html)
        else:
            yield gap.after[0], Edit("", "afterend", "", element.html)


def _own_text(element: Element) -> list[str]:
    return "".join(node.data for node in element.children if isinstance(node, Text)).split()


def _kind(element: Element) -> str:
    if element.tag in ("html", "head", "body"):
        return element.tag
    if not _PLAIN.fullmatch(element.tag):
        return ""
    if _PLAIN.fullmatch(own := element.attr("id") or ""):
        return f"{element.tag}#{own}"
    classes = [name for name in (element.attr("class") or "").split() if _PLAIN.fullmatch(name)]
    return f"{element.tag}.{classes[0]}" if classes else ""


def _path(element: Element) -> str:
    steps: list[str] = []
    while (parent := parent_of(element)) is not None:
        if "#" in (kind := _kind(element)) and steps:
            return " > ".join([kind, *reversed(steps)])
        place = 1 + sum(
            isinstance(each, Element) and each.tag == element.tag for each in element.previous_siblings
        )
        steps.append(
            f"{kind or (element.tag if _PLAIN.fullmatch(element.tag) else '*')}:nth-of-type({place})"
        )
        element = parent
    return " > ".join(["html", *reversed(steps)])
