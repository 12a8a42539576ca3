"""Joins a frozen viewer and a ZIM into one program: viewer, archive, signpost, trailer.

PyInstaller's loader searches backwards from the file's end for the cookie that locates its package.
The signpost is such a cookie, so that search never enters the archive, whatever its size or content.
"""

import struct
import sys
from pathlib import Path
from typing import NamedTuple

from flowstone.events.errors import InputError
from flowstone.storage.whole import Draft
from flowstone.viewer import freezer, launchers
from flowstone.zim import embedded
from flowstone.zim.reader import Reader

MAX_VIEWER = 256 << 20
# A cookie's distance from its package is a 32-bit number. Farther off, the package is repeated.
FARTHEST_COOKIE = (1 << 31) - 1

_MAGIC = b"MEI\x0c\x0b\x0a\x0b\x0e"
# Magic, package length, offset and length of the package's index, Python's version and library.
_COOKIE = struct.Struct("!8sIIII64s")


class _Base(NamedTuple):
    system: str
    program: bytes
    package_at: int
    cookie_at: int


def check(base: Path | None) -> None:
    """Raises what `build` would about its base."""
    if base:
        _load(base)
    else:
        freezer.check()


def default_name(stem: str, base: Path | None) -> str:
    # A bare host name will not do: "example.org" reads as a document, "example.com" as a DOS program.
    windows = _load(base).system == "windows" if base else sys.platform == "win32"
    return f"{stem}.exe" if windows else f"{stem}.run"


def build(archive: Path, target: Path, *, base: Path | None, app: bool) -> list[Path]:
    """The files written, `target` first. An earlier `target` stays until the new one is whole."""
    with Reader(archive) as reader:
        viewer = _load(base or freezer.viewer())
        size = reader.source.size
        try:
            with Draft(target.parent, 0o777) as draft:
                out = draft.file
                out.write(viewer.program)
                out.writelines(reader.source.span(0, size))
                out.write(_signpost(viewer, out.tell()))
                out.write(embedded.trailer(len(viewer.program), size))
                draft.publish(target)
            return [target, *(launchers.write(viewer.system, target, reader) if app else [])]
        except OSError as error:
            raise InputError(f"Cannot write {error.filename2 or target}: {error.strerror}.") from None


def _signpost(viewer: _Base, position: int) -> bytes:
    length = position + _COOKIE.size - viewer.package_at
    if length > FARTHEST_COOKIE:
        return viewer.program[viewer.package_at : viewer.cookie_at + _COOKIE.size]
    _, _, *rest = _COOKIE.unpack_from(viewer.program, viewer.cookie_at)
    return _COOKIE.pack(_MAGIC, length, *rest)


def _load(path: Path) -> _Base:
    """The viewer in a file, without the archive that it may carry."""
    refusal = InputError(
        f"{path} is not a Flowstone viewer, or is truncated. "
        "--base takes a file made by `flowstone pack --format executable`."
    )
    try:
        if path.exists() and not path.is_file():
            raise refusal
        with path.open("rb") as file:
            system = embedded.system_of(file)
            size, _ = embedded.locate(file) or (path.stat().st_size, 0)
            if not system or size > MAX_VIEWER:
                raise refusal
            file.seek(0)
            program = file.read(size)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    cookie_at = program.rfind(_MAGIC)
    if not 0 <= cookie_at <= len(program) - _COOKIE.size:
        raise refusal
    _, length, index_at, index_size, *_ = _COOKIE.unpack_from(program, cookie_at)
    package_at = cookie_at + _COOKIE.size - length
    index = program[package_at + index_at : package_at + index_at + index_size]
    if package_at < 0 or freezer.SCRIPT.encode() + b"\0" not in index:
        raise refusal
    return _Base(system, program, package_at, cookie_at)
