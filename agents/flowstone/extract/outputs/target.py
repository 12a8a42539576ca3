"""Where rows go, and the text formats, spelled as `flowstone query` spells them."""

import contextlib
import io
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from flowstone.materialize import formats
from flowstone.storage.whole import whole_file

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Target:
    path: Path | None = None  # None: standard output
    columns: Sequence[str] = ()  # rows may bring more
    keys: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by rule

    def open(self) -> contextlib.AbstractContextManager[BinaryIO]:
        """A file is replaced only once the block has ended well."""
        return whole_file(self.path)


class Spool:
    """Keeps rows on disk, for a format that must know every column before it writes a row."""

    def __init__(self, rows: Iterable[Row], columns: Sequence[str]) -> None:
        self._rows, self._count = rows, 0
        self.columns = list(columns)

    def __enter__(self) -> "Spool":
        names = dict.fromkeys(self.columns)
        with contextlib.ExitStack() as stack:
            self._file = stack.enter_context(tempfile.TemporaryFile())
            for row in self._rows:
                names.update(dict.fromkeys(row))
                pickle.dump(dict(row), self._file)
                self._count += 1
            stack.pop_all()
        self.columns = list(names)
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))


def as_text(value: object) -> str:
    """For a column that cannot hold the value as it is: a date in ISO 8601, anything else as JSON."""
    import msgspec

    plain = msgspec.to_builtins(value)
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


def write_jsonl(rows: Iterable[Row], target: Target) -> None:
    with target.open() as out:
        for row in rows:
            out.write(_line(row))
            if target.path is None:  # the next row may be a slow page away
                out.flush()


def write_json(rows: Iterable[Row], target: Target) -> None:
    with target.open() as out:
        separator = b"[\n"
        for row in rows:
            out.write(separator + _line(row).rstrip())
            separator = b",\n"
        out.write(b"[]\n" if separator == b"[\n" else b"\n]\n")


def write_csv(rows: Iterable[Row], target: Target) -> None:
    with target.open() as out, Spool(rows, target.columns) as spool:
        formats.write_csv(spool.columns, ([row.get(name) for name in spool.columns] for row in spool), out)


def _line(row: Row) -> bytes:
    line = io.BytesIO()
    formats.write_jsonl(list(row), [list(row.values())], line)
    return line.getvalue()
