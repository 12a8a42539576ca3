"""The body store: each body once, zstd-compressed, under its SHA-256.

Bodies are synced together, as their crawl ends. The hash shows any damage, and storing again repairs it.
"""

import hashlib
import shutil
import tempfile
import threading
from collections.abc import Iterator

import zstandard

from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.storage.files import Storage

CHUNK = 1 << 20
LEVEL = 3


class BodyError(FlowstoneError):
    """One body is missing or corrupt. The storage itself works."""


class _Codecs(threading.local):
    """Making one costs more than a small body does."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(LEVEL)


_CODECS = _Codecs()


class BodyStore:
    """Safe to share between threads."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def put(self, body: bytes) -> str:
        sha256 = hashlib.sha256(body).hexdigest()
        if not self.is_intact(sha256):
            self.storage.write(body_name(sha256), _CODECS.compressor.compress(body), durable=False)
        return sha256

    def writer(self) -> "BodyWriter":
        return BodyWriter(self)

    def has(self, sha256: str) -> bool:
        return self.storage.exists(body_name(sha256))

    def is_intact(self, sha256: str) -> bool:
        try:
            for _ in self.chunks(sha256):
                pass
        except BodyError:
            return False
        return True

    def get(self, sha256: str) -> bytes:
        return b"".join(self.chunks(sha256))

    def chunks(self, sha256: str) -> Iterator[bytes]:
        """Raises BodyError, at the latest after the last chunk, unless the bytes match their name."""
        digest = hashlib.sha256()
        try:
            with self.storage.open(body_name(sha256)) as file:
                for chunk in zstandard.ZstdDecompressor().read_to_iter(file):
                    digest.update(chunk)
                    yield chunk
        except FileNotFoundError:
            raise BodyError(f"Body {sha256} is missing from {self.storage.location}.") from None
        except OSError as error:
            raise OutageError(f"Storage {self.storage.location} failed: {error}.") from error
        except zstandard.ZstdError as error:
            raise BodyError(f"Body {sha256} is corrupt: {error}.") from None
        if digest.hexdigest() != sha256:
            raise BodyError(f"Body {sha256} is corrupt: its bytes have another hash.")


class BodyWriter:
    """Takes a body of any size in pieces. Nothing is stored before `commit`."""

    def __init__(self, store: BodyStore) -> None:
        self.size = 0
        self._store = store
        self._digest = hashlib.sha256()
        self._compressor = zstandard.ZstdCompressor(LEVEL).compressobj()
        self._spool = tempfile.SpooledTemporaryFile(8 * CHUNK)  # noqa: SIM115

    def __enter__(self) -> "BodyWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._digest.update(chunk)
        self._keep(self._compressor.compress(chunk))

    def commit(self) -> str:
        sha256 = self._digest.hexdigest()
        if not self._store.is_intact(sha256):
            self._keep(self._compressor.flush())
            self._spool.seek(0)
            with self._store.storage.create(body_name(sha256), durable=False) as file:
                shutil.copyfileobj(self._spool, file, CHUNK)
        return sha256

    def _keep(self, compressed: bytes) -> None:
        try:
            self._spool.write(compressed)
        except OSError as error:
            raise OutageError(f"Cannot write to {tempfile.gettempdir()}: {error.strerror}.") from error


def body_name(sha256: str) -> str:
    if len(sha256) != 64 or not sha256.isalnum():
        raise BodyError(f"{sha256[:80]!r} is not a SHA-256.")
    return f"bodies/{sha256[:2]}/{sha256}.zst"
