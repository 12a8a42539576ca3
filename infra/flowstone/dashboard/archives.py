"""A viewer for each archive that was opened. Each has its own port, and so its own origin."""

import threading
from pathlib import Path

from flowstone.archive.zim.reader import Reader
from flowstone.dashboard.panels import archive_of
from flowstone.events.errors import InputError
from flowstone.storage.files import Storage
from flowstone.viewer.server import Viewer

MOST_OPEN = 8


class Archives:
    """Blocking: call it in a thread."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._viewers: dict[str, Viewer] = {}  # the one asked for longest ago comes first
        self._lock = threading.Lock()

    def url_of(self, crawl_id: str) -> str:
        address = archive_of(self._storage, crawl_id)
        if address is None:
            raise InputError(f"There is no archive of a crawl {crawl_id!r}.")
        if not self._storage.is_local:
            raise InputError(f"Download {address}, and read it with `flowstone open`.")
        # Only the file's name is taken from the event, which any Kafka client could have sent.
        path = self._storage.path(f"archives/{address.rpartition('/')[2]}")
        with self._lock:
            viewer = self._viewers.pop(path) if path in self._viewers else _start(Path(path))
            self._viewers[path] = viewer
            if len(self._viewers) > MOST_OPEN:
                _stop(self._viewers.pop(next(iter(self._viewers))))
            return viewer.url

    def close(self) -> None:
        with self._lock:
            while self._viewers:
                _stop(self._viewers.popitem()[1])


def _start(path: Path) -> Viewer:
    viewer = Viewer(Reader(path))
    viewer.start()
    return viewer


def _stop(viewer: Viewer) -> None:
    viewer.shutdown()
    viewer.server_close()
    viewer.reader.close()
