"""Which bodies the crawls use, read from the parts so that every derivation counts."""

import contextlib
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.derived import Document
from flowstone.events.facts import Asset, Page
from flowstone.materialize import shared
from flowstone.materialize.parts import ROOT, batches, corrupt, crawl_folder, list_parts, type_folder
from flowstone.storage.files import Storage

SHA256 = re.compile(r"[0-9a-f]{64}")
KEPT = "kept"  # an empty file here, named by a body's hash, keeps that body

_CONTENT: dict[type[Event], list[str]] = {
    Page: ["sha256", "rendered_sha256", "patch_sha256"],
    Asset: ["sha256"],
    Document: ["sha256", "slots_sha256"],
}
# Where rulebooks, rule definitions and fingerprints are named.
_RULES = {
    "crawl_started": ["options"],
    "crawl_replayed": ["options"],
    "page": ["rulebook"],
    "lesson": ["value"],
}


def bodies_of(storage: Storage, crawl_id: str) -> Iterator[str]:
    for kind, columns in _CONTENT.items():
        yield from _hashes(storage, crawl_folder(codec.tag(kind), crawl_id), columns)
        for name in shared.candidates(storage, codec.tag(kind), crawl_id):
            with contextlib.suppress(FileNotFoundError):
                if (table := shared.rows_of(storage, name, crawl_id, columns)) is not None:
                    yield from _named(table)


def bodies_outside(storage: Storage, crawl_ids: Iterable[str]) -> Iterator[str]:
    """Those that anything but these crawls' content uses."""
    crawl_ids = set(crawl_ids)
    for kind, columns in _CONTENT.items():
        folder = type_folder(codec.tag(kind))
        theirs = {crawl_folder(codec.tag(kind), crawl_id) for crawl_id in crawl_ids}
        for other in {f"{folder}/{info.base_name}" for info in storage.listing(folder) if not info.is_file}:
            if other not in theirs:
                yield from _hashes(storage, other, columns, crawl_ids)
    for tag, columns in _RULES.items():
        yield from _hashes(storage, f"{ROOT}/{tag}", columns)
    yield from (info.base_name for info in storage.listing(KEPT))


def difference(these: Iterable[str], those: Iterable[str], size: int) -> Iterator[list[str]]:
    """In batches. The set lives in a temporary file, since it may not fit in memory."""
    with contextlib.closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE body (sha256 TEXT PRIMARY KEY) WITHOUT ROWID")
        if database.executemany("INSERT OR IGNORE INTO body VALUES (?)", zip(these)).rowcount > 0:
            database.executemany("DELETE FROM body WHERE sha256 = ?", zip(those))
        left = database.execute("SELECT sha256 FROM body")
        while rows := left.fetchmany(size):
            yield [sha256 for (sha256,) in rows]


def _hashes(
    storage: Storage, folder: str, columns: list[str], without: Collection[str] = ()
) -> Iterator[str]:
    done: set[str] = set()
    # Listed until nothing is new, because a part may be merged into another meanwhile.
    while names := set(list_parts(storage, folder)) - done:
        for name in names:
            try:
                with storage.open(name) as file:
                    for batch in batches(file, [*columns, "crawl_id"]):
                        kept = [each not in without for each in batch["crawl_id"].to_pylist()]
                        yield from _named(batch.filter(kept).drop_columns("crawl_id"))
            except FileNotFoundError:
                continue
            except (pa.ArrowException, OSError) as error:
                raise corrupt(storage, name, error) from None
        done |= names


def _named(rows: pa.Table | pa.RecordBatch) -> Iterator[str]:
    for column in rows.columns:
        for text in column.drop_null().unique().to_pylist():
            yield from SHA256.findall(text)
