"""`crawl`, the main job, and `publish`, which only sends its seed."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli.options import Broker, Storage
from flowstone.cli.seed_flags import takes_seed
from flowstone.cli.text import counted, say
from flowstone.events.errors import FlowstoneError, InputError

if TYPE_CHECKING:
    from flowstone.events.facts import CrawlFinished
    from flowstone.events.seed import Seed
    from flowstone.settings import Settings
    from flowstone.worker.local import LocalServices

INTERRUPTED = 130
MAX_SCOPES_SHOWN = 5


@takes_seed
def crawl(
    seed: "Seed",
    context: typer.Context,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE.zim", help="Default: HOST.zim, if no other site has it."
        ),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Abandon an unfinished crawl of these URLs.")
    ] = False,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave all the work to workers that run elsewhere.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Crawl a site into the tables and a ZIM archive. The same command resumes an unfinished crawl."""
    import msgspec

    from flowstone.cli.ticket import Ticket
    from flowstone.client import preflight
    from flowstone.client.connection import services_for
    from flowstone.settings import Settings

    began, settings = time.monotonic(), Settings.load(broker, storage)
    if seed.no_archive and output:
        raise InputError("--no-archive writes no file, so leave out -o.")
    if not seed.no_archive:
        preflight.require_writable(output or preflight.default_output(seed.all_urls[0]))
    preflight.require_folder(settings.home, "FLOWSTONE_HOME")
    if "://" not in settings.storage:
        preflight.require_folder(settings.storage, "--storage")
    is_direct = _check_session(seed, settings)
    services = services_for(settings)
    ticket = Ticket(seed, settings, None if services.is_local else settings.broker)
    unfinished = ticket.read()
    if not no_worker:
        _check_browser(seed, settings)
        if is_direct and not seed.urls and (fresh or not unfinished):
            preflight.require_host(seed.all_urls[0], seed.timeout)

    seed, round = _identified(seed, settings, None if fresh else unfinished)
    _announce(seed, resumed=bool(unfinished) and not fresh)
    abandon = unfinished.split()[0] if unfinished and fresh else None
    try:
        finished = _run(seed, round, services, ticket.write, abandon, not no_worker)
        if finished and finished.lost:
            say(f"{counted(finished.lost, 'capture')} did not survive in the storage. Fetching again.")
            again = msgspec.structs.replace(seed, extend=True)
            finished = _run(again, finished.round + 1, services, ticket.write, None, not no_worker)
        if finished is None:
            say("Stopped. The same command resumes this crawl; with --fresh it starts again.")
            raise typer.Exit(INTERRUPTED)

        from flowstone.cli.derivation import hand_over

        rule_paths = [Path(path) for path in context.params["rules"] or ()]
        hand_over(finished, settings, output or seed.all_urls[0], as_json, began, rule_paths, ticket.clear)
    finally:
        services.release()  # Last, since Kafka's first stop takes seconds.


def _identified(seed: "Seed", settings: "Settings", unfinished: str | None) -> tuple["Seed", int]:
    """The seed with its crawl's id, and the round of that crawl to wait for."""
    from msgspec.structs import replace

    from flowstone.events.seed import new_crawl_id

    crawl_id, _, round = (unfinished or new_crawl_id()).partition(" ")
    if not (seed.extend or int(round or 0)):
        return replace(seed, crawl_id=crawl_id), 0

    from flowstone.intake.seeds import checked_urls
    from flowstone.materialize.snapshots import predecessor
    from flowstone.storage import files

    wanted = replace(seed, extend=True, crawl_id=unfinished and crawl_id)
    last = predecessor(files.Storage(settings.storage), checked_urls(seed), wanted)
    if unfinished:
        is_due = last is not None and last.crawl_id == crawl_id and last.round < int(round or 0)
        return replace(seed, crawl_id=crawl_id, extend=is_due), int(round or 0)
    if last is None:
        raise InputError("--continue found no finished crawl of these URLs. Leave it out to start one.")
    return replace(seed, crawl_id=last.crawl_id), last.round + 1


def _check_session(seed: "Seed", settings: "Settings") -> bool:
    """False where the site must be reached only through proxies."""
    if seed.session is None:
        return True
    from flowstone.storage import files
    from flowstone.storage.sessions import SessionStore

    return not SessionStore(files.Storage(settings.storage)).get(seed.session).proxies


def _check_browser(seed: "Seed", settings: "Settings") -> None:
    from flowstone.render.chromium import find_chromium, hint

    if seed.render != "never" and not find_chromium(settings):
        if seed.render == "always":
            raise FlowstoneError(hint(settings))
        say(f"{hint(settings)} Pages that need it are kept as served.")


def _announce(seed: "Seed", resumed: bool) -> None:
    from flowstone.urls.scope import Scope

    urls = seed.all_urls
    scopes = ", ".join(str(Scope.of(url, seed.options)) for url in urls[:MAX_SCOPES_SHOWN])
    more = f" and {len(urls) - MAX_SCOPES_SHOWN:,} more" if len(urls) > MAX_SCOPES_SHOWN else ""
    verb = "Resuming" if resumed else "Continuing" if seed.extend else "Starting"
    say(f"{verb} crawl {seed.crawl_id}. Scope: {scopes}{more}")


def _run(
    seed: "Seed",
    round: int,
    services: "LocalServices",
    remember: Callable[[str], None],
    abandon: str | None,
    workers: bool,
) -> "CrawlFinished | None":
    try:
        settings = services.hold(workers=workers)
        import asyncio  # These load while Kafka starts.

        from flowstone.cli.display import Display
        from flowstone.cli.watch import Watch

        with Display() as display:
            if services.is_local:
                services.broker.wait_ready()
            remember(f"{seed.crawl_id} {round}")
            return asyncio.run(Watch(seed, settings, services, display, round).run(abandon))
    except KeyboardInterrupt:
        return None


@takes_seed
def publish(
    seed: "Seed",
    crawl_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Makes sending it again harmless.")
    ] = None,
    broker: Broker = None,
) -> None:
    """Send a seed to the workers, and print its crawl's id."""
    import asyncio

    import msgspec

    from flowstone.client.connection import services_for
    from flowstone.events.seed import CrawlId
    from flowstone.settings import Settings
    from flowstone.streams.client import Client

    try:
        seed = msgspec.structs.replace(seed, crawl_id=msgspec.convert(crawl_id, CrawlId | None))
    except msgspec.ValidationError:
        raise InputError("--crawl-id takes up to 64 letters, digits, '_' and '-'.") from None
    settings = services_for(Settings.load(broker)).running()
    if settings is None:
        raise FlowstoneError(
            "Nothing is running to take the seed. Run `flowstone up` first, or give --broker."
        )

    async def send() -> str:
        async with Client(settings) as client:
            return await client.publish(seed)

    print(asyncio.run(send()))
