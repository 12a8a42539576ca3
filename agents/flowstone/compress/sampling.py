"""Chooses lines: those that bear on a query, or as many as a budget holds. Pure."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from flowstone.compress import tokens

MAX_MATCHES = 30
MAX_TERMS = 40
MIN_STEM = 4
GAP = "\n[…]\n"

_TERM = re.compile(r"\w+(?:[-./:@]\w+)*")
_FILLER = re.compile(
    "a|an|and|any|are|at|by|did|do|does|for|from|how|i|in|is|it|me|of|on|or|show|that|the|there|this|to"
    "|was|were|what|when|where|which|who|why|with"
)


def matching(lines: list[str], query: str | None) -> list[int]:
    """Indexes, best first. A rare term counts for more, and one that most lines have for nothing."""
    terms = [
        term for term in dict.fromkeys(_TERM.findall((query or "").lower())) if not _FILLER.fullmatch(term)
    ]
    lowered = [line.lower() for line in lines] if terms else []
    scores: defaultdict[int, float] = defaultdict(float)
    for term in terms[:MAX_TERMS]:
        stem = re.sub(rf"(?<=[a-z]{{{MIN_STEM}}})(?:ing|ed|e?s)$", "", term)
        # "fail" finds "failure", but 10.0.0.1 does not find 10.0.0.12.
        whole = re.compile(rf"(?<!\d){re.escape(stem)}(?!\d)")
        hits = [index for index, line in enumerate(lowered) if stem in line and whole.search(line)]
        for index in hits if len(hits) * 2 <= len(lines) else ():
            scores[index] += math.log(len(lines) / len(hits))
    best = sorted(scores, key=lambda index: (-scores[index], index))[:MAX_MATCHES]
    return [index for index in best if scores[index] * 2 > scores[best[0]]]


def affordable(candidates: Iterable[tuple[int, str]], budget: int | None) -> list[int]:
    """The keys of the texts that fit, taken in the order given."""
    if budget is None:
        return [key for key, _ in candidates]
    taken = []
    for key, text in candidates:
        if not tokens.exceeds(text, budget - 1):
            taken.append(key)
            budget -= tokens.count(text) + 1
    return taken


def ends(text: str, budget: int, query: str | None = None) -> str:
    """The start and end of a text that is over the budget, and between them lines that match the query."""
    lines = text.split("\n")
    asked = affordable(((index, lines[index] + GAP) for index in matching(lines, query)), budget * 2 // 3)
    room = max(budget - tokens.count(GAP.join(["", *(lines[index] for index in asked), ""])) - len(asked), 0)
    head = text[: _reach(text, room * 2 // 3, from_end=False)]
    tail = text[len(text) - _reach(text, room // 3, from_end=True) :]
    if (cut := head.rfind("\n")) > len(head) // 2:
        head = head[:cut]
    if 0 <= (cut := tail.find("\n")) < len(tail) // 2:
        tail = tail[cut + 1 :]
    between = range(head.count("\n") + 1, len(lines) - tail.count("\n") - 1)
    return GAP.join([head, *(lines[index] for index in sorted(asked) if index in between), tail])


def _reach(text: str, budget: int, from_end: bool) -> int:
    """A number of characters at one end that the budget holds, and that nearly fills it."""
    size = min(len(text), budget * 8)
    while size and (spent := tokens.count(text[-size:] if from_end else text[:size])) > budget:
        size = size * budget // spent * 49 // 50
    return size
