"""Where a crawl stands by the log, and which crawl a repeated `crawl` command resumes.

The compacted topic `unfinished` spares that command the reading of all history. It holds:

- a checkpoint: the crawls that were open at some offsets of `crawls`, from which any reader folds on;
- a claim for each set of seeds whose result a command awaits, which outlasts the crawl's end if the command
  is killed, so that the next one delivers that result.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from flowstone.events.base import Event, event_id
from flowstone.events.facts import CrawlDeleted, CrawlFetched, CrawlFinished, CrawlPaused, CrawlStarted
from flowstone.events.seed import Options
from flowstone.streams.bus import Outgoing
from flowstone.streams.client import Client
from flowstone.streams.topics import MAX_MESSAGE_BYTES, UNFINISHED

FETCHING = ("running", "paused")
_CHECKPOINT = b"checkpoint"


@dataclass
class Standing:
    """A fold of one crawl's events, in which repeats and replays change nothing."""

    state: str | None = None  # as in the table `crawls`, or "deleted". None: the log has no such crawl.
    round: int = 0
    at: float = 0
    started: CrawlStarted | None = None  # the last start or resume

    def note(self, event: Event) -> None:
        if self.state == "deleted" or getattr(event, "replay", None):
            return
        match event:
            case CrawlDeleted():
                self.state = "deleted"
            case CrawlStarted() | CrawlPaused() | CrawlFetched() | CrawlFinished():
                state = _state(event)
                if (event.round, _phase(state), event.at) >= (self.round, _phase(self.state), self.at):
                    self.state, self.round, self.at = state, event.round, event.at
                    self.started = event if isinstance(event, CrawlStarted) else self.started


async def standing(log: Client, crawl_id: str, until: Iterable[str] = ()) -> Standing:
    """With `until`, it waits for one of those states."""
    found, wanted = Standing(), set(until)
    ends = await log.ends(["crawls"]) if wanted else {}
    async for event in log.events(["crawls"], follow=False, crawl_id=crawl_id):
        found.note(event)
    async with contextlib.aclosing(log.events(["crawls"], ends, crawl_id=crawl_id)) as later:
        while wanted and found.state not in wanted:
            found.note(await anext(later))
    return found


class Claim(NamedTuple):
    crawl_id: str
    round: int


async def set_claim(log: Client, urls: Iterable[str], claim: Claim | None) -> None:
    value = claim and msgspec.json.encode(claim)
    await log.bus.deliver([Outgoing(UNFINISHED, _key(urls).encode(), value, 0)])


async def resumable(log: Client, urls: Iterable[str], options: Options) -> Claim | None:
    """A claimed crawl of these seeds, else the newest that is paused, or is running with these options."""
    key = _key(urls)
    saved = {record.key: record.value async for record in log.records([UNFINISHED], follow=False)}
    if value := saved.get(key.encode()):
        claim = msgspec.json.decode(value, type=Claim)
        now = await standing(log, claim.crawl_id)
        if now.state != "deleted" and (now.state, now.round) != ("abandoned", claim.round):
            return claim
    found = [
        Claim(crawl_id, crawl.round)
        for crawl_id, crawl in (await _open_crawls(log, saved.get(_CHECKPOINT))).items()
        # A resume replaces the options, which would hijack somebody else's running crawl.
        if crawl.seeds == key and (crawl.is_paused or crawl.options == _digest(options))
    ]
    return found[-1] if found else None


class _Open(msgspec.Struct, array_like=True):
    seeds: str
    options: str
    round: int
    is_paused: bool = False


class _Checkpoint(msgspec.Struct):
    offsets: dict[int, int] = {}
    crawls: dict[str, _Open] = {}


async def _open_crawls(log: Client, saved: bytes | None) -> dict[str, _Open]:
    checkpoint = msgspec.json.decode(saved, type=_Checkpoint) if saved else _Checkpoint()
    ends = await log.ends(["crawls"])
    if any(checkpoint.offsets.get(tp.partition, 0) > end for tp, end in ends.items()):
        checkpoint = _Checkpoint()  # The log has lost its end.
    starts = {tp: checkpoint.offsets.get(tp.partition, 0) for tp in ends}
    crawls = checkpoint.crawls
    if starts == ends:
        return crawls
    async for event in log.events(["crawls"], starts, follow=False):
        match event:
            case CrawlStarted():
                crawls[event.crawl_id] = _Open(
                    _key(event.options.series_of(event.urls)), _digest(event.options), event.round
                )
            case CrawlPaused() if event.crawl_id in crawls:
                crawls[event.crawl_id].is_paused = True
            case CrawlFinished(replay=None) | CrawlDeleted():
                crawls.pop(event.crawl_id, None)
    value = msgspec.json.encode(_Checkpoint({tp.partition: end for tp, end in ends.items()}, crawls))
    if len(value) < MAX_MESSAGE_BYTES:
        await log.bus.deliver([Outgoing(UNFINISHED, _CHECKPOINT, value, 0)])
    return crawls


def _state(event: CrawlStarted | CrawlPaused | CrawlFetched | CrawlFinished) -> str:
    if isinstance(event, CrawlFinished):
        return event.state
    return {CrawlStarted: "running", CrawlPaused: "paused", CrawlFetched: "packing"}[type(event)]


def _phase(state: str | None) -> int:
    """It counts before time, because the later phases are stamped by other machines' clocks."""
    return 0 if state is None or state in FETCHING else 1 if state == "packing" else 2


def _key(urls: Iterable[str]) -> str:
    return event_id(*urls)


def _digest(options: Options) -> str:
    return event_id(msgspec.json.encode(replace(options, rulebook=None, previous=None)))
