"""The records of a ZIM file, shared by the writer and the reader. Numbers are little-endian."""

import struct
from typing import NamedTuple

MAGIC = 72173914
HEADER = struct.Struct("<IHH16sIIQQQQIIQ")
CHECKSUM_BYTES = 16
NO_ENTRY = 0xFFFFFFFF

# A directory entry is one of these, then its path and its title, each ending in a zero byte.
ITEM = struct.Struct("<HBcIII")  # media type, parameter length, namespace, revision, cluster, blob
REDIRECT = struct.Struct("<HBcII")  # REDIRECT_TYPE, parameter length, namespace, revision, target
REDIRECT_TYPE = 0xFFFF
FIRST_SPECIAL_TYPE = 0xFFFD

# A cluster is one of these bytes, then its blobs' offsets and its blobs, compressed together.
STORED, XZ, ZSTD = 1, 4, 5
EXTENDED = 0x10  # offsets take 8 bytes, not 4

CONTENT, METADATA, WELL_KNOWN, INDEXES = "C", "M", "W", "X"


class Header(NamedTuple):
    magic: int
    major: int
    minor: int
    uuid: bytes
    entries: int
    clusters: int
    paths_at: int
    titles_at: int
    clusters_at: int
    media_types_at: int
    main_page: int
    layout_page: int
    checksum_at: int


def numbers(code: str, values: list[int]) -> bytes:
    return struct.pack(f"<{len(values)}{code}", *values)
