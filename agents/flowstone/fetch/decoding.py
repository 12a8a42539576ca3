"""Undoes Content-Encoding, a bounded piece at a time.

curl could, but it passes a stream that stops half way as whole, and would inflate a bomb on the event loop.
"""

import zlib
from collections.abc import Iterator
from typing import IO

import pyarrow

PIECE = 1 << 17

# Browsers ignore any other label, such as "utf-8" or "none".
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate", "br": "brotli", "zstd": "zstd"}


class Undecodable(Exception):
    pass


def codec_of(content_encoding: str) -> str | None:
    """Where several are listed, the outermost."""
    return _CODECS.get(content_encoding.rpartition(",")[2].strip().lower())


def decoded(file: IO[bytes], codec: str) -> Iterator[bytes]:
    """Raises Undecodable, at the latest after the last piece, unless the stream is whole."""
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
    data = file.read(PIECE)
    # "deflate" comes both with zlib's wrapper and without.
    wrapped = data[:2] == b"\x1f\x8b" or (data[0] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0)
    while True:
        stream = zlib.decompressobj(47 if wrapped else -15)
        while not stream.eof:
            piece = stream.decompress(data, PIECE)
            if not (piece or data or stream.eof):
                raise Undecodable
            yield piece
            data = b"" if stream.eof else stream.unconsumed_tail or file.read(PIECE)
        data = stream.unused_data
        data += file.read(max(2 - len(data), 0))
        if not data.startswith(b"\x1f\x8b"):  # another member, and not trailing rubbish
            return
