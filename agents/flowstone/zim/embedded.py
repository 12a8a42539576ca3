"""A ZIM inside a program: the file's last bytes say where it starts, and how long it is."""

import struct
from typing import BinaryIO

_MARK = b"Flowstone ZIM 1\n"
_TRAILER = struct.Struct(f"<QQ{len(_MARK)}s")
_SYSTEMS = {
    b"\x7fELF": "linux",
    b"MZ\x90\0": "windows",
    b"\xcf\xfa\xed\xfe": "macos",
    b"\xca\xfe\xba\xbe": "macos",  # a universal binary
}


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
