"""The events that derive a finished crawl again. Nothing is fetched, and memory is told nothing."""

import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, replace

from flowstone.content.capture import ParsedCapture
from flowstone.events.base import Event, event_id
from flowstone.events.derived import Document
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import Asset, CrawlReplayed, Page
from flowstone.events.seed import new_crawl_id
from flowstone.events.work import Derive
from flowstone.extract.rules.pinning import used
from flowstone.extract.rules.rulebook import rulebook, with_rules
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.bodies import BodyStore


class Replay:
    """`changes` are options that differ from the crawl's. Raises at once if it could not be whole."""

    def __init__(
        self, bodies: BodyStore, crawl_id: str, rules: Sequence[dict[str, Any]], **changes: Any
    ) -> None:
        reader = CrawlReader(bodies.storage, crawl_id)
        fetched = reader.fetched()
        if fetched is None or fetched.abandoned:
            raise InputError(f"Crawl {crawl_id} has not finished. Run its command again to resume it.")
        self.derivation = f"replay-{new_crawl_id()}"
        self._bodies, self._fetched = bodies, fetched
        self._captures: list[Page | Asset] = [*reader.events(Page), *reader.events(Asset)]
        if len(self._captures) < fetched.pages + fetched.assets:
            raise FlowstoneError(
                f"The tables lack captures of {crawl_id}. `flowstone rebuild` restores them."
            )
        shown = {each.capture_id for each in reader.events(Document, reader.shown()) if each.sha256}
        if gone := [each.url for each in self._captures if each.id in shown and not self._is_stored(each)]:
            raise FlowstoneError(
                f"{len(gone):,} bodies of {crawl_id} were pruned, lost or corrupt, "
                f"such as that of {gone[0]}. Its rows are left as they are."
            )
        if rules:
            changes["rulebook"] = with_rules(fetched.options.rulebook, rules, bodies)
            self._captures = [replace(each, rulebook=changes["rulebook"]) for each in self._captures]
        self._options = replace(fetched.options, no_memory=True, **changes)
        self._captures = [replace(each, no_digests=self._options.no_digests) for each in self._captures]

    def work(self) -> list[Event]:
        crawl_id, derivation, now = self._fetched.crawl_id, self.derivation, time.time()
        rules = rulebook(self._options.rulebook, self._bodies).rules if self._options.rulebook else []
        events: list[Event] = [used(rule, crawl_id, derivation, now) for rule in rules]
        return events + [
            Derive(
                id=event_id(derivation, each.id),
                crawl_id=crawl_id,
                at=now,
                derivation=derivation,
                capture=each,
            )
            for each in self._captures
        ]

    def announcement(self) -> CrawlReplayed:
        fetched = replace(
            self._fetched, id=event_id(self.derivation), at=time.time(), options=self._options, observations=0
        )
        return CrawlReplayed(**asdict(fetched), replay=self.derivation)

    def _is_stored(self, capture: Page | Asset) -> bool:
        return self._bodies.is_intact(ParsedCapture(capture, self.derivation, self._bodies).sha256)
