"""Parts that hold a few rows of each of many crawls: `TYPE/other.shared/g0-FIRST.LAST.HASH.parquet`.

Rows are in the order of their crawl ids, and the name gives the first and the last. Ids begin with the time,
so the reader of one crawl opens only the parts of its own time. A crawl may have a folder of its own as well.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Collection, Iterator

import pyarrow as pa
from pyarrow import parquet

from flowstone.materialize import parts
from flowstone.storage.files import Storage

FOLDER = "other.shared"
SMALL = 64 << 10  # bytes of one crawl's rows, up to which they are not worth a file of their own

_RANGE = re.compile(r"/g\d+-([\w-]+)\.([\w-]+)\.\w+(?:\.full)?\.parquet$")


def folder_of(tag: str) -> str:
    return f"{parts.type_folder(tag)}/{FOLDER}"


def encode(tag: str, table: pa.Table, generation: int = 0, is_full: bool = False) -> tuple[str, bytes]:
    """A part's name and content."""
    ids = table["crawl_id"].to_pylist()
    if ids != (ordered := sorted(ids)):
        table = table.take(sorted(range(len(ids)), key=ids.__getitem__))
    content = parts.to_parquet(table)
    label = f"{ordered[0]}.{ordered[-1]}."
    return parts.merged_name(folder_of(tag), generation, content, is_full, label), content


def candidates(storage: Storage, tag: str, crawl_id: str) -> list[str]:
    """The parts that may hold rows of the crawl."""
    ranges = _ranges(storage, folder := folder_of(tag), frozenset(storage.names(folder)))
    return [name for name, first, last in ranges if first <= crawl_id <= last]


def rows_of(storage: Storage, name: str, crawl_id: str, columns: list[str] | None) -> pa.Table | None:
    if (span := _spans(storage, name).get(crawl_id)) is None:
        return None
    table = _table(storage, name).slice(*span)
    return table.select([each for each in columns if each in table.schema.names]) if columns else table


def crawls_in(storage: Storage, name: str) -> Collection[str]:
    return _spans(storage, name).keys()


def holding(storage: Storage, tag: str, crawl_ids: Collection[str]) -> Iterator[tuple[str, set[str]]]:
    """Each part with rows of these crawls, and which of them. Replaced parts count too."""
    folder = folder_of(tag)
    for name in (f"{folder}/{each}" for each in storage.names(folder)):
        if (found := _RANGE.search(name)) and any(found[1] <= each <= found[2] for each in crawl_ids):
            with contextlib.suppress(FileNotFoundError):
                if held := set(crawls_in(storage, name)).intersection(crawl_ids):
                    yield name, held


def drop(storage: Storage, tag: str, crawl_ids: Collection[str]) -> None:
    """Writes the parts that hold rows of these crawls again, without them."""
    while found := list(holding(storage, tag, crawl_ids)):
        for name, held in found:
            with contextlib.suppress(FileNotFoundError):
                table, spans = _table(storage, name), _spans(storage, name)
                if kept := [table.slice(*span) for crawl_id, span in spans.items() if crawl_id not in held]:
                    storage.write(*encode(tag, pa.concat_tables(kept), parts.generation_of(name)))
                storage.remove(name)


@functools.lru_cache(maxsize=64)
def _ranges(storage: Storage, folder: str, names: frozenset[str]) -> list[tuple[str, str, str]]:
    live = parts.live_among(storage, {f"{folder}/{name}" for name in names})
    return [(name, found[1], found[2]) for name in sorted(live) if (found := _RANGE.search(name))]


# A part is named by its content, so what was read of it stays true.
@functools.lru_cache(maxsize=4096)
def _spans(storage: Storage, name: str) -> dict[str, tuple[int, int]]:
    """By crawl, its first row and their count."""
    spans, start = {}, 0
    for crawl_id, rows in itertools.groupby(_table(storage, name)["crawl_id"].to_pylist()):
        spans[crawl_id] = start, (count := sum(1 for _ in rows))
        start += count
    return spans


@functools.lru_cache(maxsize=64)
def _table(storage: Storage, name: str) -> pa.Table:
    content = storage.read(name)
    try:
        return parquet.ParquetFile(pa.BufferReader(content), pre_buffer=False).read(use_threads=False)
    except (pa.ArrowInvalid, OSError) as error:
        raise parts.corrupt(storage, name, error) from None
