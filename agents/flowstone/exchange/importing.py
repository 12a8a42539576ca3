"""Turns a WARC, WACZ or ZIM file into the events of a crawl, and stores their bodies. Nothing is fetched."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from flowstone.events.base import Event, event_id
from flowstone.events.errors import InputError
from flowstone.events.facts import CrawlDeleted
from flowstone.events.work import Start
from flowstone.exchange.batch import OPTIONS, ImportBatch
from flowstone.exchange.from_wacz import read_wacz
from flowstone.exchange.from_warc import WarcImport
from flowstone.exchange.from_zim import read_zim
from flowstone.extract.rules.pinning import pinned
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.bodies import BodyStore
from flowstone.zim.layout import MAGIC
from flowstone.zim.split import files_of, open_joined


class Imported(NamedTuple):
    crawl_id: str
    events: list[Event]  # in the order of publishing
    notes: list[str]  # on what was left out


def read_crawl(
    path: Path,
    bodies: BodyStore,
    now: float,
    rules: Sequence[dict[str, Any]] = (),
    no_index: bool = False,
    no_robots_tags: bool = False,
) -> Imported:
    """The same bytes with the same choices give the same ids, so importing them again doubles nothing."""
    batch = ImportBatch(bodies)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file.")
    try:
        file = open_joined(parts) if (parts := files_of(path)) != [path] else path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
    with file:
        _read(file, path, batch)
        file.seek(0)
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    urls = batch.start_urls()
    if not urls:
        raise InputError(" ".join([*batch.notes, f"{path} holds no whole page or file to import."]))
    choices = [True] * no_index + ["no_robots_tags"] * no_robots_tags
    crawl_id = f"import-{event_id(sha256, list(rules), *choices)[:16]}"
    while CrawlReader(bodies.storage, crawl_id).events(CrawlDeleted):  # A deleted id stays hidden.
        crawl_id = f"import-{event_id(crawl_id)[:16]}"
    options = msgspec.structs.replace(OPTIONS, no_index=no_index, no_robots_tags=no_robots_tags)
    start = Start(id=crawl_id, crawl_id=crawl_id, at=now, site="", urls=urls, options=options)
    start, used = pinned(start, rules, bodies)
    started, *facts = batch.facts(crawl_id, start.options, now)
    return Imported(crawl_id, [started, *used, *facts], batch.notes)


def _read(file: io.BufferedReader, path: Path, batch: ImportBatch) -> None:
    head = file.read(4)
    file.seek(0)
    if int.from_bytes(head, "little") == MAGIC:
        read_zim(path, batch)
        return
    warcs = WarcImport(batch)
    if head.startswith(b"PK"):
        read_wacz(file, str(path), warcs, batch)
    elif head.startswith((b"WARC", b"\x1f\x8b")):
        warcs.read(file, str(path))
    else:
        raise InputError(f"{path} is not a WARC, WACZ or ZIM file.")
    warcs.finish()
