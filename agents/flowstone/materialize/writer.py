"""Writes batches of events as immutable Parquet parts, one per event type and crawl."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa
from pyarrow import parquet

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import FlowstoneError
from flowstone.materialize.columns import to_arrow
from flowstone.materialize.parts import part_name
from flowstone.materialize.tables import STORED
from flowstone.storage.files import Storage

# One time beyond the year 9999 would fail every query of its table.
_LATEST_TIME = 253_402_300_800


class UnstorableError(FlowstoneError):
    """An event does not fit its table. The storage works, and nothing of the batch was written."""


class TableWriter:
    """Keeps no state, so any number of threads and processes may write at once."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def write(self, events: Sequence[Event]) -> None:
        """Blocks until all are stored. After an OutageError, write the same events again."""
        groups: dict[tuple[type[Event], str], list[Event]] = defaultdict(list)
        for event in events:
            groups[type(event), event.crawl_id].append(event)
        parts = [_encode(kind, crawl_id, group) for (kind, crawl_id), group in groups.items()]
        for name, content in parts:
            self.storage.write(name, content)


def _encode(kind: type[Event], crawl_id: str, events: list[Event]) -> tuple[str, bytes]:
    try:
        if kind not in STORED:
            raise ValueError("no table takes that type")
        if not all(0 <= event.at < _LATEST_TIME for event in events):
            raise ValueError("its field at is not a Unix time in seconds")
        table = to_arrow(kind, events)
    except (ValueError, TypeError) as error:
        raise UnstorableError(f"Cannot store an event of type {codec.tag(kind)}: {error}.") from None
    content = to_parquet(table)
    return part_name(codec.tag(kind), crawl_id, content), content


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    # With no dictionaries, the sizes in the footer tell compaction how much memory the rows need.
    parquet.write_table(table, sink, compression="zstd", use_dictionary=False, store_schema=False)
    return bytes(sink.getvalue().to_pybytes())
