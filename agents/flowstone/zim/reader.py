"""Reads any ZIM file of format 5 or 6, loading only what is asked for. Safe to share between threads.

Whatever is wrong with the file raises ZimError: on opening if that shows it, otherwise on reading.
"""

import bisect
import hashlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from flowstone.zim import layout
from flowstone.zim.layout import CONTENT, INDEXES, METADATA
from flowstone.zim.source import Blob, Source, ZimError

MAX_REDIRECTS = 16

_MAX_ENTRY = 1 << 17
_MAX_TYPE_LIST = 1 << 24


class Entry(NamedTuple):
    """A redirect has the number of its `target`, and no media type."""

    namespace: str
    path: str
    title: str
    media_type: str = ""
    cluster: int = 0
    blob: int = 0
    target: int | None = None


class Reader:
    def __init__(self, path: Path, offset: int = 0) -> None:
        self.source = Source(path, offset)
        try:
            self.header = self._read_header()
            self._media_types = self._read_media_types()
        except ZimError:
            self.close()
            raise
        # Before 6.1, content was spread over namespaces, and links named them: "../I/logo.png".
        self._links_name_namespaces = (self.header.major, self.header.minor) < (6, 1)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.source.close()

    def __iter__(self) -> Iterator[Entry]:
        return map(self.entry, range(self.header.entries))

    def get(self, path: str) -> Entry | None:
        """The entry at a path as the archive's own links spell it, once decoded."""
        if not self._links_name_namespaces:
            return self.find(CONTENT, path)
        namespace, _, rest = path.partition("/")
        return self.find(namespace, rest)

    def link_path(self, entry: Entry) -> str:
        """The inverse of `get`."""
        return f"{entry.namespace}/{entry.path}" if self._links_name_namespaces else entry.path

    def find(self, namespace: str, path: str) -> Entry | None:
        wanted = namespace, path
        index = self._first_from(namespace, path)
        if index < self.header.entries and (entry := self.entry(index))[:2] == wanted:
            return entry
        return None

    def has_folder(self, name: str) -> bool:
        """Whether a path of the content namespace starts with the name and a slash."""
        # "0" is the character after "/".
        return self._first_from(CONTENT, f"{name}/") < self._first_from(CONTENT, f"{name}0")

    def title_listing(self) -> tuple[range, Callable[[int], Entry]]:
        """The places of the pages in order of title, and how to get the entry at a place."""
        listing = self.find(INDEXES, "listing/titleOrdered/v1")
        # Other programs leave it empty by oversight. Ours is empty when every page is to stay out of search.
        if listing and ((blob := self.blob(listing)).size or self._is_ours()):
            return range(0, blob.size - 3, 4), lambda at: self.entry(
                int.from_bytes(b"".join(blob.chunks(at, at + 4)), "little")
            )
        # The header's list is ordered by namespace first, as the paths are.
        namespace = "A" if self._links_name_namespaces else CONTENT
        places = range(self._first_from(namespace, ""), self._first_from(chr(ord(namespace) + 1), ""))
        if self.header.titles_at >= self.source.size:  # format 6.3 may have no such list
            return places, self.entry
        return places, lambda place: self.entry(self.source.number("I", self.header.titles_at, place))

    def main_page(self) -> Entry | None:
        index = self.header.main_page
        return None if index == layout.NO_ENTRY else self.resolve(self.entry(index))

    def metadata(self, name: str) -> bytes | None:
        entry = self.find(METADATA, name)
        return self.blob(entry).read() if entry else None

    def resolve(self, entry: Entry) -> Entry:
        """The entry itself, or the one that its redirects end at."""
        start = entry
        for _ in range(MAX_REDIRECTS):
            if entry.target is not None:
                entry = self.entry(entry.target)
        if entry.target is not None:
            raise self.source.corrupt(f"{start.path[:200]!r} redirects more than {MAX_REDIRECTS} times")
        return entry

    def blob(self, entry: Entry) -> Blob:
        entry = self.resolve(entry)
        if not entry.media_type or entry.cluster >= self.header.clusters:
            raise self.source.corrupt(f"{entry.path[:200]!r} has no content")
        return self.source.blob(self.source.number("Q", self.header.clusters_at, entry.cluster), entry.blob)

    def entry(self, index: int) -> Entry:
        if index >= self.header.entries:
            raise self.source.corrupt(f"it refers to entry {index} of {self.header.entries}")
        position = self.source.number("Q", self.header.paths_at, index)
        for most in (512, _MAX_ENTRY):
            if entry := self._parse(self.source.peek(position, most)):
                return entry
        raise self.source.corrupt(f"entry {index} has no end")

    def verify(self) -> None:
        """Reads the whole file to compare it with its checksum."""
        md5, end = hashlib.md5(usedforsecurity=False), self.header.checksum_at
        for chunk in self.source.span(0, end):
            md5.update(chunk)
        if md5.digest() != self.source.peek(end, layout.CHECKSUM_BYTES):
            raise self.source.corrupt("its checksum does not match")

    def has_ordered_clusters(self) -> bool:
        """The format does not ask for it, but Kiwix JS does."""
        offsets = (self.source.number("Q", self.header.clusters_at, n) for n in range(self.header.clusters))
        return all(first < second for first, second in itertools.pairwise(offsets))

    def _is_ours(self) -> bool:
        return (self.metadata("Scraper") or b"").startswith(b"Flowstone")

    def _first_from(self, namespace: str, path: str) -> int:
        numbers = range(self.header.entries)
        return bisect.bisect_left(numbers, (namespace, path), key=lambda n: self.entry(n)[:2])

    def _parse(self, data: bytes) -> Entry | None:
        kind = int.from_bytes(data[:2], "little")
        size = layout.REDIRECT.size if kind == layout.REDIRECT_TYPE else layout.ITEM.size
        if layout.FIRST_SPECIAL_TYPE <= kind < layout.REDIRECT_TYPE:
            size = 8  # link targets and deleted entries, both obsolete, have no content
        texts = data[size:].split(b"\0", 2)
        if len(texts) < 3:
            return None
        namespace, path = chr(data[3]), texts[0].decode(errors="replace")
        title = texts[1].decode(errors="replace") or path
        if kind == layout.REDIRECT_TYPE:
            return Entry(namespace, path, title, target=layout.REDIRECT.unpack_from(data)[-1])
        if kind >= layout.FIRST_SPECIAL_TYPE:
            return Entry(namespace, path, title)
        if kind >= len(self._media_types):
            raise self.source.corrupt(f"{path[:200]!r} has an unknown media type")
        return Entry(namespace, path, title, self._media_types[kind], *layout.ITEM.unpack_from(data)[-2:])

    def _read_header(self) -> layout.Header:
        source = self.source
        data = source.peek(0, layout.HEADER.size) if source.size else b""
        if int.from_bytes(data[:4], "little") != layout.MAGIC:
            raise ZimError(f"{source.path} is not a ZIM archive.")
        if len(data) < layout.HEADER.size:
            raise source.truncated("it ends within its header")
        header = layout.Header(*layout.HEADER.unpack(data))
        if header.major not in (5, 6):
            raise ZimError(f"{source.path} has ZIM format {header.major}: only 5 and 6 can be read.")
        whole = header.checksum_at + layout.CHECKSUM_BYTES
        if whole > source.size:
            raise source.truncated(f"it has {source.size:,} of {whole:,} bytes")
        if max(header.paths_at + 8 * header.entries, header.clusters_at + 8 * header.clusters) > whole:
            raise source.corrupt("its header points past its end")
        return header

    def _read_media_types(self) -> list[str]:
        for most in (4096, _MAX_TYPE_LIST):
            names, end, _ = (b"\0" + self.source.peek(self.header.media_types_at, most)).partition(b"\0\0")
            if end:
                return names.decode(errors="replace").split("\0")[1:]
        raise self.source.corrupt("its list of media types has no end")
