"""A viewer for each archive that was opened. Each has its own port, and so its own origin."""

import secrets
import threading
from pathlib import Path

from flowstone.dashboard.guard import matches
from flowstone.dashboard.panels import archive_of
from flowstone.events.errors import InputError
from flowstone.storage.files import Storage
from flowstone.viewer.replies import Reply, notice
from flowstone.viewer.server import Viewer, _Handler
from flowstone.zim.reader import Reader

MAX_OPEN = 8


class _PrivateViewer(Viewer):
    """An archive's links start at the root, so the address with its secret hands it on as a cookie."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader)
        self.RequestHandlerClass = _PrivateHandler
        self.secret = secrets.token_hex(16)


class _PrivateHandler(_Handler):
    server: _PrivateViewer

    def _reply(self) -> Reply:
        # Named by port, since all ports share their cookies.
        cookie = f"flowstone-{self.server.server_address[1]}={self.server.secret}"
        if matches(self.path, f"/{self.server.secret}"):
            return Reply(302, {"Location": "/", "Set-Cookie": f"{cookie}; Path=/; HttpOnly; SameSite=Lax"})
        if any(matches(given.strip(), cookie) for given in self.headers.get("Cookie", "").split(";")):
            return super()._reply()
        return notice(403, "Open this archive from the dashboard.")


class Archives:
    """Blocking: call it in a thread."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._viewers: dict[str, _PrivateViewer] = {}  # the one asked for longest ago comes first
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
            if len(self._viewers) > MAX_OPEN:
                _stop(self._viewers.pop(next(iter(self._viewers))))
            return viewer.url + viewer.secret

    def close(self) -> None:
        with self._lock:
            while self._viewers:
                _stop(self._viewers.popitem()[1])


def _start(path: Path) -> _PrivateViewer:
    viewer = _PrivateViewer(Reader(path))
    viewer.start()
    return viewer


def _stop(viewer: Viewer) -> None:
    viewer.shutdown()
    viewer.server_close()
    viewer.reader.close()
