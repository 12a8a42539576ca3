"""`crawl`, the main job, and `publish`, which only sends its seed."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli.options import Broker, Storage
from flowstone.cli.seed_flags import takes_seed
from flowstone.cli.text import say
from flowstone.events.errors import FlowstoneError, InputError

if TYPE_CHECKING:
    from flowstone.events.facts import CrawlFinished
    from flowstone.events.seed import Seed
    from flowstone.settings import Settings
    from flowstone.worker.local import LocalServices

INTERRUPTED = 130
MOST_SCOPES_SHOWN = 5


@takes_seed
def crawl(
    seed: "Seed",
    context: typer.Context,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.zim", help="Default: HOST.zim.")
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
    from flowstone.cli import preflight
    from flowstone.cli.connect import services_for
    from flowstone.cli.ticket import Ticket
    from flowstone.settings import Settings

    began, settings = time.monotonic(), Settings.load(broker, storage)
    if seed.no_archive and output:
        raise InputError("--no-archive writes no file, so leave out -o.")
    if not seed.no_archive:
        preflight.require_writable(output := output or preflight.default_output(seed.all_urls[0]))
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

    import msgspec

    from flowstone.events.seed import new_crawl_id

    seed = msgspec.structs.replace(seed, crawl_id=unfinished if unfinished and not fresh else new_crawl_id())
    _announce(seed, resumed=seed.crawl_id == unfinished)
    finished = _run(seed, services, ticket.write, unfinished if fresh else None, not no_worker)
    if finished is None:
        say("Stopped. The same command resumes this crawl; with --fresh it starts again.")
        raise typer.Exit(INTERRUPTED)

    from flowstone.cli import summary
    from flowstone.storage import files

    store = files.Storage(settings.storage)
    if output and finished.archive_path:
        summary.deliver(finished.archive_path, store, output)
    ticket.clear()
    if as_json:
        print(
            msgspec.json.encode(msgspec.to_builtins(finished) | {"output": output and str(output)}).decode()
        )
    summary.report_rules(finished, [Path(path) for path in context.params["rules"] or ()])
    if finished.state != "finished":
        raise FlowstoneError(finished.reason or f"The crawl was {finished.state}.")
    output = output if finished.archive_path else None
    summary.report(finished, store, output, time.monotonic() - began)
    if output and not as_json:
        print(output)
    if finished.curable:
        raise typer.Exit(3)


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
    scopes = ", ".join(str(Scope.of(url, seed.options)) for url in urls[:MOST_SCOPES_SHOWN])
    more = f" and {len(urls) - MOST_SCOPES_SHOWN:,} more" if len(urls) > MOST_SCOPES_SHOWN else ""
    say(f"{'Resuming' if resumed else 'Starting'} crawl {seed.crawl_id}. Scope: {scopes}{more}")


def _run(
    seed: "Seed",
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
            remember(seed.crawl_id or "")
            return asyncio.run(Watch(seed, settings, services, display).run(abandon))
    except KeyboardInterrupt:
        return None
    finally:
        services.release()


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

    from flowstone.cli.connect import services_for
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
