"""Joins a frozen viewer and a ZIM into one program: viewer, archive, seal, signpost, trailer.

PyInstaller's loader searches backwards from the file's end for the cookie that locates its package.
The signpost is such a cookie, so that search never enters the archive, whatever its size or content.
The seal has the SHA-256 of the viewer and the signpost, which the archive's own checksum does not cover.
"""

import hashlib
import io
import plistlib
import re
import shutil
import struct
import sys
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from flowstone.events.errors import InputError
from flowstone.storage.whole import Draft
from flowstone.viewer import freezer
from flowstone.viewer.running import title_of
from flowstone.zim import source
from flowstone.zim.reader import Reader

MAX_VIEWER = 256 << 20
# A cookie's distance from its package is a 32-bit number. Farther off, the package is repeated.
FARTHEST_COOKIE = (1 << 31) - 1

_SEAL = b"Flowstone seal 1"
_SEAL_BYTES = len(_SEAL) + 32
_MAGIC = b"MEI\x0c\x0b\x0a\x0b\x0e"
# Magic, package length, offset and length of the package's index, Python's version and library.
_COOKIE = struct.Struct("!8sIIII64s")


def write(system: str, program: Path, reader: Reader) -> list[Path]:
    """The files written beside `program`."""
    writer = {"linux": _desktop_entry, "macos": _bundle, "windows": _shortcut_icon}[system]
    return writer(program, title_of(reader) or program.stem, _icon(reader))


def _icon(reader: Reader) -> Image.Image | None:
    data = reader.metadata("Illustration_48x48@1") or b""
    try:
        return Image.open(io.BytesIO(data)).convert("RGBA")
    except (OSError, Image.DecompressionBombError):
        return None


def _beside(program: Path, suffix: str) -> Path:
    return program.with_name(re.sub(r"\.(?:run|exe)$", "", program.name) + suffix)


def _desktop_entry(program: Path, title: str, icon: Image.Image | None) -> list[Path]:
    # A program's own name may hold neither "=" nor "%", so the shell gets it as an argument.
    quoted = re.sub(r'["`$\\]', r"\\\g<0>", str(program.absolute())).replace("%", "%%")
    command = rf'/bin/sh -c "exec \"\$0\"" "{quoted}"'
    fields = {"Type": "Application", "Name": title, "Exec": command, "Terminal": "false"}
    entry, picture = _beside(program, ".desktop"), _beside(program, ".icon.png")
    if icon:
        icon.save(picture)
        fields["Icon"] = str(picture.absolute())
    escapes = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"})
    lines = "".join(f"{key}={value.translate(escapes)}\n" for key, value in fields.items())
    entry.write_bytes(f"[Desktop Entry]\n{lines}".encode(errors="surrogateescape"))
    entry.chmod(0o755)
    return [entry, picture] if icon else [entry]


def _bundle(program: Path, title: str, icon: Image.Image | None) -> list[Path]:
    bundle = _beside(program, ".app")
    contents = bundle / "Contents"
    for name in ("MacOS", "Resources"):
        (contents / name).mkdir(parents=True, exist_ok=True)
    # Its own copy, because a bundle gets dragged to Applications alone.
    shutil.copy(program, contents / "MacOS" / "viewer")
    info = {
        "CFBundleExecutable": "viewer",
        "CFBundleIdentifier": f"flowstone.archive.{re.sub(r'[^A-Za-z0-9]', '-', bundle.stem)}",
        "CFBundleName": title,
        "CFBundlePackageType": "APPL",
        "LSUIElement": True,  # it has no window, so its Dock icon would bounce for ever
    }
    if icon:
        icon.save(contents / "Resources" / "icon.icns")
        info["CFBundleIconFile"] = "icon.icns"
    (contents / "Info.plist").write_bytes(plistlib.dumps(info))
    return [bundle]


def _shortcut_icon(program: Path, title: str, icon: Image.Image | None) -> list[Path]:
    """Windows starts an .exe as it is, and a shortcut needs paths known only on that machine."""
    if not icon:
        return []
    icon.save(picture := _beside(program, ".ico"))
    return [picture]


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
                signpost = _signpost(viewer, out.tell() + _SEAL_BYTES)
                out.write(_SEAL + hashlib.sha256(viewer.program + signpost).digest() + signpost)
                out.write(source.trailer(len(viewer.program), size))
                draft.publish(target)
            return [target, *(write(viewer.system, target, reader) if app else [])]
        except OSError as error:
            raise InputError(f"Cannot write {error.filename2 or target}: {error.strerror}.") from None


def verify(path: Path) -> None:
    """Raises InputError if the file is an executable whose program is damaged."""
    with path.open("rb") as file:
        if not (found := source.locate(file)):
            return
        file.seek(sum(found))
        rest = file.read(MAX_VIEWER).removesuffix(source.trailer(*found))
        file.seek(0)
        program = file.read(min(found[0], MAX_VIEWER))
    seal, signpost = rest[:_SEAL_BYTES], rest[_SEAL_BYTES:]
    is_unsealed = len(rest) == _COOKIE.size or (_SEAL not in seal and rest in program)  # an earlier release's
    if not is_unsealed and seal != _SEAL + hashlib.sha256(program + signpost).digest():
        raise InputError(f"{path} is damaged: its program does not match its checksum. Pack it again.")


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
            system = source.system_of(file)
            size, _ = source.locate(file) or (path.stat().st_size, 0)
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
