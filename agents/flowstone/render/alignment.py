"""Pairs the elements of a page as served with those of the page as rendered."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from turbohtml import Document, Element

from flowstone.content.parse import children_of

MAX_GAP = 50  # elements on each side, past which those that differ are not paired one by one


class Gap(NamedTuple):
    """A place among an element's children where scripts took some away, or put some in."""

    served: Element
    rendered: Element
    after: tuple[Element, Element] | None  # the pair before it
    removed: list[Element]
    added: list[Element]
    is_last: bool


class Pair(NamedTuple):
    served: Element
    rendered: Element
    wrapper: Element | None = None  # what scripts put round it


def differences(served: Document, rendered: Document) -> Iterator[Pair | Gap]:
    """Outermost first. A pair that is the same throughout is left out."""
    assert served.root and rendered.root
    pending = [Pair(served.root, rendered.root)]
    while pending:
        pair = pending.pop()
        if pair.wrapper is None and pair.served.equals(pair.rendered):
            continue
        yield pair
        inner = list(_children(pair.served, pair.rendered))
        yield from (each for each in inner if isinstance(each, Gap))
        pending += reversed([each for each in inner if isinstance(each, Pair)])


def _children(served: Element, rendered: Element) -> Iterator[Pair | Gap]:
    old, new = children_of(served), children_of(rendered)
    if list(map(_name, old)) == list(map(_name, new)):
        yield from map(Pair, old, new)
        return
    after = None
    matcher = SequenceMatcher(None, list(map(_key, old)), list(map(_key, new)))
    for kind, start, end, since, until in matcher.get_opcodes():
        removed, added = old[start:end], new[since:until]
        pairs = list(map(Pair, removed, added)) if kind == "equal" else _by_name(removed, added)
        for pair in pairs:
            one, other = removed.index(pair.served), added.index(pair.wrapper or pair.rendered)
            if one or other:
                yield Gap(served, rendered, after, removed[:one], added[:other], is_last=False)
            yield pair
            after = pair.served, added[other]
            del removed[: one + 1], added[: other + 1]
        if removed or added:
            yield Gap(served, rendered, after, removed, added, is_last=end == len(old))


def _by_name(removed: list[Element], added: list[Element]) -> list[Pair]:
    """In order. An element may have a new class or text, or lie within a new one."""
    if len(removed) == len(added) and list(map(_name, removed)) == list(map(_name, added)):
        return list(map(Pair, removed, added))
    pairs, start = [], 0
    for element in removed[:MAX_GAP]:
        found = ((at, _find(element, added[at])) for at in range(start, min(len(added), start + MAX_GAP)))
        at, twin = next(((at, twin) for at, twin in found if twin is not None), (start, None))
        if twin is not None:
            pairs.append(Pair(element, twin, None if twin == added[at] else added[at]))
            start = at + 1
    return pairs


def _find(element: Element, other: Element) -> Element | None:
    classes = _classes(element)

    def is_twin(each: Element) -> bool:
        same_class = classes & _classes(each) or not (classes and _classes(each))
        return _name(each) == _name(element) and bool(same_class or element.attr("id"))

    if is_twin(other) and not any(other.attr(name) is not None for name in ("data-fs-part", "data-fs-rules")):
        return other
    is_distinct = classes or element.attr("id") or element.tag not in ("div", "span", "p")
    return next(filter(is_twin, other.iter_elements(element.tag)), None) if is_distinct else None


def _classes(element: Element) -> set[str]:
    return set((element.attr("class") or "").split())


def _name(element: Element) -> tuple[str, str | None]:
    return element.tag, element.attr("id")


def _key(element: Element) -> tuple[object, ...]:
    return *_name(element), element.attr("src"), "".join(element.text[:200].split())
