"""A BM25 index of texts, with snippets, in SQLite's FTS5. For one thread at a time."""

import itertools
import re
import sqlite3
import unicodedata
from collections.abc import Iterator

from flowstone.events.errors import InputError

MAX_TERMS = 64
TITLE_WEIGHT = 4
PASSAGE = 1000  # characters
SNIPPET = 48  # tokens

_TOKENIZER = "tokenize = \"porter unicode61 remove_diacritics 2 categories 'L* N* M*'\""
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces do not part the words that one looks for.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
_RUNS = re.compile(f"([{_UNSPACED}]+)")
_GAP = "\x1f"  # parts tokens, and is taken out of snippets
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*\)")
_PASSAGES = re.compile("|".join(f".{{1,{PASSAGE}}}{end}" for end in (r"\Z", "\n\n", r"\s", "")), re.DOTALL)


class Index:
    def __init__(self) -> None:
        # With no name, the database spills to a temporary file that is already unlinked.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(f"""
            CREATE VIRTUAL TABLE texts USING fts5(title, body, {_TOKENIZER});
            CREATE VIRTUAL TABLE passages USING fts5(body, {_TOKENIZER});
        """)

    def close(self) -> None:
        self._database.close()

    def add(self, title: str, markdown: str) -> int:
        """Returns the text's number."""
        values = _tokenizable(title), _tokenizable(_LINK.sub(r"\1", markdown))
        return self._database.execute("INSERT INTO texts VALUES (?, ?)", values).lastrowid or 0

    def remove(self, number: int) -> None:
        self._database.execute("DELETE FROM texts WHERE rowid = ?", [number])

    def search(self, query: str, limit: int) -> list[tuple[int, float, str]]:
        """The number, score and snippet of each text that has any of the terms, best first."""
        terms = list(dict.fromkeys(_terms(query)))
        if not 0 < len(terms) <= MAX_TERMS:
            raise InputError(f"Give a query of 1 to {MAX_TERMS} words.")
        match = " OR ".join(f'"{term}"' for term in terms)
        sql = f"""SELECT rowid, -bm25(texts, {TITLE_WEIGHT}, 1) AS score FROM texts
                  WHERE texts MATCH ? ORDER BY score DESC, rowid LIMIT ?"""
        found = self._database.execute(sql, [match, limit]).fetchall()
        return [(number, score, self._snippet(number, match)) for number, score in found]

    def _snippet(self, number: int, match: str) -> str:
        # FTS5's snippet is quadratic in a text's matches, so it is given only the best passage.
        run = self._database.execute
        [body] = run("SELECT body FROM texts WHERE rowid = ?", [number]).fetchone()
        run("DELETE FROM passages")
        self._database.executemany("INSERT INTO passages VALUES (?)", zip(_PASSAGES.findall(body)))
        sql = f"""SELECT snippet(passages, 0, '«', '»', '…', {SNIPPET}) FROM passages
                  WHERE passages MATCH ? ORDER BY rank LIMIT 1"""
        [snippet] = run(sql, [match]).fetchone() or [body[: PASSAGE // 4]]
        return " ".join(snippet.replace(_GAP, "").replace("»«", "").split())


def _tokenizable(text: str) -> str:
    """Makes each character of an unspaced script a token."""
    text = unicodedata.normalize("NFKC", text).replace("\0", " ")
    return _RUNS.sub(lambda run: f"{_GAP}{_GAP.join(run[0])}{_GAP}", text)


def _terms(query: str) -> Iterator[str]:
    """Phrases of letters, digits and marks alone, so nothing in a query is FTS5's syntax."""
    for number, piece in enumerate(unicodedata.normalize("NFKC", query).split('"')):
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
