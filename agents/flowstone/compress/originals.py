"""Keeps what was compressed in the body store, until it is deleted.

A ref is the start of a body's SHA-256, as in Git, so it needs no index and any stored body has one.
"""

import hashlib
import re

import zstandard

from flowstone.compress.router import REF_LENGTH
from flowstone.events.errors import InputError
from flowstone.materialize.usage import KEPT, bodies_outside
from flowstone.settings import Settings
from flowstone.storage.bodies import LEVEL, BodyStore, body_name


class Originals:
    """Safe to share between threads and processes."""

    def __init__(self, bodies: BodyStore) -> None:
        self.bodies = bodies
        self._storage = bodies.storage

    @classmethod
    def default(cls, storage: str | None = None) -> "Originals":
        return cls(BodyStore(Settings.load(storage=storage).files()))

    def put(self, original: bytes) -> str:
        """Gives the ref, once the bytes are on the disk."""
        sha256 = hashlib.sha256(original).hexdigest()
        is_kept = self._storage.exists(f"{KEPT}/{sha256}")
        if not is_kept:
            self._storage.write(f"{KEPT}/{sha256}", b"")  # First, so that no sweep takes the body.
        # A crawl's copy is written again: it was never synced, and an original cannot be fetched twice.
        if not (is_kept and self.bodies.is_intact(sha256)):
            self._storage.write(body_name(sha256), zstandard.compress(original, LEVEL))
        return sha256[:REF_LENGTH]

    def get(self, ref: str) -> bytes:
        return self.bodies.get(self._resolve(ref))

    def delete(self, ref: str) -> bool:
        """False if the body stays, because it belongs to a crawl."""
        sha256 = self._resolve(ref)
        if not self._storage.exists(f"{KEPT}/{sha256}"):
            return False
        self._storage.remove(f"{KEPT}/{sha256}")
        if sha256 in bodies_outside(self._storage, ()):
            return False
        self._storage.remove(body_name(sha256))
        return True

    def _resolve(self, ref: str) -> str:
        start = ref.strip().lower()
        if not re.fullmatch(f"[0-9a-f]{{{REF_LENGTH},64}}", start):
            raise InputError(f"{ref[:80]!r} is not a ref, which has {REF_LENGTH} to 64 hexadecimal digits.")
        if len(start) == 64 and self.bodies.has(start):
            return start
        names = [str(info.base_name) for info in self._storage.listing(f"bodies/{start[:2]}")]
        found = [name[:64] for name in names if name.startswith(start) and name.endswith(".zst")]
        if not found:
            raise InputError(
                f"No original {start} is in {self._storage.location}. It was deleted, or is stored elsewhere."
            )
        if len(found) > 1:
            raise InputError(f"Ref {start} fits several bodies. Give one of {', '.join(found)}.")
        return found[0]
