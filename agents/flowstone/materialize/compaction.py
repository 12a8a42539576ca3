"""Merges a folder's small parts into larger ones, and later removes them.

The order is: write the merged part, write its receipt, wait out the grace period, remove the sources,
remove the receipt. A kill between any two steps leaves at worst duplicates, and so do two workers that
merge the same parts. Nothing is locked, and all that is left to do can be seen in the folder.
"""

import contextlib
import logging
import posixpath
import random
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import fs, parquet

from flowstone.events import codec
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import CrawlDeleted
from flowstone.materialize import parts, shared
from flowstone.materialize.columns import TIEBREAK
from flowstone.materialize.tables import OUTLIVE_A_CRAWL
from flowstone.storage.files import Storage

_ABANDONED = 86400  # seconds after which an unfinished file is a killed writer's

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Policy:
    fan_in: int = 16  # parts of one generation that are worth a merge, so a row is rewritten log(n) times
    most_parts: int = 256  # in one merge
    most_bytes: int = 32 << 20  # in one merge, uncompressed. A part of half that is full.
    most_shared_bytes: int = 4 << 20  # the same for a shared part, which a deletion rewrites
    crowd: int = 64  # small, quiet folders of one type, which are then folded into shared parts
    quiet: float = 600  # seconds without a new part, after which all generations are merged together
    grace: float = 600  # seconds for which a reader may still open a replaced part


