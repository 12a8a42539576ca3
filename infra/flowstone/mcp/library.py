"""The digests of the crawls, to search and to read. An index takes in only what has changed."""

import re
import threading
from dataclasses import dataclass, field

from flowstone.events.errors import InputError
from flowstone.materialize.database import reading
from flowstone.materialize.parts import list_parts, type_folder
from flowstone.storage.files import Storage
from flowstone.viewer.index import Index, snippet, terms

MAX_INDEXES = 4
MAX_TERMS = 64

_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*\)")
_SOURCES = ("digest", "document", "removal", "crawl_started", "crawl_finished", "crawl_deleted")
# For each URL, the last crawl that had it or found it gone. A page that it found to be noindex is left out.
_CHOSEN = """
    SELECT url, title, content_sha256, crawl_id FROM (
        FROM (
            SELECT url, title, content_sha256, crawl_id, noindex FROM digests
            LEFT JOIN (SELECT DISTINCT crawl_id, url, noindex FROM documents WHERE noindex)
                USING (crawl_id, url)
            UNION ALL BY NAME SELECT url, crawl_id FROM removals
        ) LEFT JOIN (SELECT crawl_id, started_at, options FROM crawls) USING (crawl_id)
        WHERE $1 IS NULL OR crawl_id = $1
        QUALIFY row_number() OVER (PARTITION BY url ORDER BY started_at DESC, crawl_id DESC, title) = 1
    ) WHERE content_sha256 IS NOT NULL AND (noindex IS NULL OR (options ->> 'no_robots_tags') = 'true')
"""
_TEXTS = """
    SELECT url, title, content_sha256, markdown FROM digests
    SEMI JOIN (SELECT unnest($1) AS crawl_id, unnest($2) AS url) USING (crawl_id, url)
    WHERE crawl_id IN $3 ORDER BY url
"""

_Key = tuple[str, str, str]  # a digest's URL, title and content hash


@dataclass
class _Shelf:
    """The digests of one crawl, or the latest of all."""

    index: Index = field(default_factory=lambda: Index("any"))
    parts: list[list[str]] | None = None  # those that the tables had when it was filled
    keys: dict[int, _Key] = field(default_factory=dict)  # by their number in the index
    crawls: dict[_Key, str] = field(default_factory=dict)

    def hit(self, number: int, score: float, query: str) -> dict[str, object]:
        url, title, _ = key = self.keys[number]
        pieces = snippet(self.index.text(number), query, "any")
        marked = "".join(f"«{piece}»" if is_match else piece for piece, is_match in pieces)
        score = float(f"{score:.3g}")
        return {"url": url, "title": title, "crawl_id": self.crawls[key], "score": score, "snippet": marked}


class Library:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._shelves: dict[str | None, _Shelf] = {}
        self._lock = threading.Lock()

    def search(self, query: str, crawl_id: str | None, limit: int) -> list[dict[str, object]]:
        with self._lock:
            shelf = self._shelf(crawl_id)
            if not shelf.keys:
                whose = f"Crawl {crawl_id} has" if crawl_id else "There are"
                raise InputError(
                    f"{whose} no digests to search yet. `crawl` makes them. "
                    "Pages that are marked noindex are not searched, but can be read by their URL."
                )
            if not 0 < len(set(terms(query))) <= MAX_TERMS:
                raise InputError(f"Give a query of 1 to {MAX_TERMS} words.")
            return [shelf.hit(number, score, query) for number, score in shelf.index.search(query, limit)]

    def read(self, url: str, crawl_id: str | None) -> str:
        sql = """SELECT markdown FROM digests LEFT JOIN crawls USING (crawl_id)
                 WHERE digests.url = $1 AND ($2 IS NULL OR crawl_id = $2)
                 ORDER BY started_at DESC, crawl_id DESC LIMIT 1"""
        with reading(self._storage, sql) as database:
            if row := database.execute(sql, [url, crawl_id]).fetchone():
                return str(row[0])
        raise InputError(f"There is no digest of {url}. Give a URL as `search` shows it, or use `get`.")

    def _shelf(self, crawl_id: str | None) -> _Shelf:
        shelf = self._shelves.pop(crawl_id) if crawl_id in self._shelves else _Shelf()
        self._shelves[crawl_id] = shelf  # last, as the most recently used
        if len(self._shelves) > MAX_INDEXES:
            del self._shelves[next(iter(self._shelves))]
        parts = [list_parts(self._storage, type_folder(tag)) for tag in _SOURCES]
        if parts != shelf.parts:
            self._fill(shelf, crawl_id)
            shelf.parts = parts
        return shelf

    def _fill(self, shelf: _Shelf, crawl_id: str | None) -> None:
        with reading(self._storage, _CHOSEN) as database:
            shelf.crawls = {row[:3]: row[3] for row in database.execute(_CHOSEN, [crawl_id]).fetchall()}
            for number in [number for number, key in shelf.keys.items() if key not in shelf.crawls]:
                shelf.index.remove(number)
                del shelf.keys[number]
            if not (missing := shelf.crawls.keys() - shelf.keys.values()):
                return
            crawls = [shelf.crawls[key] for key in missing]
            database.execute(_TEXTS, [crawls, [key[0] for key in missing], list(set(crawls))])
            while row := database.fetchone():
                if row[:3] in missing:
                    shelf.keys[shelf.index.add(row[1], _LINK.sub(r"\1", row[3]))] = row[:3]
