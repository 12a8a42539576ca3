"""A web site on loopback for tests: HTTP/1.1, a thread for each connection, and ways to misbehave.

with Site({"/": "<a href=a.png>", "/old": Reply(status=301, headers={"Location": "/"})}) as site:
    site.url("/"), site.requests
"""

import contextlib
import mimetypes
import socket
import struct
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    """A body that is an iterable is sent chunked, and a number in it is a pause in seconds.

    Text is sent as UTF-8. A header's value may be a list. `media_type=""` sends no Content-Type.
    """

    body: str | bytes | Iterable = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    media_type: str | None = None  # None: guessed from the path
    stall: float = 0  # seconds before the first byte
    cut: int | None = None  # hang up after this many bytes of the body
    reset: bool = False  # reset the connection: at `cut`, or else before any answer


@dataclass
class Request:
    path: str  # with its query, as sent
    headers: Message
    time: float  # time.monotonic()
    method: str = "GET"
    port: int = 0  # the client's, which tells connections apart
    body: bytes = b""


class Site:
    """A route is text, bytes, a Reply, or a function from a Request to one of those. "*" takes the rest."""

    def __init__(self, routes=None, host="127.0.0.1", port=0):
        self.routes = {} if routes is None else routes
        self.requests = []
        self.host = host
        self.closing = threading.Event()
        self.connections = set()
        self._server = _Server((host, port), _Handler)
        self._server.site = self
        self.port = self._server.server_address[1]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def url(self, path="/"):
        return f"http://{self.host}:{self.port}{path}"

    @property
    def paths(self):
        return [request.path for request in self.requests]


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def server_bind(self):
        # The inherited method looks the host's name up.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # a fixed port may be in TIME_WAIT
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.site.connections.add(self.connection)
        try:
            with contextlib.suppress(ConnectionError):
                super().handle()
        finally:
            self.server.site.connections.discard(self.connection)

    def do_GET(self):
        site = self.server.site
        path = self.requestline.split()[1]  # self.path has its leading slashes folded
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(path, self.headers, time.monotonic(), self.command, self.client_address[1], body)
        site.requests.append(request)
        reply = site.routes.get(path, site.routes.get("*", Reply("Not found", 404, media_type="text/plain")))
        if callable(reply):
            reply = reply(request)
        if not isinstance(reply, Reply):
            reply = Reply(reply)
        site.closing.wait(reply.stall)
        if not reply.reset or reply.cut is not None:
            self._send(reply, path)
        if reply.reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        if reply.reset or reply.cut is not None:
            self.close_connection = True

    do_HEAD = do_POST = do_GET

    def _send(self, reply, path):
        whole = isinstance(reply.body, str | bytes)
        headers = {"Content-Length": len(_bytes(reply.body))} if whole else {"Transfer-Encoding": "chunked"}
        if media_type := _guess(path, reply.body) if reply.media_type is None else reply.media_type:
            headers["Content-Type"] = media_type
        self.send_response_only(reply.status)
        for name, values in (headers | reply.headers).items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, value.decode("latin-1") if isinstance(value, bytes) else value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if whole:
            self.wfile.write(_bytes(reply.body)[: reply.cut])
            return
        sent = 0
        for piece in reply.body:
            if isinstance(piece, int | float):
                if self.server.site.closing.wait(piece):
                    return
            elif chunk := _bytes(piece)[: None if reply.cut is None else reply.cut - sent]:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                sent += len(chunk)
            if sent == reply.cut:
                return
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def _bytes(body):
    return body.encode() if isinstance(body, str) else body


def _guess(path, body):
    media_type = mimetypes.guess_type(path.partition("?")[0])[0] or "text/html"
    return f"{media_type}; charset=utf-8" if isinstance(body, str) else media_type
