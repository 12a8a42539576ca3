"""What is remembered of one rule on one site, and where it is kept. Every collection here is bounded."""

import hashlib

import msgspec

from flowstone.storage.files import Storage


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


class Fingerprints(msgspec.Struct, omit_defaults=True):
    """`fields` is keyed by path, such as "price" or "editions.sku", and by "item" and "follow.0"."""

    fields: dict[str, Column] = {}
    addresses: list[str] = []  # the shapes of the pages' URLs
    classes: list[str] = []  # the design's class names
    boilerplate: list[str] = msgspec.field(default=[], name="furniture")  # text that every page had


class FingerprintStore:
    def __init__(self, storage: Storage, folder: str) -> None:
        self._storage, self._folder = storage, folder

    def get(self, site: str, rule_name: str) -> Fingerprints | None:
        """A damaged file counts as none: the next run that matches writes it anew."""
        try:
            return msgspec.json.decode(self._storage.read(self._name(site, rule_name)), type=Fingerprints)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def put(self, site: str, rule_name: str, fingerprints: Fingerprints) -> None:
        self._storage.write(
            self._name(site, rule_name), msgspec.json.encode(fingerprints, order="deterministic")
        )

    def _name(self, site: str, rule_name: str) -> str:
        # Hashed, since a rule's name can come from a seed event.
        digest = hashlib.sha256(msgspec.json.encode([site, rule_name])).hexdigest()
        return f"{self._folder}/{digest[:32]}.json"
