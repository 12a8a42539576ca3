"""Turns a WARC, WACZ or ZIM file into the events of a crawl, and stores their bodies. Nothing is fetched."""

import contextlib
import hashlib
import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, cast

import msgspec

from flowstone.events.base import Event, event_id
from flowstone.events.errors import InputError
from flowstone.events.work import Start
from flowstone.exchange.batch import OPTIONS, ImportBatch, web_url
from flowstone.exchange.from_warc import WarcImport
from flowstone.exchange.from_zim import read_zim
from flowstone.extract.rules.rulebook import pinned
from flowstone.storage.bodies import BodyStore
from flowstone.zim.layout import MAGIC
from flowstone.zim.source import files_of, open_joined

MAX_DEPTH = 3

_PAGES = "pages/pages.jsonl"


class _Manifest(msgspec.Struct, rename="camel"):
    main_page_url: str | None = None


class _ListedPage(msgspec.Struct):
    url: str = ""
    seed: bool = False


def read_wacz(file: IO[bytes], name: str, warcs: WarcImport, batch: ImportBatch, depth: int = 1) -> None:
    if depth > MAX_DEPTH:
        raise InputError(
            f"{name} is nested in more than {MAX_DEPTH - 1} WACZ files. Unzip it, then import it."
        )
    try:
        with zipfile.ZipFile(file) as package:
            members = sorted(filter(_is_archive, package.namelist()))
            if not members:
                raise InputError(f"{name} is a ZIP file with no WARC or WACZ in it, so it is not a WACZ.")
            known = len(batch.seeds)
            for member in members:
                if member.lower().endswith(".wacz"):
                    with _unzipped(package, member) as inner:
                        read_wacz(inner, f"{member} in {name}", warcs, batch, depth + 1)
                else:
                    with package.open(member) as warc:
                        warcs.read(cast(io.BufferedIOBase, warc), f"{member} in {name}")
            if len(batch.seeds) == known:
                batch.seeds += filter(None, map(web_url, _seeds(package)))
    # zipfile raises RuntimeError for a password, and for a compression that it lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, msgspec.DecodeError) as error:
        raise InputError(f"{name} is truncated or damaged ({error}). Copy or download it again.") from None


def _is_archive(member: str) -> bool:
    """macOS zips each file with a twin for its attributes."""
    return member.lower().endswith((".warc", ".warc.gz", ".wacz")) and not member.startswith("__MACOSX/")


@contextlib.contextmanager
def _unzipped(package: zipfile.ZipFile, member: str) -> Iterator[IO[bytes]]:
    """On disk, since each seek backwards in a member would read it again from its start."""
    with tempfile.TemporaryFile() as copy, package.open(member) as source:
        try:
            shutil.copyfileobj(source, copy)
            copy.flush()
        except OSError as error:
            raise InputError(
                f"Cannot unzip {member} into {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for it."
            ) from None
        yield copy


def _seeds(package: zipfile.ZipFile) -> list[str]:
    """The main page, or else the pages that are marked as seeds, which is all that Browsertrix records."""
    names = package.namelist()
    if "datapackage.json" in names:
        manifest = msgspec.json.decode(package.read("datapackage.json"), type=_Manifest)
        if manifest.main_page_url:
            return [manifest.main_page_url]
    seeds = []
    if _PAGES in names:
        with package.open(_PAGES) as lines:
            for line in lines:
                with contextlib.suppress(msgspec.DecodeError):  # the list is no part of what was recorded
                    if (page := msgspec.json.decode(line, type=_ListedPage)).seed:
                        seeds.append(page.url)
    return seeds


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
