"""Sends seeds, reads events, and follows a crawl to its end."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec.structs import replace

from flowstone.client import preflight
from flowstone.client.connection import Connection
from flowstone.client.results import Output, Result, hand_over
from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.commands import Cancel, Pause
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import CrawlDeleted, CrawlFinished, CrawlPaused, Failure
from flowstone.events.seed import Seed, new_crawl_id
from flowstone.streams.topics import EVENTS

if TYPE_CHECKING:
    from flowstone.history.unfinished import Claim
    from flowstone.streams.client import Client as Log
    from flowstone.streams.client import Offsets

Rules = Sequence[dict[str, Any] | str | os.PathLike[str]]  # each as in a seed, or a file or folder of them
Watcher = Callable[[Event | str], None]  # is given a crawl's own events, its progress, and remarks

FOLLOWED = ("crawls", "failures", "progress")
PAUSE_WAIT = 8


def ignore(_: object) -> None:
    pass


def rules_of(rules: Rules) -> list[dict[str, Any] | str]:
    found = [each for each in rules if not isinstance(each, os.PathLike)]
    if paths := [Path(each) for each in rules if isinstance(each, os.PathLike)]:
        from flowstone.extract.rules.load import load_rules

        found += [rule.data for rule in load_rules(paths)]
    return found


def seed_of(client: Connection, url: str | Seed, options: dict[str, Any]) -> Seed:
    """Checked as a worker will check it, and with its secrets kept back."""
    from flowstone.intake.seeds import checked

    if not isinstance(url, Seed):
        try:
            fields = {"url": url, **options, "rules": rules_of(options.get("rules") or ())}
            url = codec.decode_seed(msgspec.json.encode(fields))
        except (TypeError, UnicodeEncodeError) as error:
            raise InputError(f"not a seed: {error}") from None
    return checked(url, client.settings.storage)


async def publish(client: Connection, /, url: str | Seed, **options: Any) -> str:
    """Returns the crawl's id. The options are a seed's fields, such as max_pages, rules or crawl_id."""
    seed = await asyncio.to_thread(seed_of, client, url, options)
    if seed.extend and seed.crawl_id is None:
        seed, _ = await asyncio.to_thread(_identified, client, seed, None)
    return await (await client.log()).publish(seed)


def events(
    client: Connection,
    *topics: str,
    start: Literal["beginning", "end"] | int | datetime = "beginning",
    crawl_id: str | None = None,
    follow: bool = False,
) -> AsyncGenerator[Event, None]:
    """Each at least once. With no topics, those of all. An int is an offset in every partition.

    Without `follow` it ends at what the topics held when it began.
    """
    names = [topic.removeprefix(f"{client.settings.prefix}.") for topic in topics] or list(EVENTS)
    if unknown := [name for name in names if name not in EVENTS]:
        raise InputError(f"{unknown[0]!r} is no topic of events. Those are {', '.join(EVENTS)}.")
    is_offset = isinstance(start, int) and start >= 0
    if not (is_offset or isinstance(start, datetime) or start in ("beginning", "end")):
        raise InputError(f'start={start!r}: give "beginning", "end", an offset or a datetime.')

    async def reading() -> AsyncGenerator[Event, None]:
        position = max(0.0, start.timestamp()) if isinstance(start, datetime) else start
        async with contextlib.aclosing(
            (await client.log()).events(names, position, follow, crawl_id)
        ) as found:
            async for event in found:
                yield event

    return reading()


async def wait(
    client: Connection, crawl_id: str, timeout: float | None = None, round: int = 0
) -> CrawlFinished:
    """Returns once the crawl's tables and archive are complete, or it has failed: see its `state`.

    `round` counts the times that the crawl was continued. Raises TimeoutError after `timeout` seconds.
    """
    log = await client.log()
    try:
        async with asyncio.timeout(timeout):
            return await ending(client, crawl_id, await log.ends(["progress"]), round=round)
    except TimeoutError:
        raise TimeoutError(f"Crawl {crawl_id} did not finish within {timeout:g} s.") from None


async def ending(
    client: Connection,
    crawl_id: str,
    since: "Offsets",
    watcher: Watcher = ignore,
    round: int = 0,
    replay: str | None = None,
) -> CrawlFinished:
    """The one wait. A partition that `since` leaves out is read from its beginning."""
    from flowstone.history.unfinished import standing

    log = await client.log()
    reads_old_failures = not since.keys() >= set(log.partitions(["failures"]))

    async def reading() -> CrawlFinished:
        async with contextlib.aclosing(log.events(FOLLOWED, since, crawl_id=crawl_id)) as found:
            while True:
                event = await anext(found)
                if isinstance(event, CrawlDeleted):
                    raise FlowstoneError(f"Crawl {crawl_id} was deleted.")
                if isinstance(event, Failure):
                    # It may have begun all the same, from another sending of its seed.
                    if event.stage == "intake" and not (
                        reads_old_failures and (await standing(log, crawl_id)).state
                    ):
                        raise FlowstoneError(f"Crawl {crawl_id} could not start: {event.reason}")
                elif getattr(event, "round", round) >= round and getattr(event, "replay", replay) == replay:
                    if isinstance(event, CrawlFinished):
                        return event
                    watcher(event)

    return await client.supervised(reading())


async def crawl(
    client: Connection,
    /,
    url: str | Seed,
    *,
    output: Output = False,
    fresh: bool = False,
    workers: bool = True,
    watcher: Watcher = ignore,
    **options: Any,
) -> Result:
    """Starts what it needs, and returns when the crawl has ended. An interrupt pauses the crawl.

    It resumes an unfinished crawl of the same URLs, or with `fresh` cancels that. `output` is a file for a
    copy of the archive, or True for HOST.zim. Raises CrawlError for a crawl that failed or was cancelled.
    """
    seed = await asyncio.to_thread(seed_of, client, url, options)
    await client.services()  # A broker that is out of reach is named before a site that is.
    unreachable = await asyncio.to_thread(preflight.check, seed, client.settings, output, workers, watcher)
    log = await client.log("workers" if workers else "broker")
    from flowstone.history.unfinished import Claim, set_claim

    is_named, urls = seed.crawl_id is not None, seed.all_urls
    earlier = None if is_named else await _earlier(client, log, seed, fresh)
    if unreachable and not earlier:
        raise unreachable
    seed, round = await asyncio.to_thread(_identified, client, seed, earlier)
    assert seed.crawl_id
    watcher(_announcement(seed, resumed=bool(earlier)))

    async def claim(job: Claim | None) -> None:
        if not is_named:
            await set_claim(log, seed.series, job)

    async def run(seed: Seed, round: int, has_past: bool) -> CrawlFinished:
        assert seed.crawl_id
        await claim(Claim(seed.crawl_id, round))
        since = await log.ends(FOLLOWED[has_past:])
        await log.publish(seed)
        return await follow(client, seed.crawl_id, since, watcher, round, on_paused=lambda: claim(None))

    finished = await run(seed, round, has_past=is_named or bool(earlier))
    if finished.lost:
        watcher(f"{finished.lost:,} of its captures did not survive in the storage. Fetching again.")
        finished = await run(replace(seed, extend=True), finished.round + 1, has_past=False)
    return await hand_over(client, finished, output, urls[0], lambda: claim(None))


async def follow(
    client: Connection,
    crawl_id: str,
    since: "Offsets",
    watcher: Watcher,
    round: int,
    on_paused: Callable[[], Awaitable[None]] | None = None,
) -> CrawlFinished:
    """As `ending`, but an interrupt pauses the crawl, and a pause that needs the user is an error."""
    from flowstone.client.commands import send

    began = time.time() - 0.001

    def watch(event: Event | str) -> None:
        if isinstance(event, CrawlPaused) and event.reason and event.at >= began:
            raise FlowstoneError(f"Paused: {event.reason.rstrip('.')}. The same command then resumes.")
        if not isinstance(event, CrawlPaused) or event.at >= began:
            watcher(event)

    try:
        return await ending(client, crawl_id, since, watch, round)
    except asyncio.CancelledError:
        with contextlib.suppress(TimeoutError, FlowstoneError):
            async with asyncio.timeout(PAUSE_WAIT):
                await send(client, Pause(crawl_id=crawl_id))
                if on_paused:
                    await on_paused()
        raise


async def _earlier(client: Connection, log: "Log", seed: Seed, fresh: bool) -> "Claim | None":
    from flowstone.client.commands import send
    from flowstone.history.unfinished import FETCHING, resumable, standing

    earlier = await resumable(log, seed.series, seed.options)
    if earlier and fresh and (await standing(log, earlier.crawl_id)).state in FETCHING:
        with contextlib.suppress(InputError):  # It has ended meanwhile.
            await send(client, Cancel(crawl_id=earlier.crawl_id))
    return None if fresh else earlier


def _identified(client: Connection, seed: Seed, earlier: "Claim | None") -> tuple[Seed, int]:
    """The seed with its crawl's id, and the round of that crawl to wait for."""
    crawl_id, round = earlier or (seed.crawl_id, 0)
    if not (seed.extend or round):
        return replace(seed, crawl_id=crawl_id or new_crawl_id()), 0
    from flowstone.materialize.snapshots import predecessor

    last = predecessor(client.storage, seed.series, replace(seed, extend=True, crawl_id=crawl_id))
    if earlier:
        is_due = last is not None and last.crawl_id == crawl_id and last.round < round
        return replace(seed, crawl_id=crawl_id, extend=is_due), round
    if last is None:
        raise InputError("--continue found no finished crawl of these URLs. Leave it out to start one.")
    return replace(seed, crawl_id=last.crawl_id), last.round + 1


def _announcement(seed: Seed, resumed: bool) -> str:
    from flowstone.urls.scope import Scope

    urls, shown = seed.all_urls, 5
    scopes = ", ".join(str(Scope.of(url, seed.options)) for url in urls[:shown])
    more = f" and {len(urls) - shown:,} more" if len(urls) > shown else ""
    more = " and the rest of the list" if seed.url_list else more
    verb = "Resuming" if resumed else "Continuing" if seed.extend else "Starting"
    again = "\nIt repeats for as long as workers run, as after `flowstone up`." * bool(seed.every)
    return f"{verb} crawl {seed.crawl_id}. Scope: {scopes}{more}{again}"
