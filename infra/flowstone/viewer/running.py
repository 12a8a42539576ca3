"""Runs a viewer until it is stopped, for `flowstone open` and for a packed executable alike."""

import contextlib
import signal
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flowstone.events.errors import InputError
from flowstone.viewer.server import Viewer
from flowstone.zim.reader import Reader

MAX_TITLE = 100

# What shows the site. It gets the address, and serving ends when it returns.
Front = Callable[[str], None]


class _Watched(Viewer):
    """Knows since when no browser has been connected."""

    def __init__(self, reader: Reader, port: int) -> None:
        super().__init__(reader, port)
        self._connections: set[object] = set()
        self._last_left = time.monotonic()

    def finish_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        try:
            super().finish_request(request, client_address)
        finally:
            self._last_left = time.monotonic()
            self._connections.discard(request)

    def idle_seconds(self) -> float:
        return 0 if self._connections else time.monotonic() - self._last_left


def run(reader: Reader, port: int, *, browser: bool, idle: float = 0, front: Front | None = None) -> None:
    """Returns on Ctrl-C or SIGTERM, when `front` does, or after `idle` seconds (if any) with no visitor."""
    # Damage on the way to the first page is better told here than in the browser.
    if main := reader.main_page():
        reader.blob(main)
    with _Watched(reader, port) as viewer, contextlib.suppress(KeyboardInterrupt):
        viewer.start()
        try:
            # A window's event loop runs no Python handler, so there the signals end the process.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL if front else signal.default_int_handler)
            print(viewer.url, flush=True)
            print(f"Serving {reader.source.path}. Press Ctrl-C to stop.", file=sys.stderr)
            if front:
                front(viewer.url)
                return
            if browser:
                # A terminal browser returns only when it quits.
                threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
            while not idle or viewer.idle_seconds() < idle:
                time.sleep(0.5)
        finally:
            # Ctrl-C reaches a frozen viewer twice: from the terminal, and passed on by its loader.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            viewer.shutdown()


def title_of(reader: Reader) -> str:
    """One printable line, which may be empty."""
    title = (reader.metadata("Title") or b"").decode(errors="replace")[:MAX_TITLE]
    return "".join(char if char.isprintable() else " " for char in title).strip()


def extract(reader: Reader, target: Path) -> None:
    """Copies the plain ZIM to a new file."""
    reader.verify()
    try:
        out = target.open("xb")
        try:
            with out:
                out.writelines(reader.source.span(0, reader.source.size))
        except BaseException:
            target.unlink()
            raise
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from None
    print(target)
