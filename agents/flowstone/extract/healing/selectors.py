"""Proposes CSS selectors for an element, those that a person would write first. The caller tries them."""

import re
from collections.abc import Iterator

from turbohtml import Element, Node

from flowstone.content.parse import children_of, lineage, parent_of
from flowstone.extract.healing.cells import classes
from flowstone.extract.writing import by_label

ITSELF = ":scope"
_PLAIN = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_NUMBERED = re.compile(r"[-_]\d{2,}$")  # post-1841 names one item, not its kind
_MEANINGFUL = ("itemprop", "data-testid", "data-test", "property", "rel", "aria-label")


def steps(element: Element) -> list[str]:
    """Selectors of one step, ending with the bare tag."""
    tag = element.tag if _PLAIN.fullmatch(element.tag) else "*"
    names = [name for name in classes(element) if _PLAIN.fullmatch(name) and not _NUMBERED.search(name)][:5]
    found = [f"{tag}.{name}" for name in names]
    found += [
        f'{tag}[{name}="{value}"]'
        for name in _MEANINGFUL
        if re.fullmatch(r"[^\W\d][^\d\"\\\n\r\f]{0,40}", value := element.attr(name) or "")
    ]
    if _PLAIN.fullmatch(own := element.attr("id") or "") and not re.search(r"\d", own):
        found.append(f"#{own}")
    if len(names) > 1:
        found.append(".".join([tag, *names]))
    return [*found, tag]


def proposals(element: Element, scope: Node) -> Iterator[str]:
    """Relative to `scope`. Those that count siblings come last."""
    if element == scope:
        yield ITSELF
        return
    own = steps(element)
    yield from own
    line = lineage(element, 40)
    inside = scope in line
    line = line[: line.index(scope)] if isinstance(scope, Element) and inside else line
    for depth, above in enumerate(line[1:4]):
        for step in steps(above)[-3:]:
            for last in dict.fromkeys([own[0], own[-1]]):
                yield f"{step} {last}" if depth else f"{step} > {last}"
    if len(line) == 1 and inside:
        yield f"{ITSELF} > {own[-1]}"
    start = [ITSELF] if inside and scope.parent is not None and len(line) <= 4 else []
    path = [_kind(node) for node in reversed(line[:4])]
    yield " > ".join(start + path)
    yield from by_label(element)
    for at, node in enumerate(reversed(line[:4])):
        for place in _places(node):
            counted = [*path[:at], path[at] + place, *path[at + 1 :]]
            yield " > ".join(counted[at:])
            yield " > ".join(start + counted)
    yield " > ".join(start + [_kind(node) + "".join(_places(node)[:1]) for node in reversed(line[:4])])


def _kind(element: Element) -> str:
    own = steps(element)
    return max((step for step in own if "." in step and "[" not in step), key=len, default=own[-1])


def _places(element: Element) -> list[str]:
    above = parent_of(element)
    alike = [] if above is None else [child for child in children_of(above) if child.tag == element.tag]
    if len(alike) < 2:
        return []
    at = alike.index(element)
    return [f":nth-of-type({at + 1})", f":nth-last-of-type({len(alike) - at})"]
