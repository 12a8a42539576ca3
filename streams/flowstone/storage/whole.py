"""Writes a file of the user's, which is replaced only by a whole result."""

import contextlib
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from flowstone.events.errors import InputError


@contextlib.contextmanager
def whole_file(path: Path | None) -> Iterator[BinaryIO]:
    """None is standard output. A device or a pipe is written in place."""
    if path is None:
        # A buffer of our own leaves Python nothing to flush into a closed pipe at exit.
        with open(sys.stdout.fileno(), "wb", closefd=False) as out:
            yield out
    elif path.exists() and not path.is_file():
        with _create(path, path) as device:
            yield device
    else:
        final = path.resolve()
        partial = final.with_name(f".flowstone-{uuid.uuid4().hex[:12]}.tmp")
        file = _create(partial, path)
        try:
            with file:
                if final.exists():
                    shutil.copymode(final, partial)
                yield file
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)


def _create(path: Path, named: Path) -> BinaryIO:
    try:
        return path.open("wb")
    except OSError as error:
        raise InputError(f"Cannot write {named}: {error.strerror}.") from None


def sync_folder(folder: str | Path) -> None:
    """Makes a rename survive a power cut, where the file system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
