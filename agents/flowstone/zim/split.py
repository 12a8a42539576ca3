"""An archive's bytes on disk: one file, or the parts NAME.zimaa, NAME.zimab and so on, end to end."""

import bisect
import contextlib
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase
from typing import Any

_ENDING = re.compile(r"\.zim[a-z]{2}")


def is_part(path: Path) -> bool:
    return bool(_ENDING.fullmatch(path.suffix))


def part_names(path: Path) -> Iterator[Path]:
    for letters in itertools.product(ascii_lowercase, repeat=2):
        yield path.with_suffix(".zim" + "".join(letters))


def files_of(path: Path) -> list[Path]:
    """Any part stands for all. So does NAME.zim where there is no such file, as in Kiwix."""
    if is_part(path) or (path.suffix == ".zim" and not path.exists()):
        parts = list(itertools.takewhile(Path.is_file, part_names(path)))
        return parts or [next(part_names(path)) if is_part(path) else path]
    return [path]


class Joined(io.RawIOBase):
    """Reads files as one. A read stops at the end of a file."""

    def __init__(self, paths: list[Path]) -> None:
        self._files: list[io.FileIO] = []
        with contextlib.ExitStack() as opened:
            self._files = [opened.enter_context(io.FileIO(path)) for path in paths]
            self._starts = list(itertools.accumulate((f.seek(0, 2) for f in self._files), initial=0))
            opened.pop_all()
        self.size, self._position = self._starts.pop(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        number = bisect.bisect(self._starts, self._position) - 1
        self._files[number].seek(self._position - self._starts[number])
        count = self._files[number].readinto(buffer) or 0
        self._position += count
        return count

    def close(self) -> None:
        for file in self._files:
            file.close()
        super().close()


def open_joined(paths: list[Path]) -> io.BufferedReader:
    # The buffer makes whole reads of those that cross parts. It is small, since most reads follow a seek.
    return io.BufferedReader(Joined(paths), 512)
