"""A ZIM file's bytes and its clusters, with every offset checked. Safe to share between threads."""

import bisect
import contextlib
import io
import itertools
import lzma
import re
import struct
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from pathlib import Path
from string import ascii_lowercase
from typing import Any, BinaryIO, NamedTuple

import zstandard

from flowstone.events.errors import InputError
from flowstone.zim.layout import EXTENDED, STORED, XZ, ZSTD

_MARK = b"Flowstone ZIM 1\n"
_TRAILER = struct.Struct(f"<QQ{len(_MARK)}s")
_SYSTEMS = {
    b"\x7fELF": "linux",
    b"MZ\x90\0": "windows",
    b"\xcf\xfa\xed\xfe": "macos",
    b"\xca\xfe\xba\xbe": "macos",  # a universal binary
}

_ENDING = re.compile(r"\.zim[a-z]{2}")

CHUNK = 1 << 18
CACHE_BYTES = 64 << 20
# A compressed cluster larger than this is decompressed anew, as a stream, for each read.
MAX_CACHED = 24 << 20
_MAX_XZ_MEMORY = 256 << 20

Span = Callable[[int, int], Iterator[bytes]]


def trailer(offset: int, size: int) -> bytes:
    return _TRAILER.pack(offset, size, _MARK)


def system_of(file: BinaryIO) -> str | None:
    """The system that the file is a program for, if it is one."""
    file.seek(0)
    return _SYSTEMS.get(file.read(4))


def locate(file: BinaryIO) -> tuple[int, int] | None:
    """The offset and size of the archive, if the file ends by naming one that fits in it."""
    end = file.seek(0, 2) - _TRAILER.size
    if end < 0:
        return None
    file.seek(end)
    offset, size, mark = _TRAILER.unpack(file.read(_TRAILER.size))
    return (offset, size) if mark == _MARK and offset + size <= end else None


def is_part(path: Path) -> bool:
    return bool(_ENDING.fullmatch(path.suffix))


def part_names(path: Path) -> Iterator[Path]:
    for letters in itertools.product(ascii_lowercase, repeat=2):
        yield path.with_suffix(".zim" + "".join(letters))


def files_of(path: Path) -> list[Path]:
    """Any part stands for all. So does NAME.zim where there is no such file, as in Kiwix."""
    if is_part(path) or (path.suffix == ".zim" and not path.exists()):
        parts = list(itertools.takewhile(Path.is_file, part_names(path)))
        return parts or [next(part_names(path)) if is_part(path) else path]
    return [path]


