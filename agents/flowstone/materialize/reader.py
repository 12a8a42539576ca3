"""Reads one crawl's events back from its parts, with pyarrow alone, while others still write them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import msgspec
import pyarrow as pa

from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.derived import Document
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Asset, CrawlFetched, CrawlFinished, Failure, Page, Redirect
from flowstone.materialize import shared
from flowstone.materialize.columns import TIEBREAK, from_row
from flowstone.materialize.parts import corrupt, crawl_folder, own_parts, read_rows
from flowstone.materialize.tables import STORED, VISIT_STAGES
from flowstone.storage.files import Storage

E = TypeVar("E", bound=Event)
Row = dict[str, Any]


class CrawlReader:
    """For one thread at a time. Keep it between polls: `is_complete` reads each part only once."""

    def __init__(self, storage: Storage, crawl_id: str) -> None:
        self.storage = storage
        self.crawl_id = crawl_id
        self._polled: set[str] = set()
        # By type and derivation, which is None for facts.
        self._ids: dict[tuple[str, str | None], set[str]] = defaultdict(set)
        # By derivation: the captures that have a document, and the siblings that those documents name.
        self._answered: dict[str, set[str]] = defaultdict(set)
        self._promised: dict[str, Counter[str]] = defaultdict(Counter)

    def events(self, kind: type[E], derivation: str | None = None) -> list[E]:
        """Sorted by id, with the duplicates that the tables keep. With no derivation, those of all."""
        kept: dict[str, tuple[tuple[int, float, int], E]] = {}
        for row in self._rows(codec.tag(kind), None, set()):
            if derivation is not None and row.get("derivation") not in (None, derivation):
                continue
            rank = (-row.get("round", 0), row["at"], row.pop(TIEBREAK))
            if row["id"] not in kept or rank < kept[row["id"]][0]:
                kept[row["id"]] = (rank, from_row(kind, row))
        return [kept[key][1] for key in sorted(kept)]

    def fetched(self) -> CrawlFetched | None:
        """The end of the crawl's latest round of fetching."""
        return max(self.events(CrawlFetched), key=lambda each: each.round, default=None)

    def urls(self, kind: type[Event]) -> set[str]:
        """Those of every derivation, read without the rest of the rows."""
        return {row["url"] for row in self._rows(codec.tag(kind), ["url"], set())}

    def columns(self, kind: type[Event], derivation: str, *names: str) -> Iterator[Row]:
        """Of one derivation, with duplicates."""
        rows = self._rows(codec.tag(kind), [*names, "derivation"], set())
        return (row for row in rows if row["derivation"] == derivation)

    def ending(self) -> CrawlFinished | None:
        """That of the crawl's latest round, and not of a replay."""
        endings = (each for each in self.events(CrawlFinished) if not each.replay)
        return max(endings, key=lambda each: each.round, default=None)

    def shown(self) -> str:
        """The derivation that the tables show."""
        finished = [each for each in self.events(CrawlFinished) if each.has_results]
        last = max(finished, key=lambda each: (each.at, each.id), default=None)
        return (last and last.replay) or self.crawl_id

    def has(self, events: Iterable[Event]) -> bool:
        wanted: dict[str, set[str]] = defaultdict(set)
        for event in events:
            wanted[codec.tag(type(event))].add(event.id)
        return all(
            ids <= {row["id"] for row in self._rows(tag, ["id"], set())} for tag, ids in wanted.items()
        )

    def is_complete(self, fetched: CrawlFetched, derivation: str) -> bool:
        """Whether every fact that `fetched` counts is stored, and all that was derived from them."""
        facts: dict[type[Event], int] = {
            Page: fetched.pages,
            Asset: fetched.assets,
            Redirect: fetched.redirects,
            Failure: fetched.failures,
        }
        if not all(self._reaches(codec.tag(kind), None, count) for kind, count in facts.items()):
            return False
        self._poll_documents()
        if not all(self._ids[codec.tag(kind), None] <= self._answered[derivation] for kind in (Page, Asset)):
            return False
        return all(self._reaches(tag, derivation, count) for tag, count in self._promised[derivation].items())

    def _reaches(self, tag: str, derivation: str | None, count: int) -> bool:
        if len(self._ids[tag, derivation]) >= count:
            return True
        if tag not in map(codec.tag, STORED):
            raise FlowstoneError(
                f"Crawl {self.crawl_id} has events of type {tag!r}, which no table takes. "
                "Run the same version of Flowstone on every worker."
            )
        is_failure = tag == codec.tag(Failure)
        for row in self._rows(tag, ["id", "derivation", *(["stage"] if is_failure else [])], self._polled):
            if not is_failure or row["stage"] in VISIT_STAGES or row.get("derivation"):
                self._ids[tag, row.get("derivation")].add(row["id"])
        return len(self._ids[tag, derivation]) >= count

    def _poll_documents(self) -> None:
        for row in self._rows(codec.tag(Document), ["derivation", "capture_id", "siblings"], self._polled):
            answered = self._answered[row["derivation"]]
            if row["capture_id"] not in answered:
                answered.add(row["capture_id"])
                self._promised[row["derivation"]].update(msgspec.json.decode(row.get("siblings", "{}")))

    def _rows(self, tag: str, columns: list[str] | None, done: set[str]) -> Iterator[Row]:
        """The rows of the parts that are not in `done`, to which it adds them."""
        missing: set[str] = set()
        while names := [name for name in self._parts(tag) if name not in done]:
            for name in names:
                try:
                    rows = self._read(name, columns)
                except FileNotFoundError:
                    if name in missing:
                        raise FlowstoneError(f"Part {self.storage.address(name)} is missing.") from None
                    # It was merged into another part since the listing, so list again.
                    missing.add(name)
                    break
                yield from rows
                done.add(name)
            else:
                return

    def _parts(self, tag: str) -> list[str]:
        # In this order, since rows move only from a crawl's folder to the shared one.
        own = own_parts(self.storage, crawl_folder(tag, self.crawl_id))
        return own + shared.candidates(self.storage, tag, self.crawl_id)

    def _read(self, name: str, columns: list[str] | None) -> list[Row]:
        if f"/{shared.FOLDER}/" in name:
            table = shared.rows_of(self.storage, name, self.crawl_id, columns)
            return [] if table is None else list(table.to_pylist())
        with self.storage.open(name) as file:
            try:
                return read_rows(file, columns)
            except pa.ArrowInvalid as error:
                raise corrupt(self.storage, name, error) from None
            except FileNotFoundError:
                raise
            except OSError as error:
                if error.errno is None and self.storage.is_local:  # Arrow's own, for a damaged footer or page
                    raise corrupt(self.storage, name, error) from None
                raise OutageError(f"Cannot read {self.storage.address(name)}: {error}") from error


def standing(failures: list[Failure], documents: list[Document]) -> list[Failure]:
    """Without those that a later fetch has cured, and commands that were refused."""
    captured = {document.url for document in documents if document.sha256}
    rounds = {document.url: document.round for document in documents}
    return [
        each
        for each in failures
        if each.stage != "command"
        if (each.round >= rounds.get(each.url or "", 0) if each.derivation else each.url not in captured)
    ]
