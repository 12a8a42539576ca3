"""Body stores for one pack. They write to a temporary folder, so the user's store is only ever read."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from flowstone.events.errors import FlowstoneError
from flowstone.storage.bodies import CHUNK, BodyStore
from flowstone.storage.files import Storage


class Overlay(BodyStore):
    """Has the bodies of `below` too."""

    def __init__(self, scratch: Path, below: BodyStore) -> None:
        super().__init__(Storage(str(scratch)))
        self._below = below

    def has(self, sha256: str) -> bool:
        return super().has(sha256) or self._below.has(sha256)

    def chunks(self, sha256: str) -> Iterator[bytes]:
        return super().chunks(sha256) if super().has(sha256) else self._below.chunks(sha256)


class FileBodies(BodyStore):
    """Also reads files where they lie, so that a video is neither copied nor held in memory."""

    def __init__(self, scratch: Path) -> None:
        super().__init__(Storage(str(scratch)))
        self._files: dict[str, Path] = {}

    def lend(self, path: Path) -> str:
        """The name under which the file can be read. It is no hash of the content, and reaches no archive."""
        name = hashlib.sha256(b"\0file\0" + os.fsencode(path)).hexdigest()
        self._files[name] = path
        return name

    def chunks(self, sha256: str) -> Iterator[bytes]:
        return _read(self._files[sha256]) if sha256 in self._files else super().chunks(sha256)


def _read(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK):
                yield chunk
    except OSError as error:
        raise FlowstoneError(f"Cannot read {path}: {error.strerror}.") from None
