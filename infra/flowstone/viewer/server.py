"""The viewer's HTTP server: one archive, on loopback only, read-only."""

import socketserver
import sys
import threading
from http.server import BaseHTTPRequestHandler
from typing import Any

from flowstone.viewer.loopback import ADDRESS, LOCAL_HOST, binding
from flowstone.viewer.replies import Reply, answer, guard_headers, notice
from flowstone.viewer.search import Search
from flowstone.zim.reader import Reader
from flowstone.zim.source import ZimError


class Viewer(socketserver.ThreadingTCPServer):
    """Listens once made; `start` or `serve_forever` answers. Port 0 takes any free one.

    With `search_box`, a page that a browser opens in a tab gets the box. Nothing else is ever changed.
    """

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there it would share a port that is in use
    request_queue_size = 128

    def __init__(self, reader: Reader, port: int = 0, *, search_box: bool = True) -> None:
        self.reader = reader
        self.search = Search(reader)
        self.search_box = search_box
        with binding(port):
            super().__init__((ADDRESS, port), _Handler)

    def start(self) -> None:
        """Answers in a thread of its own, until `shutdown`."""
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://{ADDRESS}:{self.server_address[1]}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser hangs up at will, as on every seek in a video."""
        error = sys.exception()
        if isinstance(error, ZimError):
            _report(error)
        elif not isinstance(error, ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 300

    def do_GET(self) -> None:
        for chunk in self._start().chunks:
            self.wfile.write(chunk)

    def do_HEAD(self) -> None:
        self._start()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""

    def _start(self) -> Reply:
        reply = self._reply()
        self.send_response(reply.status)
        guards = guard_headers(reply.headers.get("Content-Type", ""))
        for name, value in {**guards, **reply.headers, "Content-Length": str(reply.size)}.items():
            self.send_header(name, value)
        self.end_headers()
        return reply

    def _reply(self) -> Reply:
        host, search = self.headers.get("Host", ""), self.server.search
        if not LOCAL_HOST.fullmatch(host):
            return notice(403, f"This archive is served only as {self.server.url}")
        try:
            if own := search.answer(self.path):
                return own
            reply = answer(self.server.reader, self.path, self.headers.get("Range", ""))
            is_in_a_tab = self.headers.get("Sec-Fetch-Dest") == "document"
            return search.with_box(reply, host) if is_in_a_tab and self.server.search_box else reply
        except ZimError as error:
            _report(error)
            return notice(500, str(error))


def _report(error: ZimError) -> None:
    print(f"flowstone: {error}", file=sys.stderr)
