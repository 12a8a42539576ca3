"""Reads the WARC files of a WACZ, or of the WACZs inside it: Browsertrix gives a collection that way."""

import contextlib
import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, cast

import msgspec

from flowstone.events.errors import InputError
from flowstone.exchange.batch import ImportBatch, web_url
from flowstone.exchange.from_warc import WarcImport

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
