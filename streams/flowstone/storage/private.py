"""Folders and files that only their owner can open."""

import contextlib
import os
import stat
from pathlib import Path

from flowstone.events.errors import InputError


def close_home(home: Path) -> None:
    """Takes an existing home's permissions away from everyone but its owner."""
    # One that is missing, read-only or another user's is reported by whatever goes on to write to it.
    with contextlib.suppress(OSError):
        mode = home.stat().st_mode
        if stat.S_ISDIR(mode) and mode & 0o077:
            if mode & stat.S_ISVTX:  # As root, this would lock everybody out of /tmp.
                raise InputError(f"FLOWSTONE_HOME={home} is shared by all users. Name a folder inside it.")
            home.chmod(stat.S_IMODE(mode) & ~0o077)


def write_private(path: Path, data: bytes) -> None:
    """The file appears whole, and nobody else can ever have had it open."""
    partial = path.with_name(f"{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        partial.touch(0o600, exist_ok=False)
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
