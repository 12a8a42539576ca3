"""Yields the whole records of a WARC file, and says where the file stops being one."""

import contextlib
import gzip
import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed

from flowstone.storage.bodies import CHUNK


class Damaged(Exception):
    """The records yielded so far were whole."""


class Record(NamedTuple):
    fields: dict[str, str]  # by name in lower case
    block: IO[bytes]  # valid until the next record


class _Stream:
    """Unzips for warcio, which refuses a file that is one gzip member and overlooks one that is cut short."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        is_zipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        self._file = gzip.GzipFile(fileobj=file) if is_zipped else file
        self.is_broken = False

    def read(self, size: int) -> bytes:
        try:
            return b"" if self.is_broken else self._file.read1(size)
        except (EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile):
            self.is_broken = True
            return b""


def records(file: io.BufferedIOBase) -> Iterator[Record]:
    stream, count = _Stream(file), 0
    is_whole = False
    # warcio raises AttributeError for a record that is cut off before its target URI.
    with contextlib.suppress(ArchiveLoadFailed, AttributeError):
        for record in ArchiveIterator(stream, no_record_parse=True):
            fields = {name.lower(): value for name, value in record.rec_headers.headers}
            if record.format != "warc" or not fields.get("content-length", "").isdecimal():
                break
            with tempfile.SpooledTemporaryFile(8 * CHUNK) as block:
                shutil.copyfileobj(record.raw_stream, block, CHUNK)
                if block.tell() != record.length:
                    break
                block.seek(0)
                yield Record(fields, block)
            count += 1
        else:
            is_whole = not stream.is_broken
    if not is_whole:
        raise Damaged(f"is truncated or damaged after {count:,} records" if count else "holds no WARC record")
