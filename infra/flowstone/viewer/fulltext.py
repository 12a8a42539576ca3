"""Finds pages by their text: in the archive's index where libzim can read it, else by reading them.

Safe to share between threads.
"""

import importlib.util
import itertools
import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from flowstone.viewer.index import Index
from flowstone.viewer.titles import Titles, main_part, page_text, plain
from flowstone.zim.layout import INDEXES
from flowstone.zim.reader import Entry, Reader
from flowstone.zim.source import ZimError

INDEX_SECONDS = 20
READING_SECONDS = 5.0
MAX_PAGES = 50_000
MAX_CHARACTERS = 32 << 20
MAX_PAGE = 4 << 20

_NEEDS_INDEX = (
    "The rest needs an archive with an index, Python up to 3.14, and: pip install 'flowstone[search]'"
)
# Thai, Lao, Burmese and Khmer, in which Xapian takes a whole phrase for one word.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")


class Hits(NamedTuple):
    """`entries` are the asked part of `total`. `notes` tell the reader what the search left out."""

    entries: list[Entry]
    total: int
    notes: list[str]


def text_of(reader: Reader, entry: Entry, is_main: bool = False) -> str:
    media_type = reader.resolve(entry).media_type
    if not media_type.startswith(("text/", "application/xhtml")):
        return ""
    text = b"".join(reader.blob(entry).chunks(0, MAX_PAGE)).decode(errors="replace")
    return page_text(main_part(text) if is_main else text) if "html" in media_type else plain(text)


class FullText:
    def __init__(self, reader: Reader, titles: Titles) -> None:
        self._reader = reader
        self._scan = _Scan(reader, titles)
        self._children = threading.Semaphore(2)

    def find(self, query: str, start: int, count: int) -> Hits:
        notes = []
        if self._can_use_index() and not _UNSPACED.search(query):
            try:
                hits = self._ask_index(query, start, count)
                # An index that libzim built for the language "und" finds nothing at all.
                if hits.total or self._reader.metadata("Language") != b"und":
                    return hits
            except (OSError, ValueError, subprocess.SubprocessError):
                notes.append("The archive's index could not be read, so its pages were searched instead.")
        entries, shortfalls = self._scan.find(plain(query))
        return Hits(entries[start : start + count], len(entries), notes + shortfalls)

    def _can_use_index(self) -> bool:
        reader = self._reader
        # libzim opens only an archive that is a whole file.
        if reader.source.offset or getattr(sys, "frozen", False) or not importlib.util.find_spec("libzim"):
            return False
        return bool(reader.find(INDEXES, "fulltext/xapian") or reader.find("Z", "/fulltextIndex/xapian"))

    def _ask_index(self, query: str, start: int, count: int) -> Hits:
        question = json.dumps([str(self._reader.source.path), query, start, count]).encode()
        # -P: a libzim.py in the current folder must not be imported.
        command = [sys.executable, "-P", "-m", "flowstone.viewer.xapian"]
        with self._children:
            done = subprocess.run(
                command, input=question, capture_output=True, timeout=INDEX_SECONDS, check=True
            )
        uuid, total, paths = json.loads(done.stdout.rpartition(b"\n")[2])
        if uuid != self._reader.header.uuid.hex():
            raise ValueError("another archive has taken the file's place")
        return Hits([entry for path in paths if (entry := self._reader.get(path))], total, [])


class _Scan:
    """Indexes the pages as it reads them. Each search reads on for a bounded time."""

    def __init__(self, reader: Reader, titles: Titles) -> None:
        self._reader, self._titles = reader, titles
        self._unread: list[Entry] | None = None
        self._index = Index("all")
        self._pages: dict[int, Entry] = {}
        self._characters = self._damaged = 0
        self._too_many = False
        self._lock = threading.Lock()

    def find(self, query: str) -> tuple[list[Entry], list[str]]:
        with self._lock:
            self._read_on()
            return [self._pages[number] for number, _ in self._index.search(query)], list(self._shortfalls())

    def _read_on(self) -> None:
        if self._unread is None:
            listed = list(itertools.islice(self._titles, MAX_PAGES + 1))
            self._too_many = len(listed) > MAX_PAGES
            pages = {self._reader.resolve(entry) for entry in listed[:MAX_PAGES]}
            # Taken in the file's order, each cluster is decompressed once.
            self._unread = sorted(pages, key=lambda page: (page.cluster, page.blob, page), reverse=True)
        deadline = time.thread_time() + READING_SECONDS
        while self._unread and self._characters < MAX_CHARACTERS and time.thread_time() < deadline:
            entry = self._unread.pop()
            try:
                text = text_of(self._reader, entry)
            except ZimError:
                self._damaged += 1
            else:
                self._pages[self._index.add(plain(entry.title), text)] = entry
                self._characters += len(text)

    def _shortfalls(self) -> Iterator[str]:
        if self._unread or self._too_many:
            can_go_on = self._unread and self._characters < MAX_CHARACTERS
            cure = "Search again to read further." if can_go_on else _NEEDS_INDEX
            yield f"The search stopped early, after {len(self._pages):,} pages. {cure}"
        if not len(self._titles):
            yield "The archive lists no page for search. A page that is marked noindex is left out."
        if self._damaged:
            yield f"Damaged pages that could not be searched: {self._damaged:,}."
