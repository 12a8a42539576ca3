"""Suggests pages by title, from the archive's title listing. Safe to share between threads.

An executable's viewer has no HTML parser, so `content.text` cannot serve here.

Titles that start with the query are found by binary search, in a listing of any length. Words
elsewhere in a title are found among those read so far: each call reads on for a bounded time.
"""

import bisect
import functools
import heapq
import html
import re
import threading
import time
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from flowstone.zim.reader import Entry, Reader
from flowstone.zim.source import ZimError

MAX_WORDS = 12

# Each pattern also ends at the end of the text, so that an unclosed tag costs one pass.
_UNSEEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|title|template(?![^<>]{0,200}shadowrootmode)|nav)(?=[\s>])"
    r".*?(?:</\1\s*>|\Z)",
    re.I | re.S | re.A,
)
_INLINE = re.compile(r"</?(?:span|a|code|em|[biu]|strong|mark|su[bp]|wbr)\b[^>]*+>?", re.I | re.A)
_MAIN = re.compile(r"""<main[\s>]|<\w+\s[^<>]{0,200}?role=["']?main\b""", re.I | re.A)
_TAG = re.compile(r"<[a-zA-Z/!?][^>]*>?")
_OVERLONG_REFERENCE = re.compile(r"&#[0-9]{32,}")  # int() refuses thousands of digits
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_ACCENTED = re.compile(r"(.)[\u0300-\u036f]+")
# Latin, Greek, Cyrillic and Armenian, folded. Most other scripts join words, or put particles before them.
_SPACED = "a-z0-9\u00df-\u00f6\u00f8-\u058f"

MAX_TITLES = 200_000
READING_SECONDS = 0.5


def main_part(markup: str) -> str:
    """From where the page says that its content starts."""
    start = _MAIN.search(markup)
    return markup[start.start() :] if start else markup


def page_text(markup: str) -> str:
    """Not html.parser, which is too slow to read a whole site while someone waits."""
    text = _TAG.sub(" ", _INLINE.sub("", _UNSEEN.sub(" ", markup).replace("</a><a", "</a> <a")))
    return plain(html.unescape(_OVERLONG_REFERENCE.sub(" ", text)))


def plain(text: str) -> str:
    """One line, spelled as it would be typed: accents composed, and no soft hyphens."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\N{SOFT HYPHEN}", "").split()))


def fold(text: str) -> str:
    """Without case and accents."""
    return _NOT_ASCII.sub(lambda match: _fold_letter(match[0]), text).lower()


def words_of(query: str) -> list[str]:
    folded = fold(plain(query))
    # Not \w, which lacks the marks that Hindi and Thai write vowels with.
    letters = (char if char == "_" or unicodedata.category(char)[0] in "LMN" else " " for char in folded)
    return list(dict.fromkeys("".join(letters).split() or folded.split()))[:MAX_WORDS]


def starting(word: str) -> re.Pattern[str]:
    """Finds "os" in "os.path", not in "close". Scripts written without spaces match anywhere."""
    literal = re.escape(word)
    is_spaced = re.match(f"[_{_SPACED}]", word)
    # Looking behind after the literal keeps the engine's fast search for it.
    return re.compile(f"{literal}(?<![{_SPACED}]{literal})" if is_spaced else literal)


@functools.lru_cache(1 << 14)
def _fold_letter(letter: str) -> str:
    accented = _ACCENTED.fullmatch(unicodedata.normalize("NFD", letter))
    base = accented[1] if accented else letter
    return folded if len(folded := base.casefold()) == 1 else base.lower()[0]


class Suggestions(NamedTuple):
    entries: list[Entry]
    complete: bool


class Titles:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._places, self._entry_at = reader.title_listing()
        self._folded: list[str] = []
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Entry]:
        """Old listings also name images and style sheets, which are left out."""
        return filter(self._is_page, map(self._entry_at, self._places))

    def suggest(self, query: str, most: int) -> Suggestions:
        """The best first, and each page once, however many titles redirect to it."""
        words, phrase = words_of(query), fold(plain(query))
        if not words:
            return Suggestions([], True)
        patterns = [starting(word) for word in words]

        def rank(title: str) -> tuple[bool, bool, bool, int]:
            within_a_word = not all(pattern.search(title) for pattern in patterns)
            return not title.startswith(phrase), within_a_word, phrase not in title, len(title)

        known = self._read_on()
        found = [pair for pair in zip(known, self._places, strict=False) if words[0] in pair[0]]
        for word in words[1:]:
            found = [pair for pair in found if word in pair[0]]
        complete = len(known) == len(self)
        if not complete:
            found += self._starting_with(query, most)
        pages: dict[Entry, Entry] = {}
        for _, place in heapq.nsmallest(most * 10, found, key=lambda pair: rank(pair[0])):
            if self._is_page(entry := self._entry_at(place)):
                pages.setdefault(self._reader.resolve(entry), entry)
        return Suggestions(list(pages.values())[:most], complete)

    def _is_page(self, entry: Entry) -> bool:
        try:
            media_type = self._reader.resolve(entry).media_type
        except ZimError:  # one endless redirect must not stop every search
            return False
        return media_type.startswith(("text/html", "application/xhtml", "application/pdf", "text/plain"))

    def _read_on(self) -> list[str]:
        with self._lock:
            deadline = time.thread_time() + READING_SECONDS
            for place in self._places[len(self._folded) : MAX_TITLES]:
                self._folded.append(fold(plain(self._entry_at(place).title)))
                if time.thread_time() > deadline:
                    break
            return self._folded.copy()

    def _starting_with(self, query: str, most: int) -> Iterator[tuple[str, int]]:
        # The listing is ordered with case, so each usual way to write the query is looked up.
        usual = [query, query[0].upper() + query[1:], query.capitalize(), query.title()]
        for start in dict.fromkeys([*usual, query.lower(), query.upper()]):
            first = bisect.bisect_left(self._places, start, key=lambda place: self._entry_at(place).title)
            for place in self._places[first : first + most * 3]:
                if (title := self._entry_at(place).title).startswith(start):
                    yield fold(title), place
