"""Builds the two indexes that Kiwix searches, while the archive is being written.

libzim builds them. It is under the GPL and can crash, so it runs in a child process (`indexer`).
The same pages give the same bytes. No failure is raised: it becomes `problem`, and there are no indexes.
"""

import contextlib
import functools
import hashlib
import importlib.util
import itertools
import json
import math
import shutil
import sys
import tempfile
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

from filelock import FileLock
from turbohtml import Text

from flowstone.content import office
from flowstone.content.media import charset_of
from flowstone.content.parse import parse_page
from flowstone.content.text import INVISIBLE_CSS, for_layout
from flowstone.events.errors import FlowstoneError
from flowstone.storage.child import Child, ChildDied
from flowstone.storage.whole import hidden_name
from flowstone.zim.layout import INDEXES
from flowstone.zim.reader import Reader
from flowstone.zim.writer import Writer

# Menus repeat on every page, so every page would be a hit for their words.
_MENUS = "nav, [role=navigation], [role=search]"
_CONTENT = "main, article, h1, [role=main]"
_WITHIN_WORDS = (
    "a, abbr, b, code, del, em, font, i, ins, mark, ruby, s, small, span, strong, sub, u, var, wbr"
)
_KEYWORDS = "meta[name=keywords i], meta[name=description i]"

MEDIA_TYPE = "application/octet-stream+xapian"
FULL_TEXT, TITLES = "fulltext/xapian", "title/xapian"
NOT_INSTALLED = (
    "it needs an extra: pip install 'flowstone[search]'"
    if sys.version_info < (3, 15)
    else "it needs libzim, which flowstone[search] can install only on Python 3.14 or earlier."
)
ALL_NOINDEX = "every page is marked noindex. To index them all the same, use --no-robots-tags."

_INDEXER = "flowstone.archive.indexer"
_PAGES_HELD = "2000"  # by Xapian, before it writes their terms to disk
_FEW_PAGES = 200  # After more, the indexer ends, which gives its memory back.
_REST = 5  # seconds
# libzim fails on a title with some 240 bytes that give it no word, as emoji and long runs of Thai do.
_TITLE_BYTES = 200
_UUID = slice(16, 32)  # of a Xapian database, the only part that is random


class PageWords(NamedTuple):
    keywords: str  # those that the page gives itself, and its description
    text: str  # in no order: the index keeps no positions
    length: int  # of the page, in words


def page_words(page: bytes, media_type: str) -> PageWords:
    try:
        document = parse_page(page, charset_of(media_type), media_type)
    except FlowstoneError:  # A page past the parser's limits is found by its title, and must not stop a pack.
        return PageWords("", "", 0)
    keywords = " ".join(str(meta.attr("content") or "") for meta in document.select(_KEYWORDS))
    if (body := document.select_one("body")) is not None:
        for_layout(body)
    for link in document.select("a + a"):
        link.insert_before(Text(" "))
    document.remove(f"{INVISIBLE_CSS}, rt, rp")  # A ruby's reading would split its word.
    for menu in document.select(_MENUS):
        if not menu.select_one(_CONTENT):  # an unclosed <nav> holds the rest of the page
            menu.extract()
    if root := document.select_one("html"):
        root.strip_tags(_WITHIN_WORDS).normalize()
    counts = Counter(" ".join(document.strings).split())
    # Each repeat costs the indexer as much as a new word, and adds ever less to the page's rank.
    words = [word if n == 1 else " ".join([word] * min(n, math.isqrt(4 * n))) for word, n in counts.items()]
    plain = " ".join(filter(str.isascii, words)).lower()
    text = " ".join([plain, *map(fold, itertools.filterfalse(str.isascii, words))])
    return PageWords(fold(keywords), text, counts.total())


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFD", text.lower().replace("\N{SOFT HYPHEN}", ""))
    return unicodedata.normalize("NFC", "".join(c for c in letters if unicodedata.category(c)[0] != "M"))


