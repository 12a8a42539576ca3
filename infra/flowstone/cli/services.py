"""`up`, `down` and `env`: keep the local broker and workers running, stop them, and let clients in."""

import sys
from typing import Annotated

import typer

from flowstone.cli.options import Broker, Storage
from flowstone.events.errors import FlowstoneError, InputError


def up(
    broker: Broker = None,
    storage: Storage = None,
    is_open: Annotated[
        bool, typer.Option("--open", help="Let any user of this machine use the broker, with no login.")
    ] = False,
) -> None:
    """Start the local Kafka and workers, and leave them running. With --broker, start workers only."""
    from flowstone.client.connection import services_for
    from flowstone.settings import Settings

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
    from flowstone.settings import Settings
    from flowstone.worker.local import LocalServices

    stopped = LocalServices(Settings.load()).down()
    print("Stopped." if stopped else "Nothing was running.", file=sys.stderr)


def env() -> None:
    """Print the export lines that let other Kafka clients into the local broker: eval "$(flowstone env)"."""
    import shlex

    from flowstone.settings import Settings
    from flowstone.settings.login import login_file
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
