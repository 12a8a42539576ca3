"""Writes a ZIM file (format 6.1) as a stream. The same calls give the same bytes.

The file is the header, the media types, the clusters, the directory, three pointer lists and an MD5.
Memory holds the directory and a few clusters. The target appears whole, in `finish`, or not at all.
"""

import contextlib
import errno
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.storage.whole import Draft
from flowstone.zim import layout
from flowstone.zim.clusters import Clusters, Place
from flowstone.zim.layout import CONTENT, INDEXES, WELL_KNOWN, numbers

LEVEL = 9
MAX_THREADS = 16

_LISTING_TYPE = "application/octet-stream+zimlisting"
_LISTING = (INDEXES, "listing/titleOrdered/v1")
_MAIN_PAGE = (WELL_KNOWN, "mainPage")
_COMPRESSED = re.compile(
    r"image/(?:png|apng|jpeg|gif|webp|avif|heic|jxl)|video/|audio/(?!(?:x-)?wav)|.*woff|.*\+zip"
    r"|application/(?:x-)?(?:g?zip|bzip2|xz|zstd|7z|rar|ogg|java-archive|vnd\.(?:rar|openxml|oasis))"
    r"|application/octet-stream\+"  # listings and search indexes, which readers use in place
)


class Written(NamedTuple):
    entries: int
    bytes: int
    sha256: str


class _Entry(NamedTuple):
    title: str
    front: bool
    media_type: int
    target: Place | str


class Writer:
    """Use in a `with` block. The media types come first in the file, so they are named in advance."""

    def __init__(
        self, target: Path, media_types: Iterable[str], *, level: int = LEVEL, threads: int | None = None
    ) -> None:
        self._target = target
        self._types = {name: number for number, name in enumerate(sorted({*media_types, _LISTING_TYPE}))}
        if len(self._types) > layout.FIRST_SPECIAL_TYPE:
            raise FlowstoneError(f"Cannot write {target}: {len(self._types)} media types are too many.")
        self._entries: dict[tuple[str, str], _Entry] = {}
        self._content = hashlib.sha256()
        with self._disk_errors():
            self._draft = Draft(target.parent)
        self._file = self._draft.file
        threads = threads or min(os.cpu_count() or 1, MAX_THREADS)
        self._clusters = Clusters(self._file, level, threads)
        self._preamble = bytes(layout.HEADER.size) + "".join(f"{t}\0" for t in self._types).encode() + b"\0"
        self._file.seek(len(self._preamble))

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self._clusters.close()
        self._draft.__exit__()

    def add(
        self,
        path: str,
        media_type: str,
        chunks: Iterable[bytes],
        *,
        title: str = "",
        front: bool = False,
        namespace: str = CONTENT,
    ) -> None:
        """Front entries are those that a reader suggests by title."""
        with self._disk_errors():
            place, digest = self._clusters.add(chunks, compress=not _COMPRESSED.match(media_type))
        self._content.update(digest)
        self._enter((namespace, path), _Entry(title, front, self._types[media_type], place))

    def redirect(self, path: str, target: str) -> None:
        """`target` is content that has been added already, so there can be no loop."""
        self._redirect((CONTENT, path), target)

    def finish(self, main_path: str) -> Written:
        self._redirect(_MAIN_PAGE, main_path)
        # Python orders strings by code point, which is the order of their UTF-8 bytes.
        names = sorted([*self._entries, _LISTING])
        index = {name: number for number, name in enumerate(names)}
        titles = {name: entry.title for name, entry in self._entries.items() if entry.title}
        by_title = sorted(names, key=lambda name: (name[0], titles.get(name, name[1])))
        front = [index[name] for name in by_title if name != _LISTING and self._entries[name].front]
        self.add(_LISTING[1], _LISTING_TYPE, [numbers("I", front)], namespace=INDEXES)
        with self._disk_errors():
            self._clusters.flush()
            header = self._write_directory(index, [index[name] for name in by_title])
            sha256 = self._seal(header)
            self._draft.publish(self._target, durable=True)
        return Written(len(names), header.checksum_at + layout.CHECKSUM_BYTES, sha256)

    def _redirect(self, name: tuple[str, str], target: str) -> None:
        if (CONTENT, target) not in self._entries:
            raise ValueError(f"{name[1]!r} redirects to {target!r}, which is not in the archive")
        self._enter(name, _Entry("", False, layout.REDIRECT_TYPE, target))

    def _enter(self, name: tuple[str, str], entry: _Entry) -> None:
        if name in self._entries:
            raise ValueError(f"two entries have the path {name[1]!r}")
        if "\0" in name[1] or "\0" in entry.title:
            raise ValueError(f"the path or title of {name[1]!r} holds a zero byte")
        self._entries[name] = entry

    def _write_directory(self, index: dict[tuple[str, str], int], by_title: list[int]) -> layout.Header:
        file = self._file
        offsets, position = [], file.tell()
        for namespace, path in index:
            title, _, media_type, target = self._entries[namespace, path]
            if isinstance(target, str):
                record = layout.REDIRECT.pack(media_type, 0, namespace.encode(), 0, index[CONTENT, target])
            else:
                record = layout.ITEM.pack(media_type, 0, namespace.encode(), 0, *self._clusters.final(target))
            record += f"{path}\0{title}\0".encode()
            self._content.update(record)
            offsets.append(position)
            position += file.write(record)
        titles_at = position + file.write(numbers("Q", offsets))
        clusters_at = titles_at + file.write(numbers("I", by_title))
        checksum_at = clusters_at + file.write(numbers("Q", self._clusters.offsets))
        self._content.update(self._preamble)
        return layout.Header(
            magic=layout.MAGIC,
            major=6,
            minor=1,
            uuid=self._content.digest()[:16],
            entries=len(index),
            clusters=len(self._clusters.offsets),
            paths_at=position,
            titles_at=titles_at,
            clusters_at=clusters_at,
            media_types_at=layout.HEADER.size,
            main_page=index[_MAIN_PAGE],
            layout_page=layout.NO_ENTRY,
            checksum_at=checksum_at,
        )

    def _seal(self, header: layout.Header) -> str:
        """The checksum covers the header, which is known last, so the file is read once more."""
        file = self._file
        file.seek(0)
        file.write(layout.HEADER.pack(*header) + self._preamble[layout.HEADER.size :])
        file.seek(0)
        md5, sha256 = hashlib.md5(usedforsecurity=False), hashlib.sha256()
        while chunk := file.read(1 << 20):
            md5.update(chunk)
            sha256.update(chunk)
        sha256.update(md5.digest())
        file.write(md5.digest())
        return sha256.hexdigest()

    @contextlib.contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = OutageError if error.errno in (errno.ENOSPC, errno.EDQUOT) else FlowstoneError
            raise kind(f"Cannot write {self._target}: {error.strerror or error}.") from error
