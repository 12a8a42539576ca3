"""Files under one root, on any pyarrow filesystem. A file appears whole or not at all."""

import contextlib
import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from pyarrow import fs

from flowstone.events.errors import InputError, OutageError
from flowstone.storage.version import check_storage
from flowstone.storage.whole import Draft


class Storage:
    """Names are relative to the root and use "/". A missing file raises FileNotFoundError."""

    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self.is_local = "://" not in location
        if self.is_local:
            self.filesystem, self.root = fs.LocalFileSystem(), Path(location).as_posix()
        elif location.startswith("s3://"):
            with self._outages():
                self.filesystem, self.root = fs.FileSystem.from_uri(self.location)
        else:
            raise InputError(f"Storage {location} is neither a folder nor an s3:// URL.")
        check_storage(self)

    def path(self, name: str) -> str:
        """As the filesystem knows it."""
        return f"{self.root}/{name}"

    def address(self, name: str) -> str:
        """As a user would type it."""
        return self.path(name) if self.is_local else f"s3://{self.path(name)}"

    def exists(self, name: str) -> bool:
        with self._outages():
            return bool(self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound)

    def listing(self, folder: str, recursive: bool = False) -> list[fs.FileInfo]:
        with self._outages():
            selector = fs.FileSelector(self.path(folder), allow_not_found=True, recursive=recursive)
            return sorted(self.filesystem.get_file_info(selector), key=lambda info: str(info.path))

    def names(self, folder: str) -> list[str]:
        """Of all that is in a folder. It is far quicker than `listing`, which also gives sizes and times."""
        with contextlib.suppress(FileNotFoundError), self._outages():
            if self.is_local:
                return os.listdir(self.path(folder))
            return [info.base_name for info in self.listing(folder)]
        return []

    def open(self, name: str) -> BinaryIO:
        with self._outages():
            if self.is_local:  # pyarrow takes several times as long over a small file, or a missing one
                return open(self.path(name), "rb")
            return cast(BinaryIO, self.filesystem.open_input_file(self.path(name)))

    def read(self, name: str) -> bytes:
        with self.open(name) as file, self._outages():
            return file.read()

    def write(self, name: str, data: bytes, durable: bool = True) -> None:
        with self.create(name, durable) as file:
            file.write(data)

    @contextlib.contextmanager
    def create(self, name: str, durable: bool = True) -> Iterator[BinaryIO]:
        """A durable file is on the disk before this returns, and so outlasts a power cut."""
        path = self.path(name)
        with self._outages():
            if not self.is_local:
                # Closing an upload publishes it, even after an error, so it starts only once all is written.
                with tempfile.SpooledTemporaryFile(8 << 20) as spool:
                    yield cast(BinaryIO, spool)
                    spool.seek(0)
                    with self.filesystem.open_output_stream(path, compression=None) as stream:
                        shutil.copyfileobj(spool, stream, 1 << 20)
                return
            if not os.path.isdir(folder := os.path.dirname(path)):
                os.makedirs(self.root, 0o700, exist_ok=True)
                os.makedirs(folder, exist_ok=True)
            with Draft(folder) as draft:
                yield draft.file
                draft.publish(path, durable=durable)

    def sync(self) -> None:
        """Makes every file durable, at far less cost than one by one."""
        if not self.is_local:
            return
        if sys.platform == "linux":
            descriptor = os.open(self.root, os.O_RDONLY)
            ctypes.CDLL(None).syncfs(descriptor)
            os.close(descriptor)
        else:
            os.sync()

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._outages():
            self.filesystem.delete_file(self.path(name))

    def remove_if_empty(self, folder: str) -> None:
        if self.is_local:
            with contextlib.suppress(OSError):
                os.rmdir(self.path(folder))

    @contextlib.contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except OSError as error:
            raise OutageError(f"Storage {self.location} failed: {error.strerror or error}.") from error
