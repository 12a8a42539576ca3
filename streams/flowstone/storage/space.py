"""Room on a local disk: how much is left, and what killed writers left behind."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import psutil

from flowstone.events.errors import OutageError

RESERVE = 64_000_000  # so that Kafka and the workers can still stop cleanly
SET_ASIDE = 16_000_000


def require_room(folder: str | Path, needed: int = RESERVE) -> None:
    """In bytes, on the folder's own volume: a large disk that is 95% full has plenty."""
    with contextlib.suppress(FileNotFoundError):
        if (free := shutil.disk_usage(folder).free) < needed:
            raise OutageError(
                f"The disk of {folder} is too full: {free / 1e6:,.1f} MB free, "
                f"{needed / 1e6:,.1f} MB needed. Free some space, and the same command carries on."
            )


def keep_reserve(home: Path) -> None:
    """Sets room aside, so that Kafka can start for `prune` on a disk that something else has filled."""
    with contextlib.suppress(OSError), (home / "reserve").open("xb") as file:
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), 0, SET_ASIDE)
        else:
            file.write(bytes(SET_ASIDE))


def spend_reserve(home: Path) -> None:
    with contextlib.suppress(OSError):
        if shutil.disk_usage(home).free < SET_ASIDE:
            (home / "reserve").unlink()


def remove_orphans(folder: Path, pattern: str) -> None:
    """Removes the matching files that no process of this machine has open."""
    with contextlib.suppress(OSError):
        orphans = set(folder.resolve().glob(pattern))
        for process in psutil.process_iter() if orphans else ():
            with contextlib.suppress(psutil.Error):
                orphans -= {Path(file.path) for file in process.open_files()}
        for orphan in orphans:
            orphan.unlink(missing_ok=True)