class Joined(io.RawIOBase):
    """Reads files as one. A read stops at the end of a file."""

    def __init__(self, paths: list[Path]) -> None:
        self._files: list[io.FileIO] = []
        with contextlib.ExitStack() as opened:
            self._files = [opened.enter_context(io.FileIO(path)) for path in paths]
            self._starts = list(itertools.accumulate((f.seek(0, 2) for f in self._files), initial=0))
            opened.pop_all()
        self.size, self._position = self._starts.pop(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        number = bisect.bisect(self._starts, self._position) - 1
        self._files[number].seek(self._position - self._starts[number])
        count = self._files[number].readinto(buffer) or 0
        self._position += count
        return count

    def close(self) -> None:
        for file in self._files:
            file.close()
        super().close()


def open_joined(paths: list[Path]) -> io.BufferedReader:
    # The buffer makes whole reads of those that cross parts. It is small, since most reads follow a seek.
    return io.BufferedReader(Joined(paths), 512)


class ZimError(InputError):
    """The file cannot be read as a ZIM archive."""


class Blob(NamedTuple):
    size: int
    start: int
    span: Span

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        stop = self.size if stop is None else min(stop, self.size)
        return self.span(self.start + start, self.start + stop) if start < stop else iter(())

    def read(self) -> bytes:
        return b"".join(self.chunks())


class Source:
    """Positions count from `offset`, where the archive starts. A packed executable names its own."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        try:
            self.files = files_of(path)
            self.path = path = self.files[0]
            if path.exists() and not path.is_file():
                raise ZimError(f"{path} is not a file.")
            self._file = open_joined(self.files)
        except OSError as error:
            raise ZimError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
        self.offset, self.size = offset, max(self._file.seek(0, 2) - offset, 0)
        if not offset and system_of(self._file):
            if not (place := locate(self._file)):
                self._file.close()
                raise ZimError(
                    f"{path} is truncated, or is a program that never held an archive. "
                    "Copy or download it again."
                )
            self.offset, self.size = place
        self._lock = threading.Lock()
        self._inflating = threading.Lock()
        self._cache: OrderedDict[int, bytes] = OrderedDict()
        self.cached_bytes = 0

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def corrupt(self, cause: str) -> ZimError:
        return ZimError(f"{self.path} is corrupt: {cause}. Copy, download or pack it again.")

    def truncated(self, shortfall: str) -> ZimError:
        if is_part(self.path):
            lacking = next((each for each in part_names(self.path) if each not in self.files), self.path)
            return ZimError(
                f"{self.path} starts a split archive, and {lacking.name} is missing or a part is cut short: "
                f"{shortfall}. Put all its parts in one folder."
            )
        return ZimError(f"{self.path} is truncated: {shortfall}. Copy or download it again.")

    def peek(self, position: int, most: int) -> bytes:
        """At least one byte."""
        data = b""
        if position < self.size:
            with self._lock:
                try:
                    self._file.seek(self.offset + position)
                    data = self._file.read(min(most, self.size - position))
                except OSError as error:
                    raise ZimError(f"Cannot read {self.path}: {error.strerror}.") from None
        if not data:
            raise self.corrupt("an offset points past its end")
        return data

    def span(self, start: int, stop: int) -> Iterator[bytes]:
        while start < stop:
            chunk = self.peek(start, min(CHUNK, stop - start))
            start += len(chunk)
            yield chunk

    def number(self, code: str, table: int, index: int) -> int:
        width = struct.calcsize(code)
        start = table + width * index
        return int.from_bytes(b"".join(self.span(start, start + width)), "little")

    def blob(self, cluster_at: int, number: int) -> Blob:
        kind = self.peek(cluster_at, 1)[0]
        width = 8 if kind & EXTENDED else 4
        span, size = self._cluster(cluster_at + 1, kind & 0x0F)

        def offset(index: int) -> int:
            return int.from_bytes(b"".join(span(width * index, width * (index + 1))), "little")

        first = offset(0)
        if (number + 2) * width > first:
            raise self.corrupt("an entry names a blob that its cluster lacks")
        start, stop = offset(number), offset(number + 1)
        if not first <= start <= stop or (size is not None and stop > size):
            raise self.corrupt("a blob lies outside its cluster")
        return Blob(stop - start, start, span)

    def _cluster(self, position: int, compression: int) -> tuple[Span, int | None]:
        """How to read the cluster's plain bytes, and the most there can be, where that is known."""
        if compression <= STORED:
            return lambda start, stop: self.span(position + start, position + stop), self.size - position
        if compression not in (XZ, ZSTD):
            raise ZimError(f"{self.path} uses compression {compression}: only xz and zstd can be read.")
        if data := self._cached(position, compression):
            return lambda start, stop: iter([data[start:stop]]), len(data)
        return lambda start, stop: self._slice(self._inflate(position, compression), start, stop), None

    def _cached(self, position: int, compression: int) -> bytes:
        """Empty for a cluster too large to keep. One thread inflates at a time, which bounds memory."""
        with self._inflating:
            if position in self._cache:
                self._cache.move_to_end(position)
                return self._cache[position]
            buffer = io.BytesIO()
            for chunk in self._inflate(position, compression):
                if buffer.tell() + buffer.write(chunk) > MAX_CACHED:
                    buffer = io.BytesIO()
                    break
            data = self._cache[position] = buffer.getvalue()
            self.cached_bytes += len(data)
            while self.cached_bytes > CACHE_BYTES:
                self.cached_bytes -= len(self._cache.popitem(last=False)[1])
            return data

    def _inflate(self, position: int, compression: int) -> Iterator[bytes]:
        """No length is recorded for a cluster: it ends where its compressed stream does."""
        try:
            yield from self._xz(position) if compression == XZ else self._zstd(position)
        except (lzma.LZMAError, zstandard.ZstdError) as error:
            raise self.corrupt(f"the cluster at byte {position - 1} is damaged ({error})") from None

    def _xz(self, position: int) -> Iterator[bytes]:
        decoder = lzma.LZMADecompressor(lzma.FORMAT_XZ, _MAX_XZ_MEMORY)
        while not decoder.eof:
            data = self.peek(position, CHUNK) if decoder.needs_input else b""
            position += len(data)
            yield decoder.decompress(data, CHUNK)

    def _zstd(self, position: int) -> Iterator[bytes]:
        decoder = zstandard.ZstdDecompressor().decompressobj()
        while not decoder.eof:
            data = memoryview(self.peek(position, CHUNK))
            position += len(data)
            # This decoder takes no output limit, and 4 bytes in can be 128 KiB out.
            for start in range(0, len(data), 512):
                yield decoder.decompress(data[start : start + 512])
                if decoder.eof:
                    break

    def _slice(self, chunks: Iterator[bytes], start: int, stop: int) -> Iterator[bytes]:
        position = 0
        for chunk in chunks:
            if part := chunk[max(start - position, 0) : stop - position]:
                yield part
            position += len(chunk)
            if position >= stop:
                return
        raise self.corrupt("a cluster ends before its blobs do")
