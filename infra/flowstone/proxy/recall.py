"""What the proxy keeps between requests: a bounded cache, and notes that outlast a restart."""

import hashlib
import json
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from flowstone.proxy.dialect import Call
from flowstone.proxy.splice import Json, dumped, encoded
from flowstone.storage.files import Storage

Value = TypeVar("Value")

FOLDER = "proxy"
ENTRY = 500  # what an entry costs besides its value, in bytes


def key_of(*parts: object) -> str:
    return hashlib.sha256(encoded(dumped(parts))).hexdigest()


class Cache(Generic[Value]):
    """Drops the least recently used values once their sizes pass `room`. Safe to share between threads."""

    def __init__(self, room: int, size: Callable[[Value], int]) -> None:
        self._room, self._size = room, size
        self._values: OrderedDict[str, Value] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str, make: Callable[[], Value]) -> Value:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
        self.put(key, value := make())
        return value

    def put(self, key: str, value: Value) -> None:
        with self._lock:
            if key in self._values:
                self._room += ENTRY + self._size(self._values.pop(key))
            self._values[key] = value
            self._room -= ENTRY + self._size(value)
            while self._room < 0:
                self._room += ENTRY + self._size(self._values.popitem(last=False)[1])


class Note(msgspec.Struct, frozen=True):
    """What the next request needs of a turn, and the client cannot send because it never saw it."""

    unanswered: list[Call] = []  # to the retrieve tool, made beside a call to one of the client's
    rounds: list[Json] = []  # a turn as the provider saw it, with the retrievals that the client did not
    is_whole: bool = False  # a result was once sent whole, and must stay so
    # The rest is for a history that stays with the provider (`previous_response_id`).
    response_id: str = ""  # of the last round
    refs: list[str] = []
    calls: list[Call] = []  # to the client's tools


class Notes:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._cache = Cache[Note](8_000_000, lambda note: len(repr(note)))

    def get(self, key: str) -> Note:
        """An empty note if there is none."""
        return self._cache.get(key, lambda: self._read(key))

    def put(self, key: str, note: Note) -> None:
        self._cache.put(key, note)
        self._storage.write(f"{FOLDER}/{key}.json", encoded(dumped(msgspec.to_builtins(note))))

    def _read(self, key: str) -> Note:
        try:
            return msgspec.convert(json.loads(self._storage.read(f"{FOLDER}/{key}.json")), Note)
        except FileNotFoundError:
            return Note()
