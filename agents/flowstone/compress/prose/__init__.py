"""Keeps the sentences that bear on the query, in their order, or for a budget alone the most central ones.

With neither there is no telling what matters, and the text is left whole. So it is if nothing matches.
"""

from flowstone.compress import tokens
from flowstone.compress.options import Options, Shrunk
from flowstone.compress.prose.scores import centrality, relevance, scaled, terms_of
from flowstone.compress.prose.units import Unit, cut, join
from flowstone.settings import Settings

SHARE = 0.32  # of the text's tokens, at most, unless a budget is given
MIN_TOKENS, MAX_TOKENS = 120, 4000  # bounds on that, in tokens
AMPLE = 60_000  # characters: such a text reaches the upper bound, so it is not counted
WEAKEST = 0.33  # beside the best sentence's score of 1


def recognizes(text: str, options: Options) -> bool:
    return True


def shrink(text: str, options: Options) -> Shrunk | None:
    query = (options.query or "").strip()
    if options.lossless or not (query or options.budget is not None):
        return None
    size = tokens.count(text) if options.budget or len(text) < AMPLE else MAX_TOKENS / SHARE
    if size <= (MIN_TOKENS if options.budget is None else options.budget) or not (units := cut(text)):
        return None
    pieces = [text[unit.start : unit.end] for unit in units]
    scores = _for_query(pieces, units, query) if query else []
    if options.budget is None:
        ranked = [index for index in _best_first(scores) if scores[index] >= WEAKEST]
        # The best sentence is kept however long it is.
        kept = _fill(ranked, pieces, units, min(max(size * SHARE, MIN_TOKENS), MAX_TOKENS), at_least_one=True)
        if not kept:
            return None
    else:
        general = _for_summary(pieces, units)
        if any(scores):
            general = [score + rest / 100 for score, rest in zip(scores, general, strict=True)]
        kept = _fill(_best_first(general), pieces, units, options.budget, at_least_one=False)
    if len(kept) == len(units):
        return None
    return Shrunk(join(text, units, kept), f"{len(units) - len(kept):,} of {len(units):,} sentences")


def _for_query(pieces: list[str], units: list[Unit], query: str) -> list[float]:
    """An answer often lies next to the words asked for, or under a heading that has them."""
    *terms, wanted = terms_of([*pieces, query])
    own = relevance(terms, wanted)
    paragraphs: list[list[str]] = [[] for _ in range(units[-1].paragraph + 1)]
    for unit, piece in zip(units, terms, strict=True):
        paragraphs[unit.paragraph] += piece
    around = relevance(paragraphs, wanted)
    if meaning := _by_meaning(pieces, query, own):
        own = scaled([a + b for a, b in zip(own, meaning, strict=True)])
    scores = []
    for index, unit in enumerate(units):
        near = [
            own[other] * weight
            for other, weight in ((index - 1, 0.25), (index + 1, 0.15))
            if 0 <= other < len(units) and (units[other].paragraph == unit.paragraph or other < index)
        ]
        above = 0.35 * own[unit.needs[0]] if unit.needs else 0
        scores.append(own[index] + max(near, default=0) + above + 0.5 * around[unit.paragraph])
    return scaled(scores)


def _for_summary(pieces: list[str], units: list[Unit]) -> list[float]:
    """Writers put the point at the start, of the text and of each paragraph."""
    central = centrality(terms_of(pieces))
    central = _by_meaning(pieces, None, central) or central
    return [
        score + (index == 0) + 0.3 * (units[index - 1].paragraph != unit.paragraph)
        for index, (unit, score) in enumerate(zip(units, central, strict=True))
    ]


def _by_meaning(pieces: list[str], query: str | None, lexical: list[float]) -> list[float] | None:
    if not (name := Settings.load().encoder):
        return None
    from flowstone.compress.prose import encoder

    candidates = _best_first(lexical)[: encoder.MAX_PIECES]
    similar = encoder.load(name).similarities([pieces[index] for index in candidates], query)
    found = dict(zip(candidates, similar, strict=True))
    return scaled([found.get(index, 0) for index in range(len(pieces))])


def _best_first(scores: list[float]) -> list[int]:
    return sorted(range(len(scores)), key=lambda index: -scores[index])


def _fill(
    ranked: list[int], pieces: list[str], units: list[Unit], room: float, at_least_one: bool
) -> set[int]:
    kept: set[int] = set()
    said: set[str] = set()
    for index in ranked:
        if room < 8:
            break
        if units[index].frame or pieces[index].strip() in said:
            continue
        added = {index, *units[index].needs} - kept
        cost = sum(tokens.count(pieces[other]) + 2 for other in added)  # 2 for a gap's mark
        if cost <= room or (at_least_one and not kept):
            kept |= added
            said.add(pieces[index].strip())
            room -= cost
    return kept
