"""Where Parquet parts live: `tables/v1/TYPE/crawl-ID.HASH/g0-HASH.parquet`.

A folder holds one event type of one crawl, so a crawl is read or removed without touching another.
An id that no seed could give, such as an empty one or "../x", gets the folder `other.HASH` instead.
Where crawls are many and small, they share parts (see `shared`).
A part's name gives its generation, and fresh parts are generation 0. Readers drop duplicates, so a
merged part may stand beside the parts that it replaces. Its receipt, `NAME.replaces`, names them, so
that new readers pass them by for some time before they are removed.

A thread of Arrow's that frees a Python buffer while Python exits aborts the process (apache/arrow#34314).
"""

import contextlib
import hashlib
import re
from collections.abc import Collection, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import fs, parquet

from flowstone.events.errors import FlowstoneError
from flowstone.storage.files import Storage
from flowstone.storage.version import TABLES_VERSION

ROOT = f"tables/v{TABLES_VERSION}"
CURE = "`flowstone rebuild` makes the tables again."
RECEIPT = ".replaces"
FULL = ".full.parquet"  # ends the name of a part that is never merged again
NAMED_PARTS = "crawl-*/*.parquet"
OTHER_PARTS = "other.*/*.parquet"
# Finds the crawl id in the path of a named part, for Python and DuckDB alike.
CRAWL_ID_IN_PATH = r"[/\\]crawl-([\w-]+)\.\w+[/\\][^/\\]+$"


def corrupt(storage: Storage, name: str, cause: Exception) -> FlowstoneError:
    said = str(cause).partition("\n")[0].rstrip(".")
    return FlowstoneError(f"Part {storage.address(name)} is corrupt: {said}. {CURE}")


def type_folder(tag: str) -> str:
    return f"{ROOT}/{tag}"


def fits_a_name(crawl_id: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", crawl_id))


def crawl_folder(tag: str, crawl_id: str) -> str:
    name = f"crawl-{crawl_id}" if fits_a_name(crawl_id) else "other"
    # The hash also parts ids that differ only in case, which macOS and Windows would fold.
    return f"{type_folder(tag)}/{name}.{_hash(crawl_id.encode())[:20]}"


def part_name(tag: str, crawl_id: str, content: bytes) -> str:
    """Named by content, so writers never collide and a batch that is written again adds nothing."""
    return f"{crawl_folder(tag, crawl_id)}/g0-{_hash(content)}.parquet"


def crawl_id_of(part: str) -> str | None:
    """None where only the rows say it."""
    match = re.search(CRAWL_ID_IN_PATH, part)
    return match[1] if match else None


def merged_name(folder: str, generation: int, content: bytes, is_full: bool, label: str = "") -> str:
    return f"{folder}/g{generation}-{label}{_hash(content)}{FULL if is_full else '.parquet'}"


def generation_of(part: str) -> int:
    match = re.search(r"/g(\d+)-[^/]+$", part)
    return int(match[1]) if match else 0


def listing(storage: Storage, folder: str, recursive: bool = False) -> list[fs.FileInfo]:
    # pyarrow raises for a folder that is made between its listing it and its asking whether it exists.
    with contextlib.suppress(FileNotFoundError):
        return storage.listing(folder, recursive)
    return storage.listing(folder, recursive)


def list_files(storage: Storage, folder: str) -> dict[str, fs.FileInfo]:
    """By name, all that is in or below a folder."""
    found = ((str(info.path), info) for info in listing(storage, folder, recursive=True) if info.is_file)
    return {path[path.rindex(f"{folder}/") :]: info for path, info in found}


def list_parts(storage: Storage, folder: str) -> list[str]:
    """The names of the finished parts in or below a folder, without those that a merged part replaces."""
    return live_among(storage, list_files(storage, folder))


def own_parts(storage: Storage, folder: str) -> list[str]:
    """As `list_parts`, for a folder with none below it."""
    return sorted(live_among(storage, {f"{folder}/{name}" for name in storage.names(folder)}))


def live_among(storage: Storage, files: Collection[str]) -> list[str]:
    replaced = replaced_among(storage, files)
    return [name for name in files if name.endswith(".parquet") and name not in replaced]


def replaced_among(storage: Storage, files: Collection[str]) -> set[str]:
    # A listing is no snapshot: it may hold a receipt and miss the part that was written before it.
    merged = (name for name in files if name + RECEIPT in files)
    return {source for name in merged for source in sources_of(storage, name)}


def sources_of(storage: Storage, merged: str) -> list[str]:
    """The parts that its receipt names: in its own folder, or in one beside that."""
    folder = merged.rpartition("/")[0]
    with contextlib.suppress(FileNotFoundError):
        text = storage.read(merged + RECEIPT).decode(errors="replace")
        named = re.findall(r"(?:crawl-[\w.-]+/)?[\w.-]+\.parquet", text)
        return [f"{folder.rpartition('/')[0] if '/' in name else folder}/{name}" for name in named]
    return []


def not_replaced_sql(storage: Storage, tag: str) -> str:
    """A condition on DuckDB's `filename`, which keeps a scan from opening parts that will be removed."""
    replaced = replaced_among(storage, list_files(storage, type_folder(tag)))
    names = ", ".join(sorted(f"'{name.rpartition('/')[2]}'" for name in replaced))
    return f"NOT list_contains([{names}], regexp_extract(filename, '[\\w.-]+$'))" if names else "true"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    # With no dictionaries, the sizes in the footer tell compaction how much memory the rows need.
    parquet.write_table(table, sink, compression="zstd", use_dictionary=False, store_schema=False)
    return bytes(sink.getvalue().to_pybytes())


def batches(file: BinaryIO, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
    yield from parquet.ParquetFile(file, pre_buffer=False).iter_batches(columns=columns, use_threads=False)


def read_rows(file: BinaryIO, columns: list[str] | None) -> list[dict[str, Any]]:
    return [row for batch in batches(file, columns) for row in batch.to_pylist()]
