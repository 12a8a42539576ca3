"""The events that derive an ended crawl again. Nothing is fetched, and memory is told nothing."""

import time

from msgspec.structs import asdict, replace

from flowstone.content.capture import ParsedCapture
from flowstone.events.base import Event, event_id
from flowstone.events.commands import Replay
from flowstone.events.derived import Document
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import Asset, CrawlReplayed, Page
from flowstone.events.work import Derive
from flowstone.extract.rules.rulebook import rulebook, used, with_rules
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.bodies import BodyStore


def replay_events(command: Replay, derivation: str, bodies: BodyStore) -> list[Event]:
    """To be sent in order: a replay that is cut short then never shows. Raises if it could not be whole."""
    crawl_id, now = command.crawl_id, time.time()
    reader = CrawlReader(bodies.storage, crawl_id)
    fetched = reader.fetched()
    captures: list[Page | Asset] = [*reader.events(Page), *reader.events(Asset)]
    if fetched is None or len(captures) < fetched.pages + fetched.assets:
        raise FlowstoneError(f"The tables lack captures of {crawl_id}. `flowstone rebuild` restores them.")
    shown = {each.capture_id for each in reader.events(Document, reader.shown()) if each.sha256}
    needed = (ParsedCapture(each, derivation, bodies) for each in captures if each.id in shown)
    if gone := [each.capture.url for each in needed if not bodies.is_intact(each.sha256)]:
        raise FlowstoneError(
            f"{len(gone):,} bodies of {crawl_id} were pruned, lost or corrupt, "
            f"such as that of {gone[0]}. Its rows are left as they are."
        )
    options = replace(
        fetched.options,
        no_memory=True,
        no_archive=not command.archive,
        no_digests=command.no_digests,
        no_index=fetched.options.no_index if command.index is None else not command.index,
        strict=command.strict,
    )
    if command.rules:
        options = replace(options, rulebook=with_rules(options.rulebook, command.rules, bodies))
        captures = [replace(each, rulebook=options.rulebook) for each in captures]
    rules = rulebook(options.rulebook, bodies).rules if options.rulebook else []
    work = (
        Derive(
            id=event_id(derivation, each.id),
            crawl_id=crawl_id,
            at=now,
            derivation=derivation,
            capture=replace(each, no_digests=options.no_digests),
        )
        for each in captures
    )
    announced = replace(fetched, id=event_id(derivation), at=now, options=options, observations=0)
    return [
        *(used(rule, crawl_id, derivation, now) for rule in rules),
        *work,
        CrawlReplayed(**asdict(announced), replay=derivation),
    ]
