"""An element's place: the tags and classes on the way down to it. A template gives a thing one place."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from turbohtml import Element

from flowstone.content.parse import lineage
from flowstone.extract.relocation.outline import Row

Place = tuple[tuple[str, frozenset[str]], ...]

MAX_DEPTH = 40
_PASSED = frozenset({"html", "body", "del", "ins", "s", "strike"})  # these come and go with the content
_DIGITS = re.compile(r"\d+")


@lru_cache(maxsize=4096)
def _step(tag: str, classes: str) -> tuple[str, frozenset[str]]:
    return tag, frozenset(_DIGITS.sub("0", classes[:200]).split())


def place_of(element: Element) -> Place:
    line = [each for each in lineage(element)[1:] if each.tag not in _PASSED]
    steps = (_step(each.tag, each.attr("class") or "") for each in [*reversed(line), element])
    return tuple(steps)[-MAX_DEPTH:]


def places_of(rows: Sequence[Row]) -> list[Place]:
    places: list[Place] = []
    inherited: list[Place] = []
    for row in rows:
        above = inherited[row.parent] if row.parent >= 0 else ()
        places.append((*above, _step(row.tag, row.classes))[-MAX_DEPTH:])
        inherited.append(above if row.tag in _PASSED else places[-1])
    return places


def is_same(one: Place, other: Place) -> bool:
    """A class that only one of them has, such as `sold-out`, is a state and no other place."""
    return len(one) == len(other) and all(
        tag == other_tag and (not names or not others or not names.isdisjoint(others))
        for (tag, names), (other_tag, others) in zip(one, other, strict=True)
    )


class Places:
    """A set in which places are looked up by `is_same`."""

    def __init__(self, places: Iterable[Place]) -> None:
        self._by_tags: dict[tuple[str, ...], set[Place]] = defaultdict(set)
        for place in set(places):
            self._by_tags[tuple(tag for tag, _ in place)].add(place)

    def __contains__(self, place: Place) -> bool:
        alike = self._by_tags.get(tuple(tag for tag, _ in place), ())
        return place in alike or any(is_same(each, place) for each in alike)
