"""Search with no Xapian, for the viewer and MCP: a BM25 index and snippets, in SQLite's FTS5."""

import contextlib
import itertools
import re
import sqlite3
import unicodedata
import weakref
from collections.abc import Iterator
from typing import Literal

# "any" finds a text that has some of the words, in any English form.
# "all" finds one that has each of them as the start of a word, which suits every language.
Mode = Literal["any", "all"]

TITLE_WEIGHT = 4
PASSAGE = 1000  # characters
SNIPPET = 48  # tokens

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces do not part the words that one looks for.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
_RUNS = re.compile(f"([{_UNSPACED}]+)")
_GAP = "\x1f"  # parts tokens, and is taken out of snippets
_MARK = "\x02"  # stands on both sides of a match
_RESERVED = re.compile(f"[\0{_MARK}]")
_GREEK_OR_CYRILLIC = re.compile("[\u0370-\u04ff\u1f00-\u1fff]+")
# Hebrew and Arabic write articles, prepositions and "and" as the start of the next word.
_PARTICLES = {
    "HEBREW": "ו ה ב ל מ ש כ וה וב ול מה שה שב כש",
    "ARABIC": "و ف ب ل ك ال وال فال بال كال لل",
}
_PASSAGES = re.compile("|".join(f".{{1,{PASSAGE}}}{end}" for end in (r"\Z", "\n\n", r"\s", "")), re.DOTALL)


class Index:
    """For one thread at a time."""

    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        self._database = _database("title, body", mode)
        weakref.finalize(self, self._database.close)

    def add(self, title: str, text: str) -> int:
        """Returns the text's number."""
        values = _tokenizable(title), _tokenizable(text)
        return self._database.execute("INSERT INTO texts VALUES (?, ?)", values).lastrowid or 0

    def remove(self, number: int) -> None:
        self._database.execute("DELETE FROM texts WHERE rowid = ?", [number])

    def text(self, number: int) -> str:
        return str(self._database.execute("SELECT body FROM texts WHERE rowid = ?", [number]).fetchone()[0])

    def search(self, query: str, limit: int = -1) -> list[tuple[int, float]]:
        """The number and score of each text that matches, best first."""
        sql = f"""SELECT rowid, -bm25(texts, {TITLE_WEIGHT}, 1) AS score FROM texts
                  WHERE texts MATCH ? ORDER BY score DESC, rowid LIMIT ?"""
        match = _match(query, self._mode, " AND " if self._mode == "all" else " OR ")
        return self._database.execute(sql, [match, limit]).fetchall()


def snippet(text: str, query: str, mode: Mode) -> list[tuple[str, bool]]:
    """The best passage, in pieces: True marks a piece that matched."""
    text = _tokenizable(text)
    with contextlib.closing(_database("body", mode)) as database:
        # FTS5's snippet is quadratic in a text's matches, so it is given only the best passage.
        database.executemany("INSERT INTO texts VALUES (?)", zip(_PASSAGES.findall(text)))
        sql = f"""SELECT snippet(texts, 0, '{_MARK}', '{_MARK}', '…', {SNIPPET}) FROM texts
                  WHERE texts MATCH ? ORDER BY rank LIMIT 1"""
        [best] = database.execute(sql, [_match(query, mode, " OR ")]).fetchone() or [text[: PASSAGE // 4]]
    best = unicodedata.normalize("NFC", " ".join(best.replace(_GAP, "").replace(_MARK * 2, "").split()))
    return list(zip(best.split(_MARK), itertools.cycle((False, True))))


def _database(columns: str, mode: Mode) -> sqlite3.Connection:
    # With no name, the database spills to a temporary file that is already unlinked.
    database = sqlite3.connect("", check_same_thread=False)
    tokenizer = f"{'porter ' if mode == 'any' else ''}unicode61 remove_diacritics 2 categories 'L* N* M*'"
    database.execute(f'CREATE VIRTUAL TABLE texts USING fts5({columns}, tokenize = "{tokenizer}")')
    return database


def _match(query: str, mode: Mode, operator: str) -> str:
    def expression(term: str) -> str:
        if mode == "any":
            return f'"{term}"'
        particles = _PARTICLES.get(unicodedata.name(term[0], "").partition(" ")[0], "").split()
        return " OR ".join(f'"{particle}{term}"*' for particle in ("", *particles))

    return operator.join(f"({expression(term)})" for term in dict.fromkeys(terms(query))) or '""'


def _normalized(text: str) -> str:
    """FTS5 ignores an accent on a letter that is not Latin only where it is a character of its own."""
    text = unicodedata.normalize("NFKC", _RESERVED.sub(" ", text))
    return _GREEK_OR_CYRILLIC.sub(lambda run: unicodedata.normalize("NFD", run[0]), text)


def _tokenizable(text: str) -> str:
    """Makes each character of an unspaced script a token."""
    return _RUNS.sub(lambda run: f"{_GAP}{_GAP.join(run[0])}{_GAP}", _normalized(text))


def terms(query: str) -> Iterator[str]:
    """Phrases of letters, digits and marks alone, so nothing in a query is FTS5's syntax."""
    for number, piece in enumerate(_normalized(query).split('"')):
        if number % 2:
            if phrase := _words(_tokenizable(piece)):
                yield phrase
            continue
        for word in _words(_RUNS.sub(r" \1 ", piece), joiners="_.-'’").split():
            if len(word) > 1 and _RUNS.fullmatch(word):
                yield from map(" ".join, itertools.pairwise(word))
            elif phrase := _words(word):
                yield phrase


def _words(text: str, joiners: str = "") -> str:
    kept = (c if c in joiners or unicodedata.category(c)[0] in "LNM" else " " for c in text)
    return " ".join("".join(kept).split())
