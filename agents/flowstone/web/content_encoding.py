"""Undoes Content-Encoding, a bounded piece at a time.

curl could, but it passes a stream that stops half way as whole, and would inflate a bomb on the event loop.
"""

import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import pyarrow

PIECE = 1 << 17
MAX_LAYERS = 4
GZIP = b"\x1f\x8b\x08"

# Browsers ignore any other label, such as "utf-8" or "none".
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate", "br": "brotli", "zstd": "zstd"}


class Undecodable(Exception):
    pass


def codecs_of(content_encoding: str) -> list[str]:
    """The outermost first."""
    labels = (label.strip() for label in reversed(content_encoding.lower().split(",")))
    return [_CODECS[label] for label in labels if label in _CODECS][:MAX_LAYERS]


def decoded(file: IO[bytes], codecs: Sequence[str], is_text: bool) -> io.BufferedReader:
    """Reading it raises Undecodable, at the latest at its end, unless the stream is whole.

    `is_text` says that what it holds is no gzip file, so that a layer which no label names is undone too.
    """
    stream: io.BufferedReader = io.BufferedReader(_Pieces(iter(lambda: file.read(PIECE), b"")), PIECE)
    for layer in range(MAX_LAYERS):
        codec = codecs[layer] if layer < len(codecs) else None
        is_gzip = (codec or is_text) and stream.peek(1).startswith(GZIP)
        if layer and codec == "gzip" and not is_gzip:  # a header that was sent twice
            continue
        if not (codec or is_gzip):
            break
        stream = io.BufferedReader(_Pieces(_undone(stream, codec or "gzip")), PIECE)
    return stream


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._pieces, b""))
        piece, self._left = self._left[: len(buffer)], self._left[len(buffer) :]
        buffer[: len(piece)] = piece
        return len(piece)


def _undone(file: IO[bytes], codec: str) -> Iterator[bytes]:
    try:
        if codec in ("gzip", "deflate"):
            yield from _inflated(file)
        else:
            stream = pyarrow.CompressedInputStream(pyarrow.PythonFile(file, "r"), codec)
            while piece := stream.read(PIECE):
                yield piece
    except (zlib.error, OSError, pyarrow.ArrowException) as error:
        raise Undecodable from error


def _inflated(file: IO[bytes]) -> Iterator[bytes]:
    if not (data := file.read(PIECE)):
        raise Undecodable
    # "deflate" comes both with zlib's wrapper and without.
    is_gzip = data[:2] == GZIP[:2]
    wrapped = is_gzip or (data[0] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0)
    checksum = zlib.crc32 if is_gzip else zlib.adler32
    while True:
        stream = zlib.decompressobj(47 if wrapped else -15)
        check, size, tail = checksum(b""), 0, b""
        while not stream.eof:
            piece = stream.decompress(data, PIECE)
            if not (piece or data or stream.eof):
                trailer = struct.pack("<II", check, size % 2**32) if is_gzip else check.to_bytes(4)
                # A server that flushes and never finishes leaves no last block: only the page can tell.
                if _lacks_only(stream, trailer) or tail.rstrip().lower().endswith(b"</html>"):
                    return
                raise Undecodable
            yield piece
            check, size, tail = checksum(piece, check), size + len(piece), (tail + piece[-64:])[-64:]
            data = b"" if stream.eof else stream.unconsumed_tail or file.read(PIECE)
        data = stream.unused_data
        data += file.read(max(2 - len(data), 0))
        if not data.startswith(GZIP[:2]):  # another member, and not trailing rubbish
            return


def _lacks_only(stream: "zlib._Decompress", trailer: bytes) -> bool:
    """Whether the last block has ended, so that the trailer or the rest of it would close the stream."""
    for start in range(len(trailer)):
        trial = stream.copy()
        try:
            if not trial.decompress(trailer[start:]) and trial.eof:
                return True
        except zlib.error:
            continue
    return False
