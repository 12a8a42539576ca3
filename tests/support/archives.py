"""Builds archives from hand-written responses, and reads them with Kiwix's own tools."""

import contextlib
import http.client
import socket
import subprocess
import time
from urllib.parse import urljoin

from flowstone.archive.contents import Contents
from flowstone.archive.pack import pack
from flowstone.events.derived import Document
from flowstone.sanitize.clean import clean
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage


class Captures:
    def __init__(self, folder):
        self.folder = folder
        self.bodies = BodyStore(Storage(str(folder / "store")))
        self.documents = []

    def add(self, url, body, media_type="text/html"):
        body = body.encode() if isinstance(body, str) else body
        fields = {"media_type": media_type}
        if media_type in ("text/html", "text/css"):
            cleaned = clean(body, url, media_type, "utf-8")
            body = cleaned.body
            fields = {n: getattr(cleaned, n) for n in ("media_type", "title", "language", "description")}
            fields["icons"] = tuple(cleaned.icons)
            fields["slots_sha256"] = self.bodies.put(cleaned.slots) if cleaned.slots else None
        kind = "page" if media_type == "text/html" else "asset"
        ids = {"id": url, "crawl_id": "c", "at": 0, "derivation": "d", "capture_id": url}
        sha256 = self.bodies.put(body)
        self.documents.append(Document(**ids, **fields, url=url, kind=kind, sha256=sha256, bytes=len(body)))

    def pack(self, *seeds, redirects=None):
        self.path = self.folder / "site.zim"
        contents = Contents(seeds, 1_700_000_000, iter(self.documents), redirects or {})
        return pack(contents, self.bodies, self.path)


def zimcheck(path):
    flags = ["-C", "-I", "-M", "-F", "-P", "-L", "-0"]
    done = subprocess.run(["zimcheck", *flags, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def request(port, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


def follow(port, path):
    """The path at which a browser would end, and the response there."""
    for _ in range(8):
        response = request(port, path)
        if response.status not in (301, 302):
            return path, response
        path = urljoin(path, response.headers["Location"])
    raise AssertionError(f"{path} redirects without end")


@contextlib.contextmanager
def kiwix_serve(path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["kiwix-serve", "--address=127.0.0.1", f"--port={port}", "--nosearchbar", path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(400):
                assert server.poll() is None, "kiwix-serve did not start"
                with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield port
        finally:
            server.kill()
