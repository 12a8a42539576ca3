"""A response as curl delivers it: headers, and a body spooled under a size cap, then decompressed."""

import asyncio
import contextlib
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import IO

from curl_cffi.curl import CURL_WRITEFUNC_ERROR

from flowstone.content.media import SNIFFED_BYTES, is_text
from flowstone.events.errors import OutageError
from flowstone.events.work import Failed
from flowstone.storage.credentials import Credentials
from flowstone.web.content_encoding import PIECE, Undecodable, codecs_of, decoded

IN_MEMORY = 4 << 20
ON_THE_LOOP = 256 << 10  # below this, the work on a body takes a few milliseconds
MAX_ERROR_BODY = 256 << 10  # read to tell a bot challenge, and so that the connection can be used again

_STATUS = re.compile(rb"HTTP/[0-9.]+ +([0-9]{3})")
_TEXT = re.compile(r"text/|[^;]*(?:xml|json|script)", re.IGNORECASE)
_GZIP_FILE = re.compile(r"(?:gz|\.svgz)(?:[?&]|$)", re.IGNORECASE)

Cap = Callable[[str, bytes], int]  # the largest body allowed, given its Content-Type and its first bytes


class Response:
    def __init__(self, cap: Cap) -> None:
        self.status = 0  # set once the headers are whole
        self.headers: list[tuple[str, str]] = []  # names in lower case; each byte is one character
        self.failure: Failed | None = None
        self.heard_at = time.monotonic()
        self.began_at = self.heard_at  # when the headers were whole
        self._cap = cap
        self._status = 0
        self._codecs: list[str] = []
        self._start_body()

    def header(self, name: str) -> str:
        return next((value for key, value in reversed(self.headers) if key == name), "")

    def peek(self, most: int) -> bytes:
        start = self.body.read(most)
        self.body.seek(0)
        return start

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a full disk, which has been reported
            self.body.close()

    def on_header(self, line: bytes) -> int:
        self.heard_at = time.monotonic()
        if self.status:  # a trailer
            return len(line)
        if start := _STATUS.match(line):
            self._status, self.headers = int(start[1]), []
        elif not line.strip():
            self.status = self._status if self._status >= 200 else 0
            self.began_at = self.heard_at
            self._codecs = codecs_of(",".join(v for name, v in self.headers if name == "content-encoding"))
        else:
            name, _, value = line.partition(b":")
            self.headers.append((name.strip().lower().decode("latin-1"), value.strip().decode("latin-1")))
        return len(line)

    def on_body(self, chunk: bytes) -> int:
        self.heard_at = time.monotonic()
        self._keep(chunk)
        return CURL_WRITEFUNC_ERROR if self.over_cap else len(chunk)

    async def finish(self, url: str) -> None:
        """Leaves `body` decompressed and at its start. It is whole unless `failure` or `over_cap` is set."""
        if self._codecs and self.size:
            with self.body as packed:
                packed.seek(0)
                holds_text = bool(_TEXT.match(self.header("content-type"))) and not _GZIP_FILE.search(url)
                pieces = _pieces(packed, self._codecs, holds_text)
                was_cut, self._codecs = self.over_cap, []
                self._start_body()
                try:
                    if not self._unpack(pieces, ON_THE_LOOP):
                        await asyncio.to_thread(self._unpack, pieces, float("inf"))
                except Undecodable:
                    damaged = Failed(reason="the compressed body is cut short or damaged", retry=True)
                    self.failure = self.failure or damaged
                self.over_cap |= was_cut
        self._check_cap()
        self.body.seek(0)

    def mask(self, credentials: Credentials) -> None:
        """After `finish`. Other files than text are left alone, as a change would break them."""
        self.headers = credentials.mask_headers(self.headers)
        if is_text(self.head) and not self.over_cap:
            with self.body as served:
                self._start_body()
                self._unpack(credentials.mask_chunks(iter(lambda: served.read(IN_MEMORY), b"")), float("inf"))
            self.body.seek(0)

    def is_unfinished_page(self) -> bool:
        """For a body whose end nothing vouches for: an author who closed the head closes the rest too."""
        if b"</head>" not in self.peek(ON_THE_LOOP).lower() or "html" not in self.header("content-type"):
            return False
        self.body.seek(max(self.size - ON_THE_LOOP, 0))
        tail = self.body.read().lower()
        self.body.seek(0)
        return b"</body>" not in tail and b"</html>" not in tail

    def _start_body(self) -> None:
        self.body = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self.head = b""
        self.size = 0
        self.cap: int | None = None
        self.over_cap = False

    def _unpack(self, pieces: Iterator[bytes], up_to: float) -> bool:
        """True when there is no more to do."""
        for piece in pieces:
            self._keep(piece)
            if self.over_cap or self.size > up_to:
                return self.over_cap
        return True

    def _keep(self, chunk: bytes) -> None:
        try:
            self.body.write(chunk)
        except OSError as error:
            raise OutageError(f"Cannot write to {tempfile.gettempdir()}: {error.strerror}.") from error
        self.size += len(chunk)
        self.head += chunk[: SNIFFED_BYTES - len(self.head)]
        if self.size >= SNIFFED_BYTES:
            self._check_cap()

    def _check_cap(self) -> None:
        if self.status >= 300:
            self.cap = MAX_ERROR_BODY
        elif self.cap is None:
            self.cap = self._cap(self.header("content-type"), b"" if self._codecs else self.head)
        self.over_cap |= self.size > self.cap


def _pieces(packed: IO[bytes], codecs: list[str], holds_text: bool) -> Iterator[bytes]:
    stream = decoded(packed, codecs, holds_text)
    while piece := stream.read1(PIECE):
        yield piece
