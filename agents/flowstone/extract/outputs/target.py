"""The place that an output writes to, and what is known of the rows before the first one comes."""

import contextlib
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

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
