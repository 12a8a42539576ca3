"""Turns a WARC, WACZ or ZIM file into the events of a crawl, and stores their bodies. Nothing is fetched."""

import hashlib
import io
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import msgspec

from flowstone.events.base import Event, event_id
from flowstone.events.errors import InputError
from flowstone.events.work import Start
from flowstone.exchange.batch import OPTIONS, ImportBatch
from flowstone.exchange.from_wacz import read_wacz
from flowstone.exchange.from_warc import WarcImport
from flowstone.exchange.from_zim import read_zim
from flowstone.extract.rules.pinning import pinned
from flowstone.storage.bodies import BodyStore
from flowstone.zim.layout import MAGIC
from flowstone.zim.split import files_of, open_joined


class Import:
    """Reading the file stores its bodies."""

    def __init__(self, path: Path, bodies: BodyStore) -> None:
        self._bodies, self._batch = bodies, ImportBatch(bodies)
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file.")
        try:
            file = open_joined(parts) if (parts := files_of(path)) != [path] else path.open("rb")
        except OSError as error:
            raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
        with file:
            _read(file, path, self._batch)
            file.seek(0)
            self._sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        self.notes = self._batch.notes  # on what was left out
        self._urls = self._batch.start_urls()
        if not self._urls:
            raise InputError(" ".join([*self.notes, f"{path} holds no whole page or file to import."]))

    def events(
        self,
        now: float,
        rules: Sequence[dict[str, Any] | str] = (),
        no_index: bool = False,
        no_robots_tags: bool = False,
        void: Collection[str] = (),
    ) -> list[Event]:
        """In order. The same bytes and choices give the same ids, unless the crawl's id is `void`."""
        choices = [True] * no_index + ["no_robots_tags"] * no_robots_tags
        crawl_id = f"import-{event_id(self._sha256, list(rules), *choices)[:16]}"
        while crawl_id in void:
            crawl_id = f"import-{event_id(crawl_id)[:16]}"
        options = msgspec.structs.replace(OPTIONS, no_index=no_index, no_robots_tags=no_robots_tags)
        start = Start(id=crawl_id, crawl_id=crawl_id, at=now, site="", urls=self._urls, options=options)
        start, used = pinned(start, rules, self._bodies)
        started, *facts = self._batch.facts(crawl_id, start.options, now)
        return [started, *used, *facts]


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
