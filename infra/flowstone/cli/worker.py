"""`worker`: run agents in the foreground."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli.options import Broker, Storage
from flowstone.events.errors import FlowstoneError, InputError

if TYPE_CHECKING:
    from flowstone.worker.host import Worker


def worker(
    roles: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Of frontier, memory, fetch, render, derive, sink. Default: all."),
    ] = None,
    allow_private: Annotated[
        bool, typer.Option("--allow-private", help="Accept seeds on private and loopback addresses.")
    ] = False,
    max_fetches: Annotated[
        int, typer.Option(min=1, metavar="N", help="Requests at once, over all hosts.")
    ] = 64,
    tabs: Annotated[
        int, typer.Option(min=1, metavar="N", help="Pages that the browser renders at once.")
    ] = 4,
    name: Annotated[
        str | None, typer.Option(help="Unique and lasting: a restart takes its partitions back at once.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="PORT", help="Serve /metrics and /healthz.")
    ] = None,
    metrics_host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where --metrics-port listens.")
    ] = "127.0.0.1",
    broker: Broker = None,
    storage: Storage = None,
    ready_file: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run all or some roles, until stopped."""
    import contextlib

    from flowstone.client.connection import connected
    from flowstone.settings import Settings
    from flowstone.worker.host import Worker
    from flowstone.worker.roles import parse_roles

    chosen, settings = parse_roles(roles), Settings.load(broker, storage)
    status = 0
    try:
        # A background worker is launched beside its broker, by a command that holds both.
        with contextlib.nullcontext(settings) if ready_file else connected(settings) as settings:
            patience = 60 if ready_file else 0
            metrics = (metrics_host or "127.0.0.1", metrics_port) if metrics_port else None
            hosted = Worker(settings, chosen, allow_private, name, max_fetches, tabs, patience, metrics)
            _serve(hosted, ready_file)
    except FlowstoneError as error:
        print(f"flowstone: {error}", file=sys.stderr)
        status = 2 if isinstance(error, InputError) else 1
    sys.stderr.flush()
    # A thread that is still packing would hold up the exit, and its work is redone anyway.
    os._exit(status)


def _serve(worker: "Worker", ready_file: Path | None) -> None:
    import asyncio
    import contextlib
    import gc
    import logging
    import signal

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
    for noisy in ("faust", "mode", "aiokafka"):
        logging.getLogger(noisy).setLevel(os.environ.get("FLOWSTONE_KAFKA_LOG", "CRITICAL").upper())
    # Its debug level prints every request, and one of them holds the password.
    wire = logging.getLogger("aiokafka.conn")
    wire.setLevel(max(wire.getEffectiveLevel(), logging.INFO))

    # A frontier's millions of objects would otherwise be walked again and again.
    gc.set_threshold(50_000, 10, 100)

    def ready() -> None:
        gc.freeze()
        print(f"Running {', '.join(worker.roles)} on {worker.settings.broker}.", file=sys.stderr)
        if ready_file:
            ready_file.touch()

    loop = asyncio.new_event_loop()
    task = loop.create_task(worker.run(ready))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
    with contextlib.suppress(asyncio.CancelledError):
        loop.run_until_complete(task)