class _Indexer(Child):
    """It costs far more to start than a small index does to build, so it waits a while for another."""

    _resting: ClassVar[dict["_Indexer", threading.Timer]] = {}

    def __init__(self) -> None:
        self._module, self._log = _INDEXER, tempfile.TemporaryFile()  # noqa: SIM115
        super().__init__(self._module, log=self._log, variables={"XAPIAN_FLUSH_THRESHOLD": _PAGES_HELD})

    @classmethod
    def take(cls) -> "_Indexer":
        for child in list(cls._resting):
            if child._wake():
                if child.is_alive and child._module == _INDEXER:
                    return child
                child.close()
        return cls()

    def rest(self) -> None:
        timer = self._resting[self] = threading.Timer(_REST, self._retire)
        timer.daemon = True
        timer.start()

    def last_words(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace").strip().rpartition("\n")[2]

    def close(self) -> None:
        super().close()
        self._log.close()

    def _wake(self) -> bool:
        """True for only one of the threads that try."""
        if timer := self._resting.pop(self, None):
            timer.cancel()
        return bool(timer)

    def _retire(self) -> None:
        if self._wake():
            self.close()


class Index:
    """Use in a `with` block. It works in a hidden folder inside `folder`, since /tmp may be memory."""

    def __init__(self, folder: Path, language: str, *, wanted: bool = True) -> None:
        self.problem: str | None = None
        self._folder = hidden_name(folder, "index")
        self._fed = hashlib.sha256(language.encode())
        self._child: _Indexer | None = None
        self._pages, self._is_done = 0, False
        self._cleanup = contextlib.ExitStack()
        if wanted and not importlib.util.find_spec("libzim"):
            self.problem = NOT_INSTALLED
        elif wanted:
            try:
                # For "und", libzim writes an index in which nothing is found. Neither code has a stemmer.
                self._start("mul" if language == "und" else language)
            except OSError as error:
                self._give_up(f"the indexer could not start: {error.strerror or error}")

    def __enter__(self) -> "Index":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def add(self, path: str, title: str, media_type: str, page: bytes) -> None:
        if self._child:
            lead = title.encode()[:_TITLE_BYTES].decode(errors="ignore")
            self._send([path, lead, fold(title), *page_words(page, media_type)])

    def add_pdf(self, path: str, file: bytes) -> None:
        """One with no text is still found by its name."""
        if self._child:
            text = office.Text("")
            with contextlib.suppress(FlowstoneError):
                text = office.read(file, "pdf")
            self.add(
                path,
                text.title.strip() or path.rpartition("/")[2],
                "text/html; charset=utf-8",
                text.html.encode(),
            )

    def forgo(self, problem: str) -> None:
        if self._child:
            self._give_up(problem)

    def write(self, writer: Writer) -> bool:
        """Waits for the indexes and adds them. True if there is one for the full text."""
        self._send(None)
        if not self._child:
            return False
        try:
            built = self._cleanup.enter_context(Reader(self._folder / "index.zim"))
        except FlowstoneError:
            self._give_up("the indexer left a damaged file")
            return False
        entries = {name: entry for name in (FULL_TEXT, TITLES) if (entry := built.find(INDEXES, name))}
        for name, entry in entries.items():
            writer.add(name, MEDIA_TYPE, self._stamped(name, built.blob(entry).chunks()), namespace=INDEXES)
        return FULL_TEXT in entries

    def _start(self, language: str) -> None:
        _remove_abandoned(self._folder.parent)
        self._cleanup.enter_context(_claim(self._folder))
        self._folder.mkdir(0o700)
        self._child = _Indexer.take()
        self._cleanup.callback(self._dismiss, self._child)
        self._tell((str(self._folder), language))

    def _dismiss(self, child: "_Indexer") -> None:
        if self._is_done and self._pages < _FEW_PAGES:
            child.rest()
        else:
            child.close()

    def _send(self, page: list[str | int] | None) -> None:
        """None follows the last page, and waits for the indexes."""
        self._fed.update(json.dumps(page).encode() + b"\n")
        self._pages += 1
        self._tell(page)

    def _tell(self, request: object) -> None:
        if not self._child:
            return
        try:
            self._child.send(request)
            if request is None:
                self._child.receive()
                self._is_done = True
        except ChildDied as cause:
            self._give_up(f"the indexer {cause}: {self._child.last_words()[:300]}".rstrip(": ."))

    def _give_up(self, problem: str) -> None:
        self.problem, self._child, self._is_done = problem, None, False
        self._cleanup.close()  # at once: the archive may need the room

    def _stamped(self, name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
        head = bytearray(next(chunks))
        head[_UUID] = hashlib.sha256(self._fed.digest() + name.encode()).digest()[:16]
        return itertools.chain([bytes(head)], chunks)


@contextlib.contextmanager
def _claim(folder: Path) -> Iterator[None]:
    """Marks the folder as in use, then removes it. Raises OSError if another process has the mark."""
    mark = folder.with_suffix(".lock")
    with FileLock(mark, timeout=0):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    mark.unlink(missing_ok=True)


@functools.lru_cache(maxsize=16)  # The folder may hold the archives of every crawl.
def _remove_abandoned(parent: Path) -> None:
    """What a power cut left behind."""
    for folder in parent.glob(".flowstone-*.index"):
        with contextlib.suppress(OSError), _claim(folder):
            pass
