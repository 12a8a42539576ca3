"""Scores pieces of text by their words alone: against a query by BM25, or by how central they are."""

import functools
import math
import re
import unicodedata
from collections import Counter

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
