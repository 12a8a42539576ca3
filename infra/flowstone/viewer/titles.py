"""Suggests pages by title, from the archive's title listing. Safe to share between threads.

Titles that start with the query are found by binary search, in a listing of any length. Words
elsewhere in a title are found among those read so far: each call reads on for a bounded time.
"""

import bisect
import heapq
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from flowstone.viewer.words import fold, plain, starting, words_of
from flowstone.zim.reader import Entry, Reader
from flowstone.zim.source import ZimError

MAX_TITLES = 200_000
READING_SECONDS = 0.5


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
