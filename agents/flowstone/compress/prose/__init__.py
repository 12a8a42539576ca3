"""Keeps the sentences that bear on the query, in their order, or for a budget alone the most central ones.

With neither there is no telling what matters, and the text is left whole. So it is if nothing matches.
"""

import functools
import math
import re
import unicodedata
from collections import Counter

from flowstone.compress import tokens
from flowstone.compress.options import Options, Shrunk
from flowstone.compress.prose.units import Unit, cut, join
from flowstone.settings import Settings

# Scripts that put no space between words, or attach particles to them, are matched by pairs of characters.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_WORD = re.compile(r"(?:[^\W_]+|[\u0900-\u0963\u0966-\u0dff]+)+")  # \w leaves out Indic vowel signs
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_ACCENT = re.compile(r"[\u0300-\u036f]")
_LINK_TARGET = re.compile(r"\]\([^()\s]{1,500}\)")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|ly|(?<!s)s|e|y)$")
_STEM = 6
# In other languages such words are told by their frequency.
_FILLERS = frozenset({
    "a", "about", "also", "an", "and", "are", "as", "at", "be", "been", "but", "by", "can", "could", "did",
    "do", "does", "for", "from", "had", "has", "have", "he", "her", "his", "how", "i", "if", "in", "into",
    "is", "it", "its", "many", "me", "much", "my", "of", "on", "or", "s", "she", "should", "so", "than",
    "that", "the", "their", "them", "there", "these", "they", "this", "to", "was", "we", "were", "what",
    "when", "where", "which", "who", "whom", "whose", "why", "will", "with", "would", "you",
})  # fmt: skip

SHARE = 0.32  # of the text's tokens, at most, unless a budget is given
MIN_TOKENS, MAX_TOKENS = 120, 4000  # bounds on that, in tokens
AMPLE = 60_000  # characters: such a text reaches the upper bound, so it is not counted
WEAKEST = 0.33  # beside the best sentence's score of 1


def terms_of(pieces: list[str]) -> list[list[str]]:
    words = [_words(piece) for piece in pieces]
    stems = {word: _stem(word) for word in set().union(*words) - _FILLERS}
    return [[stems[word] for word in piece if word in stems] for piece in words]


def relevance(pieces: list[list[str]], query: list[str]) -> list[float]:
    """From 0, for a piece with no term of the query, to 1 for the best."""
    wanted = set(query)
    found = [wanted.intersection(piece) for piece in pieces]
    holders = Counter(term for terms in found for term in terms)
    rarity = {term: math.log(1 + (len(pieces) - n + 0.5) / (n + 0.5)) for term, n in holders.items()}
    usual = sum(map(len, pieces)) / len(pieces) or 1
    scores = []
    for piece, terms in zip(pieces, found, strict=True):
        damping = 0.6 * (0.7 + 0.3 * len(piece) / usual)
        counts = Counter(piece) if terms else Counter()
        # fsum, since a set's order differs from one process to the next.
        scores.append(math.fsum(rarity[term] * counts[term] / (counts[term] + damping) for term in terms))
    return scaled(scores)


def centrality(pieces: list[list[str]]) -> list[float]:
    """Highest for a piece made of the terms that the text keeps coming back to."""
    holders = Counter(term for piece in pieces for term in set(piece))
    weight = {term: math.log(n) * math.log(1 + len(pieces) / n) for term, n in holders.items()}
    return scaled([math.fsum(weight[term] for term in set(piece)) / (len(piece) + 8) for piece in pieces])


def scaled(scores: list[float]) -> list[float]:
    best = max(scores, default=0)
    return [max(score, 0) / best if best > 0 else 0 for score in scores]


def _words(text: str) -> list[str]:
    text = _LINK_TARGET.sub(" ", text).casefold()
    if text.isascii():
        return _ASCII_WORD.findall(text)
    text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    pairs = [run[at : at + 2] for run in _UNSPACED.findall(text) for at in range(max(len(run) - 1, 1))]
    return _WORD.findall(_UNSPACED.sub(" ", text)) + pairs


@functools.lru_cache(1 << 16)
def _stem(word: str) -> str:
    """A word's start stands for its forms in most languages. Codes and numbers must match whole."""
    return _ENDING.sub("", word[: _STEM + 3])[:_STEM] if word.isalpha() else word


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
