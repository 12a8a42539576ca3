"""Groups bodies into clusters and writes them. The bytes depend on the bodies and their order alone."""

import hashlib
import itertools
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import zstandard

from flowstone.zim.layout import EXTENDED, STORED, ZSTD, numbers

CLUSTER_BYTES = 2 << 20
# A larger body goes straight to the file, uncompressed, which also lets a reader seek in it.
MAX_HELD = 16 << 20
MAX_OFFSET = 0xFFFFFFFF
_LONE_HEAD = 1 + 2 * 8


class Place(NamedTuple):
    cluster: int  # counted as clusters are begun, which is not the order in which they fill up
    blob: int


@dataclass
class _Filling:
    number: int
    blobs: list[bytes] = field(default_factory=list)
    size: int = 0


class Clusters:
    """Once `flush` has returned, `offsets` says where each cluster starts, and `final` gives its number.

    Those numbers follow the file's order, because Kiwix JS takes the next offset for a cluster's end.
    """

    def __init__(self, file: BinaryIO, level: int, threads: int) -> None:
        self.offsets: list[int] = []
        self._numbers: dict[int, int] = {}
        self._begun = itertools.count()
        self._file = file
        self._level = level
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, "zim")
        self._filling: dict[bool, _Filling] = {}
        self._sealed: deque[tuple[int, Future[bytes]]] = deque()
        self._places: dict[tuple[bytes, bool], Place] = {}

    def add(self, chunks: Iterable[bytes], compress: bool) -> tuple[Place, bytes]:
        """Gives the body's place and its SHA-256. A body that is already there is not stored again."""
        rest = iter(chunks)
        held, size = [], 0
        for chunk in rest:
            held.append(chunk)
            size += len(chunk)
            if size > MAX_HELD:
                return self._stream(itertools.chain(held, rest))
        body = b"".join(held)
        digest = hashlib.sha256(body).digest()
        # Indexes must lie uncompressed, so only a body that may be compressed can take either place.
        place = self._places.get((digest, False)) or self._places.get((digest, compress))
        if not place:
            place = self._places[digest, compress] = self._hold(body, compress)
        return place, digest

    def flush(self) -> None:
        for compress in sorted(self._filling):
            self._seal(compress)
        self._drain(0)

    def final(self, place: Place) -> tuple[int, int]:
        return self._numbers[place.cluster], place.blob

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _hold(self, body: bytes, compress: bool) -> Place:
        if compress in self._filling and self._filling[compress].size + len(body) > CLUSTER_BYTES:
            self._seal(compress)
        if compress not in self._filling:
            self._filling[compress] = _Filling(next(self._begun))
        cluster = self._filling[compress]
        cluster.blobs.append(body)
        cluster.size += len(body) + 4
        return Place(cluster.number, len(cluster.blobs) - 1)

    def _seal(self, compress: bool) -> None:
        cluster = self._filling.pop(compress)
        encoded = self._pool.submit(_encode, cluster.blobs, self._level if compress else None)
        self._sealed.append((cluster.number, encoded))
        self._drain(2 * self._threads)

    def _drain(self, keep: int) -> None:
        while len(self._sealed) > keep:
            number, encoded = self._sealed.popleft()
            self._enter(number, self._file.tell())
            self._file.write(encoded.result())

    def _enter(self, number: int, offset: int) -> None:
        self._numbers[number] = len(self.offsets)
        self.offsets.append(offset)

    def _stream(self, chunks: Iterable[bytes]) -> tuple[Place, bytes]:
        # Otherwise the order in the file would depend on how many clusters the pool may keep.
        self._drain(0)
        file, start = self._file, self._file.tell()
        file.write(bytes(_LONE_HEAD))
        sha256, size = hashlib.sha256(), 0
        for chunk in chunks:
            sha256.update(chunk)
            size += file.write(chunk)
        digest = sha256.digest()
        if place := self._places.get((digest, False)):
            file.truncate(file.seek(start))
            return place, digest
        # Some readers know no extended clusters, so the short head is used wherever it will do.
        if 8 + size > MAX_OFFSET:
            head = bytes([STORED | EXTENDED]) + numbers("Q", [16, 16 + size])
        else:
            head = bytes([STORED]) + numbers("I", [8, 8 + size])
        place = self._places[digest, False] = Place(next(self._begun), 0)
        self._enter(place.cluster, file.seek(start + _LONE_HEAD - len(head)))
        file.write(head)
        file.seek(start + _LONE_HEAD + size)
        return place, digest


def _encode(blobs: list[bytes], level: int | None) -> bytes:
    offsets = itertools.accumulate(map(len, blobs), initial=4 * (len(blobs) + 1))
    parts = [numbers("I", list(offsets)), *blobs]
    if level is None:
        return b"".join([bytes([STORED]), *parts])
    # The frame's checksum lets a reader notice damage without reading the whole file.
    compressor = zstandard.ZstdCompressor(level, write_checksum=True)
    return bytes([ZSTD]) + compressor.compress(b"".join(parts))
