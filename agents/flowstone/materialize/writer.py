"""Writes batches of events as immutable Parquet parts, one per event type and crawl."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import CrawlDeleted
from flowstone.materialize import shared
from flowstone.materialize.columns import to_arrow
from flowstone.materialize.parts import fits_a_name, part_name, to_parquet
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

    def write(self, events: Sequence[Event], is_crowded: bool = False) -> None:
        """Blocks until all are stored. After an OutageError, write the same events again.

        In a crowd of crawls, those with few rows share a part.
        """
        groups: dict[tuple[type[Event], str], list[Event]] = defaultdict(list)
        for event in events:
            groups[type(event), event.crawl_id].append(event)
        parts, small = [], defaultdict[type[Event], list[Event]](list)
        for (kind, crawl_id), group in sorted(groups.items(), key=lambda item: item[0][1]):
            if is_crowded and _may_share(group):
                small[kind] += group
            else:
                content = to_parquet(_table(kind, group))
                parts.append((part_name(codec.tag(kind), crawl_id, content), content))
        parts += [shared.encode(codec.tag(kind), _table(kind, group)) for kind, group in small.items()]
        for name, content in parts:
            try:
                self.storage.write(name, content)
            except FileNotFoundError:  # Compaction removed the folder just now, as it was empty.
                self.storage.write(name, content)


def _may_share(group: list[Event]) -> bool:
    if not fits_a_name(group[0].crawl_id) or isinstance(group[0], CrawlDeleted):
        return False
    return all(size <= shared.SMALL for size in itertools.accumulate(len(codec.encode(e)) for e in group))


def _table(kind: type[Event], events: list[Event]) -> pa.Table:
    try:
        if kind not in STORED:
            raise ValueError("no table takes that type")
        if not all(0 <= event.at < _LATEST_TIME for event in events):
            raise ValueError("its field at is not a Unix time in seconds")
        return to_arrow(kind, events)
    except (ValueError, TypeError) as error:
        raise UnstorableError(f"Cannot store an event of type {codec.tag(kind)}: {error}.") from None
