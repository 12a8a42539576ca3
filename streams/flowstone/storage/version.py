"""The format versions of a home, a storage and its tables. One that a later Flowstone wrote is refused.

A home or storage has its version in `format.json`, and is version 1 without it. The tables have theirs in
their folder's name. This imports no pyarrow, because every command checks its home.
"""

import contextlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from flowstone.events.errors import InputError

if TYPE_CHECKING:
    from flowstone.storage.files import Storage

VERSION = 1
TABLES_VERSION = 1
NAME = "format.json"
_STAMP = b'{"version": %d}\n' % VERSION


class _Format(msgspec.Struct):
    version: int


def check(place: str, read: Callable[[str], bytes], table_folders: Iterable[str]) -> None:
    """`read` gives a file of that place by name."""
    try:
        # A power cut can leave a new file empty.
        text = read(NAME).decode("utf-8-sig")
        version = msgspec.json.decode(text, type=_Format).version if text else 1
    except FileNotFoundError:
        version = 1
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{place}/{NAME} is damaged: {error}. Restore it from a backup.") from None
    _refuse_newer(place, version, VERSION)
    for folder in table_folders:
        if match := re.fullmatch(r"v([0-9]+)", folder):
            _refuse_newer(f"{place}/tables", int(match[1]), TABLES_VERSION)


def check_folder(folder: Path) -> None:
    # A folder that cannot be read is reported by whatever goes on to use it.
    with contextlib.suppress(OSError):
        check(
            str(folder), lambda name: (folder / name).read_bytes(), (p.name for p in folder.glob("tables/v*"))
        )


def check_storage(storage: "Storage") -> None:
    if storage.is_local:
        check_folder(Path(storage.root))
    else:
        check(storage.location, storage.read, (info.base_name for info in storage.listing("tables")))


def stamp_folder(folder: Path) -> None:
    with contextlib.suppress(OSError), (folder / NAME).open("xb") as file:
        file.write(_STAMP)


def stamp_storage(storage: "Storage") -> None:
    if not storage.exists(NAME):
        storage.write(NAME, _STAMP)


def _refuse_newer(place: str, found: int, known: int) -> None:
    if found > known:
        raise InputError(
            f"{place} has format version {found}, and this Flowstone reads up to {known}. Upgrade it."
        )