class Compactor:
    """For one thread at a time. Setting `stopping`, from any thread, ends its work after this step."""

    def __init__(self, storage: Storage, policy: Policy | None = None) -> None:
        self.storage = storage
        self.policy = policy or Policy()
        self.stopping = threading.Event()
        self._corrupt: set[str] = set()

    def folders(self) -> Iterator[str]:
        """Every crawl's folder of every type."""
        for kind in parts.listing(self.storage, parts.ROOT):
            if not kind.is_file and not self.stopping.is_set():
                above = parts.type_folder(kind.base_name)
                yield from (
                    f"{above}/{each.base_name}"
                    for each in parts.listing(self.storage, above)
                    if not each.is_file
                )

    def compact(self, folders: Iterable[str]) -> bool:
        """Whether anything changed."""
        order, changed = list(folders), False
        idle: dict[str, list[str]] = defaultdict(list)
        random.shuffle(order)  # so that several workers seldom meet, and short-lived ones get round in time
        for folder in order:
            if self.stopping.is_set():
                break
            # Another worker, or `delete`, came first.
            with contextlib.suppress(FileNotFoundError):
                files = parts.list_files(self.storage, folder)
                if self._merge_due(folder, files) | self._sweep(files):
                    changed = True
                    self._drop_deleted(folder)
                elif self._is_idle(files):
                    idle[_tag(folder)] += files
        for tag, names in idle.items():
            with contextlib.suppress(FileNotFoundError):
                changed |= self._fold(tag, names)
        return changed

    def _is_idle(self, files: dict[str, fs.FileInfo]) -> bool:
        """Whether they are one small part of a crawl that is at rest."""
        return len(files) == 1 and all(
            name.endswith(".parquet")
            and parts.crawl_id_of(name)
            and info.size <= shared.SMALL // 2
            and _age(info) >= self.policy.quiet
            for name, info in files.items()
        )

    def _fold(self, tag: str, names: list[str]) -> bool:
        if len(names) < self.policy.crowd or tag == codec.tag(CrawlDeleted):
            return False
        folder = shared.folder_of(tag)
        folded = parts.replaced_among(self.storage, parts.list_files(self.storage, folder))
        batches = self._batches(sorted(set(names) - folded - self._corrupt), self.policy.most_shared_bytes)
        if changed := sum(self._merge(folder, sources, is_full=False) for sources, _ in batches) > 0:
            self._drop_deleted(folder)
        return changed

    def _drop_deleted(self, folder: str) -> None:
        """A merge that met a deletion may have brought the crawl's rows back."""
        if _is_shared(folder) and _tag(folder) not in {codec.tag(kind) for kind in OUTLIVE_A_CRAWL}:
            above = parts.type_folder(codec.tag(CrawlDeleted))
            deleted = {parts.crawl_id_of(f"{above}/{name}/part") or "" for name in self.storage.names(above)}
            try:
                shared.drop(self.storage, _tag(folder), deleted)
            except OutageError:
                raise
            except FlowstoneError as error:
                log.warning("%s", error)

    def _merge_due(self, folder: str, files: dict[str, fs.FileInfo]) -> bool:
        small = [
            name
            for name in parts.live_among(self.storage, files)
            if not name.endswith(parts.FULL) and name not in self._corrupt
        ]
        small.sort(key=lambda name: files[name].mtime_ns)
        is_quiet = all(_age(files[name]) >= self.policy.quiet for name in small)
        tiers: dict[int, list[str]] = defaultdict(list)
        for name in small:
            tiers[0 if is_quiet else parts.generation_of(name)].append(name)
        least, changed = 2 if is_quiet else self.policy.fan_in, False
        most = self.policy.most_shared_bytes if _is_shared(folder) else self.policy.most_bytes
        for tier in (tier for tier in tiers.values() if len(tier) >= least):
            for sources, size in self._batches(tier, most):
                is_full = size >= most // 2
                if len(sources) > 1 or is_full:
                    changed |= self._merge(folder, sources, is_full)
        return changed

    def _batches(self, names: list[str], most_bytes: int) -> Iterator[tuple[list[str], int]]:
        """Parts of one schema, and their size. Filling in a column would freeze its default."""
        filling: dict[pa.Schema, tuple[list[str], int]] = {}
        for name in names:
            if self.stopping.is_set():
                return
            if (footer := self._footer(name)) is None:
                continue
            schema = footer.schema.to_arrow_schema().remove_metadata()
            size = sum(footer.row_group(n).total_byte_size for n in range(footer.num_row_groups))
            batch, total = filling.get(schema, ([], 0))
            if batch and (len(batch) == self.policy.most_parts or total + size > most_bytes):
                yield batch, total
                batch, total = [], 0
            filling[schema] = [*batch, name], total + size
        yield from filling.values()

    def _merge(self, folder: str, sources: list[str], is_full: bool) -> bool:
        tables = {}
        for name in sources:
            if self.stopping.is_set():
                return False
            with self._reading(name) as content:
                tables[name] = parquet.ParquetFile(content).read(use_threads=False)
        if not tables:
            return False
        table = _without_copies(pa.concat_tables(tables.values()))
        # The generation always rises, so no two parts can each replace the other.
        generation = max(map(parts.generation_of, tables)) + 1
        if _is_shared(folder):
            merged, content = shared.encode(_tag(folder), table, generation, is_full)
        else:
            merged = parts.merged_name(folder, generation, content := parts.to_parquet(table), is_full)
        self.storage.write(merged, content)
        receipt = "".join(posixpath.relpath(name, folder).removeprefix("../") + "\n" for name in tables)
        self.storage.write(merged + parts.RECEIPT, receipt.encode())
        return True

    def _sweep(self, files: dict[str, fs.FileInfo]) -> bool:
        changed = False
        for name in sorted(files, key=parts.generation_of):
            if self.stopping.is_set():
                break
            if name.endswith(".tmp") and _age(files[name]) >= _ABANDONED:
                self.storage.remove(name)
            elif name.endswith(parts.RECEIPT) and _age(files[name]) >= self.policy.grace:
                merged = name.removesuffix(parts.RECEIPT)
                # The sources are the only good copy of a merged part that a power cut has spoiled.
                if merged in files and self._footer(merged) is None:
                    self.storage.remove(name)
                    self.storage.remove(merged)
                    return True
                for source in parts.sources_of(self.storage, merged) if merged in files else ():
                    self.storage.remove(source)
                    self.storage.remove_if_empty(posixpath.dirname(source))
                self.storage.remove(name)
                changed = True
        return changed

    def _footer(self, name: str) -> parquet.FileMetaData | None:
        with self._reading(name) as content:
            return parquet.read_metadata(content)
        return None

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[pa.BufferReader]:
        # Read whole first, so that an error of the storage is never taken for a corrupt part.
        content = self.storage.read(name)
        try:
            yield pa.BufferReader(content)
        except (pa.ArrowInvalid, OSError) as error:
            self._corrupt.add(name)
            log.warning("Part %s is corrupt, and is not merged: %s", self.storage.address(name), error)


def _tag(folder: str) -> str:
    return folder.split("/")[-2]


def _is_shared(folder: str) -> bool:
    return posixpath.basename(folder) == shared.FOLDER


def _without_copies(table: pa.Table) -> pa.Table:
    """Drops only exact copies: some views read every event that shares an id."""
    keys = zip(table["id"].to_pylist(), table[TIEBREAK].to_pylist(), strict=True)
    places = {key: place for place, key in enumerate(keys)}
    return table if len(places) == len(table) else table.take(list(places.values()))


def _age(info: fs.FileInfo) -> float:
    return float(time.time() - info.mtime_ns / 1e9)
