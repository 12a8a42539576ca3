"""`up`, `down`, `env` and `worker`: run the broker and the agents, and let clients in."""

import contextlib
import gc
import logging
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli.options import (
    Broker,
    Storage,
    flag,
    switch,
)
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.settings import Settings
from flowstone.settings.login import login_file

if TYPE_CHECKING:
    from flowstone.worker.host import Worker


def up(
    broker: Broker = None,
    storage: Storage = None,
    is_open: Annotated[
        bool, switch("--open", "Let any user of this machine use the broker, with no login.")
    ] = False,
) -> None:
    """Start the local Kafka and workers, and leave them running. With --broker, start workers only."""
    from flowstone.client.connection import services_for

    services = services_for(Settings.load(broker, storage))
    # The hold lasts only once all is ready, so a failed or interrupted `up` leaves nothing behind.
    services.hold(is_open=is_open)
    try:
        services.wait_ready()
        settings = services.hold("up")
        services.supervise("up")
    finally:
        services.release()
    print(f"FLOWSTONE_BROKER={settings.broker}")
    print(f"Running until `flowstone down`. Logs: {services.workers[0].log.parent}", file=sys.stderr)
    if services.is_local and not services.broker.password():
        print("The broker is open: any user of this machine can read it and send seeds.", file=sys.stderr)


def down() -> None:
    """Stop this home's Kafka and workers. Nothing is deleted."""
    from flowstone.worker.local import LocalServices

    stopped = LocalServices(Settings.load()).down()
    print("Stopped." if stopped else "Nothing was running.", file=sys.stderr)


def env() -> None:
    """Print the export lines that let other Kafka clients into the local broker: eval "$(flowstone env)"."""

    from flowstone.streams.security import client_security
    from flowstone.worker.local import LocalServices

    settings = Settings.load()
    services = LocalServices(settings)
    if not services.is_local:
        raise InputError(f"FLOWSTONE_BROKER={settings.broker} is not this home's broker. Unset it.")
    if (running := services.running()) is None:
        raise FlowstoneError("The local broker is not running. Start it with `flowstone up`.")
    # Not FLOWSTONE_KAFKA_*, which would take the password to any broker that --broker names.
    variables = {"FLOWSTONE_BROKER": running.broker}
    if running.local_login:
        variables["KCAT_CONFIG"] = str(login_file(settings.home))
    variables |= {f"KAFKA_{name.upper()}": value for name, value in client_security(running).items()}
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value or '')}")


def worker(
    roles: Annotated[
        str | None, flag("A,B", "Of frontier, memory, fetch, render, derive, sink. Default: all.")
    ] = None,
    allow_private: Annotated[
        bool, switch("--allow-private", "Accept seeds on private and loopback addresses.")
    ] = False,
    max_fetches: Annotated[int, flag("N", "Requests at once, over all hosts.", min=1)] = 64,
    tabs: Annotated[int, flag("N", "Pages that the browser renders at once.", min=1)] = 4,
    name: Annotated[
        str | None, typer.Option(help="Unique and lasting: a restart takes its partitions back at once.")
    ] = None,
    metrics_port: Annotated[
        int | None, flag("PORT", "Serve /metrics and /healthz.", min=1, max=65535)
    ] = None,
    metrics_host: Annotated[str, flag("ADDRESS", "Where --metrics-port listens.")] = "127.0.0.1",
    broker: Broker = None,
    storage: Storage = None,
    ready_file: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run all or some roles, until stopped."""

    from flowstone.client.connection import connected
    from flowstone.worker.host import Worker, parse_roles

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

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
    for noisy in ("faust", "mode", "aiokafka"):
        logging.getLogger(noisy).setLevel(os.environ.get("FLOWSTONE_KAFKA_LOG", "CRITICAL").upper())
    # Its debug level prints every request, and one of them holds the password.
    wire = logging.getLogger("aiokafka.conn")
    wire.setLevel(max(wire.getEffectiveLevel(), logging.INFO))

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
