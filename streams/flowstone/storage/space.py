"""Room on a local disk: how much is left, and what killed writers left behind."""

import contextlib
import shutil
from pathlib import Path

import psutil

from flowstone.events.errors import OutageError

RESERVE = 64_000_000  # so that Kafka and the workers can still stop cleanly


def require_room(folder: str | Path, needed: int = RESERVE) -> None:
    """In bytes, on the folder's own volume: a large disk that is 95% full has plenty."""
    with contextlib.suppress(FileNotFoundError):
        if (free := shutil.disk_usage(folder).free) < needed:
            raise OutageError(
                f"The disk of {folder} is too full: {free / 1e6:,.1f} MB free, "
                f"{needed / 1e6:,.1f} MB needed. Free some space, and the same command carries on."
            )


def remove_orphans(folder: Path, pattern: str) -> None:
    """Removes the matching files that no process of this machine has open."""
    with contextlib.suppress(OSError):
        orphans = set(folder.resolve().glob(pattern))
        for process in psutil.process_iter() if orphans else ():
            with contextlib.suppress(psutil.Error):
                orphans -= {Path(file.path) for file in process.open_files()}
        for orphan in orphans:
            orphan.unlink(missing_ok=True)
