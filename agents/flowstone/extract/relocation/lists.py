"""Finds every member of a list, though its content and its length have changed."""

from collections import Counter, defaultdict
from functools import lru_cache

from flowstone.extract.relocation.clues import Page
from flowstone.extract.relocation.pairing import Pairing

_LEVELS = 8
_VOTERS = 6
_FIELDS = 4
_Trait = tuple[int, str]  # how many levels up, or _LEVELS for any; and a tag, class, id or attribute there


@lru_cache(maxsize=4096)
def _traits_at(level: int, tag: str, classes: str, id_: str) -> tuple[_Trait, ...]:
    names = [f".{name}" for name in classes.split()] + ([f"#{id_}"] if id_ else [])
    return (*((level, mark) for mark in (tag, *names)), *((_LEVELS, name) for name in names if level))


def _traits(page: Page, index: int) -> set[_Trait]:
    traits = {(0, f"[{pair}") for pair in page.rows[index].attributes}
    for level in range(_LEVELS):
        row = page.rows[index]
        traits.update(_traits_at(level, row.tag, row.classes, row.id))
        if (index := row.parent) < 0:
            break
    return traits


def by_markup(old: Page, new: Page, members: list[int]) -> list[int]:
    """The list, if enough of its markup survives to tell its members from all else on the old page."""
    tags = {old.rows[member].tag for member in members}
    was, now = (
        {index: _traits(page, index) for index, row in enumerate(page.rows) if row.tag in tags}
        for page in (old, new)
    )
    named = False
    for trait in sorted(set.intersection(*(was[member] for member in members)), key=_nearest_names_first):
        if trait[0] and named and len(was) == len(members):
            break
        if holders := {index: traits for index, traits in now.items() if trait in traits}:
            narrowed = {index: traits for index, traits in was.items() if trait in traits}
            # Bare tags say too little: after a redesign, `div > span` is anything.
            named |= trait[1][0] in ".#[" and (trait[0] == 0 or len(narrowed) < len(was))
            was, now = narrowed, holders
        elif trait[0] == 0 and trait[1][0] == "." and not named:
            return []
    return list(now) if named and len(was) == len(members) else []


def _nearest_names_first(trait: _Trait) -> tuple[bool, bool, int, str]:
    level, mark = trait
    return level > 0, mark[0] not in ".#[", level, mark


def voters(members: list[int]) -> list[int]:
    return members[:: -(-len(members) // _VOTERS)]


def _seat(page: Page, index: int, level: int) -> int:
    for _ in range(level):
        index = max(0, page.rows[index].parent)
    return page.rows[index].nth


def by_vote(pairing: Pairing, members: list[int], threshold: float) -> dict[int, float]:
    """Some members each vote for a kind of new element. All of a winning kind are returned."""
    old, new = pairing.old, pairing.new
    targets = set(members)
    families: dict[int, list[int]] = defaultdict(list)
    for member in members:
        families[old.kinds[member]].append(member)
    found: dict[int, float] = {}
    for kind, family in sorted(families.items(), key=lambda item: -len(item[1]))[:_VOTERS]:
        outsiders = [index for index in old.kin[kind] if index not in targets]
        # A table's column shares its kind with the other columns, and differs by its seat in the row.
        level = next((level for level in range(4) if _is_column(old, family, outsiders, level)), None)
        groups = [
            (other, 0 if level is None else _seat(new, index, level)) for index, other in enumerate(new.kinds)
        ]
        votes: dict[tuple[int, int], float] = defaultdict(float)
        sample = voters(family)
        for member in sample:
            for index, chance in pairing.chances(member, targets).items():
                votes[groups[index]] += chance / len(sample)
        for index, group in enumerate(groups):
            if votes.get(group, 0) > threshold:
                found[index] = max(found.get(index, 0), min(1.0, votes[group]))
        if outsiders and level is None:
            # The members were picked from among their like: drop those that were left out.
            found = {
                index: chance for index, chance in found.items() if not _is_outsider(pairing, index, targets)
            }
    return found


def _is_column(page: Page, family: list[int], outsiders: list[int], level: int) -> bool:
    seats = {_seat(page, member, level) for member in family}
    return (
        bool(outsiders)
        and len(seats) == 1
        and all(_seat(page, other, level) not in seats for other in outsiders)
    )


def _is_outsider(pairing: Pairing, new: int, targets: set[int]) -> bool:
    return max(pairing.rivals(new, ()), key=lambda old: pairing.odds(old, new), default=-1) not in targets


def by_fields(pairing: Pairing, members: list[int], threshold: float) -> dict[int, float]:
    """Items whose own markup is unrecognisable: the elements around the fields that they held."""
    old, targets = pairing.old, set(members)
    if set(_items(old, members)) != targets:
        return {}
    owner: dict[int, int] = {}
    fields: dict[int, list[int]] = defaultdict(list)
    for index, row in enumerate(old.rows):
        if index in targets:
            owner[index] = index
        elif row.parent in owner:
            owner[index] = owner[row.parent]
            if row.own_text:
                fields[old.kinds[index]].append(index)
    usable = [field for field in fields.values() if len({owner[index] for index in field}) == len(field) > 1]
    support: dict[int, list[float]] = defaultdict(list)
    for field in sorted(usable, key=len, reverse=True)[:_FIELDS]:
        found = by_vote(pairing, field, threshold)
        for item, chance in zip(_items(pairing.new, list(found)), found.values(), strict=False):
            support[item].append(chance)
    # One field alone may be a lookalike; two that lead to the same element are not.
    return {item: sorted(chances)[-2] for item, chances in support.items() if len(chances) > 1}


def _items(page: Page, members: list[int]) -> list[int]:
    """For each member, the outermost element that holds no other member."""
    if len(members) < 2:
        return []
    held = Counter(members)
    for index in range(len(page.rows) - 1, 0, -1):
        held[page.rows[index].parent] += held[index]
    items = []
    for index in members:
        while index > 0 and held[page.rows[index].parent] == 1:
            index = page.rows[index].parent
        items.append(index)
    return items
