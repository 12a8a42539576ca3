"""commands -> frontier, crawls, replays, failures. A command is acknowledged once it has taken effect."""

import asyncio
import weakref
from collections.abc import Sequence

from flowstone.events import codec
from flowstone.events.base import event_id
from flowstone.events.commands import Cancel, Command, Delete, Pause, Replay, Resume
from flowstone.events.errors import InputError
from flowstone.events.facts import CrawlFetched, CrawlStarted
from flowstone.events.seed import crawl_id_for
from flowstone.events.work import Start, Stop
from flowstone.history.unfinished import FETCHING, Standing, standing
from flowstone.streams.client import Client, first
from flowstone.streams.stage import Context, Effects, Input, Stage
from flowstone.streams.topics import Addressed, Output
from flowstone.urls.identity import site_of

ENDED = ("finished", "suspect", "failed", "abandoned")
# For each command, the states that it acts on, and those in which nothing is left to do.
STATES: dict[type[Command], tuple[tuple[str, ...], tuple[str, ...]]] = {
    Pause: (("running",), ("paused",)),
    Resume: (("paused",), ("running",)),
    Cancel: (FETCHING, ("abandoned",)),
    Replay: ((*ENDED, "packing"), ()),
    Delete: ((*ENDED, "paused", "packing", "deleted"), ()),
}
SLACK = 1.0  # seconds by which a command may seem older than the start that it follows


class CommandAgent(Stage[Command]):
    name = "command"
    topics = ("commands",)
    concurrency = 16
    waits = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._log = Client(context.settings, context.bus)
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    def decode(self, data: bytes) -> Command:
        return codec.decode_command(data)

    async def handle(self, inputs: Sequence[Input[Command]]) -> Effects:
        [message] = inputs
        command = message.value
        async with self._turns.setdefault(command.crawl_id, asyncio.Lock()):
            crawl = await standing(self._log, command.crawl_id)
            if not is_due(command, crawl, strict=False):
                # It may have overtaken the seed that starts or resumes its crawl.
                for topic in ("seeds", "frontier"):
                    await self._log.caught_up("frontier", [topic])
                crawl = await standing(self._log, command.crawl_id)
            if is_due(command, crawl):
                await self._carry_out(command, crawl, message)
        return Effects()

    async def _carry_out(self, command: Command, crawl: Standing, message: Input[Command]) -> None:
        log, bodies = self._log, self.context.bodies
        if isinstance(command, Pause | Resume | Cancel):
            await steer(log, command, crawl, message.at)
            return
        if isinstance(command, Delete) and crawl.state in FETCHING:
            await steer(log, Cancel(crawl_id=command.crawl_id), crawl, message.at)
        await standing(log, command.crawl_id, until=(*ENDED, "deleted"))
        if isinstance(command, Delete):
            from flowstone.history.removal import delete

            await delete(log, bodies.storage, command.crawl_id)
        else:
            from flowstone.intake.replay import replay_events

            derivation = command.replay_id or f"replay-{crawl_id_for(message.at, message.place)}"
            await log.send_all(await asyncio.to_thread(replay_events, command, derivation, bodies))


def is_due(command: Command, crawl: Standing, strict: bool = True) -> bool:
    """False where there is nothing to do. If `strict`, raises InputError where it cannot be done."""
    verb, crawl_id = type(command).__name__.lower(), command.crawl_id
    acts_on, done = STATES[type(command)]
    if crawl.state == "running" and crawl.started and crawl.started.is_import:
        acts_on, done = (FETCHING if isinstance(command, Cancel | Delete) else ()), ()
        why = "it is an unfinished import. Import the file again, or cancel it"
    elif crawl.state is None:
        why = "the log has no such crawl. `flowstone status` lists them"
    elif crawl.state in FETCHING:
        why = f"it is {crawl.state}, and not finished. Let it end, or cancel it"
    else:
        why = f"it is {crawl.state}"
    if strict and crawl.state not in (*acts_on, *done):
        raise InputError(f"Cannot {verb} crawl {crawl_id}: {why}.")
    return crawl.state in acts_on


async def steer(log: Client, command: Pause | Resume | Cancel, crawl: Standing, sent_at: float) -> None:
    """Returns once the log shows the new state."""
    started = crawl.started
    assert started is not None
    if sent_at < started.at - SLACK:  # A worker that was killed reads its last commands again.
        raise InputError(f"Crawl {started.crawl_id} has been started since this command was sent.")
    at = max(sent_at, crawl.at + 0.001)
    await log.bus.send([_for_frontier(command, started, at)])
    others = {"running", "paused", "packing", "deleted", *ENDED} - {str(crawl.state)}
    await first(standing(log, started.crawl_id, until=others), log.caught_up("frontier", ["frontier"]))
    if isinstance(command, Cancel):
        if (await standing(log, started.crawl_id)).state in FETCHING:
            await log.bus.send([_abandoned(started, at)])
        await standing(log, started.crawl_id, until=(*ENDED, "deleted"))


def _for_frontier(command: Pause | Resume | Cancel, started: CrawlStarted, at: float) -> Output:
    crawl_id, site = started.crawl_id, site_of(started.url)
    if isinstance(command, Resume):
        return Start(
            id=event_id(crawl_id, "start", at),
            crawl_id=crawl_id,
            at=at,
            site=site,
            urls=started.urls,
            options=started.options,
            round=started.round,
        )
    stop = Stop(
        id=event_id(crawl_id, "stop", at), crawl_id=crawl_id, at=at, abandon=isinstance(command, Cancel)
    )
    return Addressed(stop, site)


def _abandoned(started: CrawlStarted, at: float) -> CrawlFetched:
    """The end of a crawl that no frontier has, as with an import that was killed."""
    return CrawlFetched(
        id=event_id(started.crawl_id, "abandoned", started.round),
        crawl_id=started.crawl_id,
        at=at,
        urls=started.urls,
        options=started.options,
        pages=0,
        assets=0,
        redirects=0,
        failures=0,
        abandoned=True,
        meta=started.meta,
        round=started.round,
    )
