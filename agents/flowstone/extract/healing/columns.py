"""Finds fields within rows. A candidate is what one selector gives in every row, so a repair is verified."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from turbohtml import Element, Node

from flowstone.content.parse import lineage, within
from flowstone.extract.healing import cells
from flowstone.extract.healing.evidence import ENOUGH, Cell, Rows, Wanted, weigh
from flowstone.extract.healing.selectors import ITSELF, proposals
from flowstone.extract.selectors import compiled_xpath, kind_of

MARGIN = 1.25  # over the next column that would give other values
MAX_ELEMENTS = 5000  # looked at in one row
MAX_MEMBERS = 200  # of a `many` field in one row
MAX_SEEDS = 60  # elements from which selectors are proposed, for one field


@dataclass
class Candidate:
    css: str
    cells: list[Cell]
    points: float


def select(scope: Node, css: str) -> list[Element]:
    if css == ITSELF and isinstance(scope, Element):
        return [scope]
    return compiled_xpath(css)(scope) if kind_of(css) == "xpath" else scope.select(css)


def cells_of(wanted: Wanted, column: Sequence[Sequence[Element]]) -> list[Cell]:
    return [
        Cell(row, element, value)
        for row, elements in enumerate(column)
        for element in (elements if wanted.many else elements[:1])
        if (value := wanted.read(element))
    ]


def promise(wanted: Wanted, element: Element) -> int:
    """A quick look at one element: 0 if it cannot be the field, more the likelier it is."""
    if wanted.attr == "text" and len(element.text) > wanted.longest:
        return 0
    if not (value := wanted.read(element)):
        return 0
    fits = cells.shape(value) in wanted.fingerprint.shapes
    if not (fits or wanted.address or (wanted.numeric and len(value) < 40)) or wanted.convert(value) is None:
        return 0
    return (
        1
        + fits
        + bool(wanted.constants & cells.tokens(value))
        + 2 * (value[: cells.MAX_LENGTH] in wanted.fingerprint.values)
        + 2 * bool(wanted.hints & cells.hints(element))
        + (element.tag in wanted.fingerprint.tags)
    )


def candidates(wanted: Wanted, rows: Rows) -> list[Candidate]:
    """Best first."""
    found: dict[tuple[Element, ...], Candidate] = {}
    relocated = wanted.relocated().css
    for css in dict.fromkeys([*_selectors(wanted, rows), *filter(None, [relocated])]):
        column = []
        for scope in rows.scopes:
            elements = select(scope, css)
            if (
                not wanted.many
                and css != relocated
                and any(wanted.read(e) != wanted.read(elements[0]) for e in elements[1:9])
            ):
                break
            column.append(elements)
        if len(column) < len(rows.scopes) or (max(map(len, column)) > MAX_MEMBERS and css != relocated):
            continue
        filled = cells_of(wanted, column)
        key = tuple(cell.element for cell in filled)
        if (
            wanted.many
            and (css != relocated or len(wanted.fingerprint.marks) > 1)
            and not _whole_list(wanted, css, filled)
        ):
            continue
        if filled and key not in found and (css == relocated or _of_one_kind(css, key)):
            found[key] = Candidate(css, filled, weigh(wanted, filled, rows))
    return sorted(found.values(), key=lambda candidate: -candidate.points)


def _selectors(wanted: Wanted, rows: Rows) -> Iterator[str]:
    seeds: dict[object, tuple[int, Element, Node]] = {}
    for scope in rows.scopes[:: len(rows.scopes) // 12 + 1]:
        itself = [scope] if isinstance(scope, Element) else []
        below = scope.select(f"[{wanted.attr}]") if wanted.attr == "content" else within(scope)
        for at, element in enumerate([*islice(below, MAX_ELEMENTS), *itself]):
            kind = at, element.tag, element.attr("class")
            if kind not in seeds and (worth := promise(wanted, element)):
                labelled = (
                    wanted.fingerprint.label and cells.label(element, scope) == wanted.fingerprint.label
                )
                seeds[kind] = worth + 3 * bool(labelled), element, scope
    for _, element, scope in sorted(seeds.values(), key=lambda seed: -seed[0])[:MAX_SEEDS]:
        yield from proposals(element, scope)


def _whole_list(wanted: Wanted, css: str, found: Sequence[Cell]) -> bool:
    """Neither one member picked by its place, nor the members along with a label, a wrapper or prose."""
    longest = 3 * max(map(len, wanted.fingerprint.values))
    depths = {(cell.row, len(lineage(cell.element, 200))) for cell in found}
    return (
        ":nth" not in css.rpartition(" ")[2]
        and len(depths) == len({cell.row for cell in found})
        and not any(c.value.endswith(":") or len(c.value[: cells.MAX_LENGTH]) > longest for c in found)
    )


def _of_one_kind(css: str, elements: Sequence[Element]) -> bool:
    """A bare tag or a place can hit one thing in this row and another in the next."""
    last = css.rpartition(" ")[2]
    return "." in last or "[" in last or len({tuple(cells.classes(element)[:1]) for element in elements}) == 1


def assign(
    wanted: Sequence[Wanted], rows: Rows, held: Sequence[tuple[Wanted, list[Cell]]] = ()
) -> dict[Wanted, Candidate]:
    """The surest field chooses first. `held` has the cells of the fields that still match."""
    taken = list(held)
    chosen: dict[Wanted, Candidate] = {}
    waiting = {field.path: field for field in wanted}
    options = {field.path: candidates(field, rows) for field in wanted}
    while True:
        for path, field in waiting.items():
            options[path] = [c for c in options[path] if not any(_clash(field, c.cells, *t) for t in taken)]
        clear = {path: best for path in waiting if (best := _clear(waiting[path], options[path]))}
        clear = {path: best for path, best in clear.items() if not _contested(path, clear, waiting)}
        if not clear:
            return chosen
        path = max(clear, key=lambda path: clear[path].points)
        chosen[waiting[path]] = clear[path]
        taken.append((waiting.pop(path), clear[path].cells))


def _clear(wanted: Wanted, options: Sequence[Candidate]) -> Candidate | None:
    if not options or options[0].points < ENOUGH:
        return None
    close = [option for option in options if option.points > options[0].points - MARGIN]
    close = [option for option in close if not (wanted.many and _wraps(option, options[0]))]
    results = [{(cell.row, repr(wanted.convert(cell.value))) for cell in option.cells} for option in close]
    fullest = max(range(len(close)), key=lambda at: len(results[at]))
    return close[fullest] if all(result <= results[fullest] for result in results) else None


def _wraps(outer: Candidate, members: Candidate) -> bool:
    """Where most lists have one member, the element around each list reads almost the same."""
    parents = {cell.element.parent for cell in members.cells}
    return len(outer.cells) < len(members.cells) and parents == {cell.element for cell in outer.cells}


def _contested(path: str, clear: Mapping[str, Candidate], fields: Mapping[str, Wanted]) -> bool:
    return any(
        other != path
        and rival.points > clear[path].points - MARGIN
        and _clash(fields[path], clear[path].cells, fields[other], rival.cells)
        for other, rival in clear.items()
    )


def _clash(one: Wanted, ours: Sequence[Cell], other: Wanted, theirs: Sequence[Cell]) -> bool:
    """Whether two fields would share cells. Those that did so before, as a price and its currency do, may."""
    if one.attr != other.attr or len(set(one.fingerprint.values) & set(other.fingerprint.values)) > 0.8 * len(
        one.fingerprint.values
    ):
        return False
    used = {(cell.row, cell.value) for cell in theirs}
    elements = {cell.element for cell in theirs}
    return any(cell.element in elements for cell in ours) or all((c.row, c.value) in used for c in ours)
