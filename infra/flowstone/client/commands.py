"""Pauses, resumes, cancels and replays a crawl through the topic `commands`, and imports one."""

import asyncio
import os
import time
from pathlib import Path

import msgspec

from flowstone.client import preflight
from flowstone.client.connection import Connection
from flowstone.client.crawls import FOLLOWED, Rules, Watcher, ending, follow, ignore, rules_of
from flowstone.client.results import Result, hand_over
from flowstone.client.status import workers_of
from flowstone.events import codec
from flowstone.events.commands import Cancel, Command, Pause, Replay, Resume
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.facts import Failure
from flowstone.events.seed import new_crawl_id

File = str | os.PathLike[str]


async def pause(client: Connection, crawl: str) -> str:
    """Stops a crawl until it is resumed. `crawl` is an id, "last" or "previous"; the id is returned."""
    return await _steer(client, Pause, crawl)


async def cancel(client: Connection, crawl: str) -> str:
    """Ends a crawl as `abandoned`. What it has captured stays."""
    return await _steer(client, Cancel, crawl)


async def resume(client: Connection, crawl: str) -> str:
    """Lets a paused crawl go on. Workers that this had to start run until the client is closed."""
    return await _steer(client, Resume, crawl)


async def see_through(client: Connection, crawl_id: str, watcher: Watcher = ignore) -> Result | None:
    """Follows a crawl that would stand still once this client is closed. None if it has other workers."""
    from flowstone.history.unfinished import standing

    if not (await client.services()).is_sole_holder():
        return None
    log = await client.log()
    since, round = await log.ends(FOLLOWED[1:]), (await standing(log, crawl_id)).round
    return await hand_over(client, await follow(client, crawl_id, since, watcher, round), False)


async def replay(
    client: Connection,
    crawl: str,
    rules: Rules = (),
    *,
    output: File | None = None,
    strict: bool = False,
    no_digests: bool = False,
    index: bool | None = None,
) -> Result:
    """Derives a crawl again with no request to the site, by `rules` if any are given."""
    from flowstone.extract.rules.rulebook import parse_rules
    from flowstone.materialize.lookup import find_crawl

    parse_rules(given := rules_of(rules))
    crawl_id = await asyncio.to_thread(find_crawl, client.storage, crawl)
    if output:
        preflight.require_writable(Path(output))
    command = Replay(
        crawl_id=crawl_id,
        rules=tuple(given),
        replay_id=f"replay-{new_crawl_id()}",
        strict=strict,
        no_digests=no_digests,
        archive=bool(output),
        index=index,
    )
    since = await (await client.log("workers")).ends(FOLLOWED)
    await send(client, command)
    finished = await ending(client, crawl_id, since, replay=command.replay_id)
    return await hand_over(client, finished, output or False)


async def import_file(
    client: Connection,
    file: File,
    rules: Rules = (),
    *,
    output: File | None = None,
    no_index: bool = False,
    no_robots_tags: bool = False,
    watcher: Watcher = ignore,
) -> Result:
    """Takes a WARC, WACZ or ZIM file in as a crawl. Nothing is fetched."""
    from flowstone.exchange.importing import Import
    from flowstone.history.ledger import Ledger
    from flowstone.storage.bodies import BodyStore

    if output and Path(output).resolve() == Path(file).resolve():
        raise InputError(f"-o {output} would replace the file that is imported. Choose another name.")
    if output:
        preflight.require_writable(Path(output))
    given = rules_of(rules)
    read = await asyncio.to_thread(Import, Path(file), BodyStore(client.storage))
    for note in read.notes:
        watcher(f"{note} What is whole is imported.")
    log = await client.log("workers")
    void = (await Ledger.read(log)).void
    events = await asyncio.to_thread(read.events, time.time(), given, no_index, no_robots_tags, void)
    since = await log.ends(FOLLOWED[1:])
    await log.send_all(events)
    return await hand_over(client, await ending(client, events[0].crawl_id, since), output or False)


async def send(client: Connection, command: Command) -> None:
    """Returns once a worker has carried it out, and the tables show that. Raises if it was refused."""
    from flowstone.streams.bus import Outgoing
    from flowstone.streams.topics import MAX_MESSAGE_BYTES

    log = await client.log()
    message = Outgoing("commands", None, codec.encode(command), 0)
    if message.size > MAX_MESSAGE_BYTES:
        raise InputError(f"The rules have {message.size:,} bytes, over the limit of {MAX_MESSAGE_BYTES:,}.")
    since = await log.ends(["failures"])
    [offset] = await log.bus.deliver([message])
    await client.supervised(log.caught_up("frontier", ["commands"]))
    place = f" ({log.cluster.name('commands')}, partition 0, offset {offset})"
    async for event in log.events(["failures"], since, follow=False, crawl_id=command.crawl_id):
        if isinstance(event, Failure) and event.reason.endswith(place):
            reason = event.reason.removesuffix(place)
            raise InputError(reason) if reason.startswith("Cannot ") else FlowstoneError(reason)
    await client.supervised(log.caught_up("sink", ["crawls"]))


async def resolve(client: Connection, crawl: str) -> str:
    """An id is taken as it is, since the tables may not have its crawl yet."""
    from flowstone.materialize.lookup import NAMES, find_crawl

    return await asyncio.to_thread(find_crawl, client.storage, crawl) if crawl in NAMES else crawl


async def _steer(client: Connection, kind: type[Pause | Resume | Cancel], crawl: str) -> str:
    try:
        command = msgspec.convert({"crawl_id": await resolve(client, crawl)}, kind)
    except msgspec.ValidationError:
        raise InputError(f"{crawl!r} is no crawl's id. `flowstone status` lists them.") from None
    from flowstone.streams.client import first

    log, services = await client.log("broker"), await client.services()

    async def provide_workers() -> None:
        # On a cluster that has workers, one more with another storage would take work that it cannot do.
        while not services.is_local and (await workers_of(log, services.dead_members()))["frontier"]:
            await asyncio.sleep(1)  # Kafka lists a dead worker for a while.
        await client.log("workers")
        await asyncio.Event().wait()

    await first(send(client, command), provide_workers())
    return command.crawl_id
