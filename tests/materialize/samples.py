"""Events with plausible defaults, and a way to query what was written."""

from flowstone.events.base import event_id
from flowstone.events.derived import (
    Archive,
    Change,
    Chunk,
    Digest,
    Document,
    Doubt,
    Extraction,
    Links,
    Output,
    Record,
    Removal,
    Repair,
    RuleUsed,
    Structured,
)
from flowstone.events.facts import (
    Asset,
    CrawlFetched,
    CrawlFinished,
    CrawlPaused,
    CrawlStarted,
    Failure,
    Page,
    Redirect,
)
from flowstone.events.memory import Alert, Lesson, Observation
from flowstone.events.seed import Options
from flowstone.materialize.database import connect

SEED = "https://example.org/"
OPTIONS = Options(max_pages=5, exclude=("*.pdf",))
_CAPTURE = {
    "referrer": None,
    "depth": 0,
    "status": 200,
    "headers": (("etag", '"x"'), ("vary", "a"), ("vary", "b")),
    "charset": None,
    "sha256": "0" * 64,
    "bytes": 7,
}
_ABOUT = {"room": "requests", "site": "example.org", "subject": "pace"}
_DEFAULTS = {
    CrawlStarted: {"urls": (SEED,), "options": OPTIONS},
    CrawlPaused: {},
    CrawlFetched: {
        "urls": (SEED,),
        "options": OPTIONS,
        "pages": 0,
        "assets": 0,
        "redirects": 0,
        "failures": 0,
    },
    CrawlFinished: {"state": "finished", "archive_path": "/a.zim", "removed": {"script": 2}},
    Page: _CAPTURE | {"media_type": "text/html", "title": "Título"},
    Asset: _CAPTURE | {"media_type": "image/png"},
    Redirect: {"status": 301, "target": SEED},
    Failure: {"stage": "fetch", "reason": "HTTP 500"},
    Observation: _ABOUT | {"outcome": "learned", "value": {"delay": 0.5}},
    Lesson: _ABOUT | {"lesson_id": "l", "cause": "o", "value": {"delay": 0.5}, "tags": ("a",)},
    Alert: _ABOUT | {"lesson_id": "l", "cause": "o", "failures": 3, "retry": 2000.5},
    Document: {"capture_id": "", "kind": "page", "media_type": "text/html", "sha256": None, "icons": ("i",)},
    Links: {"source": SEED, "targets": (SEED + "a", SEED + "b")},
    RuleUsed: {"name": "Shop 1", "definition": {}, "columns": (("price", "DOUBLE"), ("tags", "VARCHAR[]"))},
    Record: {
        "site": "example.org",
        "rule": "Shop 1",
        "position": 0,
        "entities": (("product", "A"),),
        "data": {"price": 2.5, "tags": ["a"]},
    },
    Extraction: {"capture_id": "", "site": "example.org", "rule": "Shop 1", "rows": 1, "tally": {}},
    Structured: {
        "position": 0,
        "format": "json-ld",
        "kind": "Product",
        "name": None,
        "price": 1.5,
        "currency": None,
        "data": {},
    },
    Chunk: {
        "chunk_id": "c",
        "position": 0,
        "chunks": 1,
        "title": "T",
        "headings": ("a",),
        "anchor": None,
        "markdown": "# a",
        "tokens": 2,
        "content_sha256": "0" * 64,
    },
    Change: {
        "kind": "page",
        "change": "added",
        "site": None,
        "rule": None,
        "key": None,
        "fields": (),
        "old": None,
        "new": {"title": "T"},
        "healed": (),
        "previous": "p",
        "subject": "s",
    },
    Output: {"stage": "words", "position": 0, "data": {"n": 1}},
    Doubt: {"capture_id": "", "site": "example.org", "rule": "Shop 1"},
    Repair: {
        "site": "example.org",
        "rule": "Shop 1",
        "rulebook": "0" * 64,
        "pages": 2,
        "selectors": {"price": "b"},
    }
    | {"confidence": {}, "evidence": {}, "lost": (), "samples": (), "applied": True, "redesign": True},
    Digest: {"kind": "html", "title": "T", "sha256": "0" * 64, "content_sha256": "2" * 64, "markdown": "# T"}
    | {"tokens_before": 9, "tokens_after": 2},
    Removal: {"previous": "b", "topic": "pages"},
    Archive: {"path": "/a.zim", "sha256": "1" * 64, "bytes": 2**40, "entries": 3},
}


def make(kind, key="", crawl="c", /, **fields):
    """Events of one kind, key and crawl are duplicates of each other."""
    common = {"id": event_id(kind.__name__, crawl, key), "crawl_id": crawl, "at": 1000.5}
    common |= {"url": SEED + key, "derivation": None if kind is Failure else crawl}
    known = {name: value for name, value in common.items() if name in kind.__struct_fields__}
    return kind(**(known | _DEFAULTS[kind] | fields))


def one_of_each(crawl="c"):
    return [make(kind, kind.__name__, crawl) for kind in _DEFAULTS]


def ask(storage, sql, *parameters):
    with connect(storage, sql) as connection:
        return connection.execute(sql, parameters).fetchall()
