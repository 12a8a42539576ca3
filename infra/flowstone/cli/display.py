"""A crawl's progress on standard error: one live line on a terminal, a line now and then elsewhere."""

import sys
import time

from flowstone.cli.text import byte_size, counted, say
from flowstone.events.work import Progress

QUIET_FOR = 10  # seconds between lines, where they cannot be redrawn


def describe(progress: Progress) -> str:
    captured = f"{counted(progress.pages, 'page')}, {counted(progress.assets, 'asset')}"
    return (
        f"{captured}, {progress.failures:,} failed, {progress.pending:,} to go, {byte_size(progress.bytes)}"
    )


class Display:
    def __init__(self) -> None:
        self._noted: set[str] = set()
        self._printed = time.monotonic()
        self._status = None
        if sys.stderr.isatty():
            from rich.console import Console

            self._status = Console(stderr=True).status("Starting")

    def __enter__(self) -> "Display":
        if self._status:
            self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._status:
            self._status.stop()

    def phase(self, text: str) -> None:
        if self._status:
            self._status.update(text)
        elif time.monotonic() > self._printed + QUIET_FOR:
            self._printed = time.monotonic()
            say(text)

    def show(self, progress: Progress) -> None:
        for note in progress.notes:
            if note not in self._noted:
                self._noted.add(note)
                say(note)
        self.phase(describe(progress))
