"""Waits for the workers to derive a crawl, and hands the result over."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import msgspec
import typer

from flowstone.cli import summary
from flowstone.client import preflight
from flowstone.client.connection import services_for
from flowstone.client.destination import deliver
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import CrawlFinished
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.streams.client import Client
from flowstone.worker.local import LocalServices

Send = Callable[[Client, BodyStore], Awaitable[str]]  # publishes the work, and gives its derivation id


def follow(
    broker: str | None,
    storage: str | None,
    crawl_id: str,
    send: Send,
    output: Path | None,
    as_json: bool,
    rule_paths: Sequence[Path] = (),
) -> None:
    began, settings = time.monotonic(), Settings.load(broker, storage)
    if output:
        preflight.require_writable(output)
    services = services_for(settings)
    try:
        held = services.hold(workers=True)
        if services.is_local:
            services.broker.wait_ready()
        finished = asyncio.run(_derived(held, services, crawl_id, send))
    finally:
        services.release()
    hand_over(finished, settings, output, as_json, began, rule_paths)


async def _derived(settings: Settings, services: LocalServices, crawl_id: str, send: Send) -> CrawlFinished:
    async def ending(derivation: str) -> CrawlFinished:
        async for event in client.events(["crawls"]):
            if isinstance(event, CrawlFinished) and (event.crawl_id, event.replay or crawl_id) == (
                crawl_id,
                derivation,
            ):
                return event
        raise FlowstoneError("The topic of crawls ended.")

    async with Client(settings) as client:
        waiting = asyncio.create_task(ending(await send(client, BodyStore(Storage(settings.storage)))))
        try:
            while not (await asyncio.wait([waiting], timeout=0.5))[0]:
                await asyncio.to_thread(services.ensure)
            return waiting.result()
        finally:
            waiting.cancel()


def hand_over(
    finished: CrawlFinished,
    settings: Settings,
    output: Path | str | None,
    as_json: bool,
    began: float,
    rule_paths: Sequence[Path],
    on_delivered: Callable[[], None] = lambda: None,
) -> None:
    """Delivers the archive, prints the summary, and sets the exit status. `output` is as for `deliver`."""
    store = Storage(settings.storage)
    meant, written = deliver(finished, store, output) if output and finished.archive_path else (None, None)
    on_delivered()
    if as_json:
        fields = msgspec.to_builtins(finished) | {"output": written and str(written)}
        del fields["carried"]
        print(msgspec.json.encode(fields).decode())
    summary.report_rules(finished, list(rule_paths))
    if not finished.has_results:
        raise FlowstoneError(finished.reason or f"The crawl was {finished.state}.")
    summary.report(finished, store, written, None if meant == written else meant, time.monotonic() - began)
    if written and not as_json:
        print(written)
    if finished.is_short:
        raise typer.Exit(3)
