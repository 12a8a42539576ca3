"""What is remembered of one rule on one site, and where it is kept. Every collection here is bounded."""

import hashlib
from typing import TypeVar

import msgspec

from flowstone.storage.files import Storage

T = TypeVar("T")


class Column(msgspec.Struct, omit_defaults=True):
    """What the cells of one field looked like. Shares run from 0 to 1."""

    spec: str = ""  # the selector that it was learned by: another selector makes it void
    values: list[str] = []
    count: int = 0  # of the cells seen
    variety: float = 1  # distinct values for each cell
    fill: float = 1  # share of the rows that had it
    known: dict[str, str] = {}  # the value, by row
    shapes: list[str] = []
    tags: list[str] = []
    hints: list[str] = []  # the words of its class, id and the like
    label: str = ""
    traits: dict[str, float] = {}
    rivals: list[list[str]] = []  # values of the same shape that stood beside it and were something else
    marks: dict[str, tuple[int, ...]] = {}  # its elements, by the name of one of `Fingerprints.pages`


class Fingerprints(msgspec.Struct, omit_defaults=True):
    """`fields` is keyed by path, such as "price" or "editions.sku", and by "item" and "follow.0"."""

    fields: dict[str, Column] = {}
    addresses: list[str] = []  # the shapes of the pages' URLs
    classes: list[str] = []  # the design's class names
    boilerplate: list[str] = msgspec.field(default=[], name="furniture")  # text that every page had
    pages: dict[str, str] = {}  # outlines, as in a mark of `remember`
    is_of_crawl: bool = False  # then they go with the lesson of that crawl


class Offer(msgspec.Struct):
    spec: str  # of the selector that it would replace
    selector: str


class FingerprintStore:
    """For crawls, `rules run` and MCP alike. A damaged file counts as none: the next run writes it anew."""

    def __init__(self, storage: Storage, folder: str = "fingerprints") -> None:
        self._storage, self._folder = storage, folder

    def get(self, site: str, rule_name: str) -> Fingerprints | None:
        return self._read([site, rule_name], Fingerprints)

    def put(self, site: str, rule_name: str, fingerprints: Fingerprints) -> None:
        self._storage.write(
            self._name([site, rule_name]), msgspec.json.encode(fingerprints, order="deterministic")
        )

    def offers(self, rule_name: str) -> dict[str, Offer]:
        """By path, the repairs of the last run or crawl that found any."""
        return self._read([rule_name], dict[str, Offer]) or {}

    def offer(self, rule_name: str, repairs: dict[str, Offer]) -> None:
        self._storage.write(self._name([rule_name]), msgspec.json.encode(repairs))

    def _read(self, key: list[str], kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self._storage.read(self._name(key)), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def _name(self, key: list[str]) -> str:
        # Hashed, since a rule's name can come from a seed event.
        return f"{self._folder}/{hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:32]}.json"
