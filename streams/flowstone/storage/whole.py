"""Write, then rename: a file or folder appears whole or not at all, and an earlier one stays until then."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from flowstone.events.errors import InputError

PRIVATE = 0o600


class Draft:
    """A hidden file in `folder`, which has `mode` from the start. Unless published, it goes with its `with`.

    A killed writer leaves it behind, for `space.remove_orphans`.
    """

    def __init__(self, folder: str | Path, mode: int = 0o666) -> None:
        self.path = hidden_name(folder, "tmp")
        self.file = open(self.path, "x+b", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):  # a full disk fails again on closing
            self.file.close()
        self.path.unlink(missing_ok=True)

    def publish(self, target: str | Path, *, durable: bool = False) -> None:
        """A durable file outlasts a power cut. A symbolic link at `target` is replaced, not followed."""
        if durable:
            self.file.flush()
            os.fsync(self.file.fileno())
        self.file.close()
        os.replace(self.path, target)
        if durable:
            with contextlib.suppress(OSError):  # not every file system can sync a folder
                descriptor = os.open(os.path.dirname(target) or ".", os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)


def hidden_name(folder: str | Path, ending: str) -> Path:
    return Path(folder, f".flowstone-{os.urandom(6).hex()}.{ending}")


def write_whole(path: Path, data: bytes, mode: int = 0o666, *, durable: bool = False) -> None:
    with Draft(path.parent, mode) as draft:
        draft.file.write(data)
        draft.publish(path, durable=durable)


@contextlib.contextmanager
def whole_file(path: Path | None) -> Iterator[BinaryIO]:
    """For a file that the user names, which keeps its mode, and any link to it. None is standard output."""
    if path is None:
        # A buffer of our own leaves Python nothing to flush into a closed pipe at exit.
        with open(sys.stdout.fileno(), "wb", closefd=False) as out:
            yield out
    elif path.exists() and not path.is_file():  # a device or a pipe
        with _creating(path):
            device = path.open("wb")
        with device:
            yield device
    else:
        final = path.resolve()
        with _creating(path):
            draft = Draft(final.parent)
        with draft:
            if final.exists():
                shutil.copymode(final, draft.path)
            yield draft.file
            draft.publish(final)


@contextlib.contextmanager
def whole_folder(target: Path) -> Iterator[Path]:
    """A folder that holds anything is never replaced."""
    final = target.resolve()
    if final.exists() and (not final.is_dir() or any(final.iterdir())):
        raise InputError(f"{target} exists and is not an empty folder. Remove it, or choose another name.")
    draft = hidden_name(final.parent, "folder")
    with _creating(target):
        draft.mkdir()
    try:
        yield draft
        if final.exists():
            # Filled in place, since it may be a shell's working directory.
            for child in list(draft.iterdir()):
                child.rename(final / child.name)
        else:
            draft.rename(final)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextlib.contextmanager
def _creating(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
