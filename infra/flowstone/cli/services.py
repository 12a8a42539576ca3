"""`up` and `down`: keep the local broker and workers running between commands, or stop them."""

import sys

from flowstone.cli.options import Broker, Storage


def up(broker: Broker = None, storage: Storage = None) -> None:
    """Start the local Kafka and workers, and leave them running. With --broker, start workers only."""
    from flowstone.cli.connect import services_for
    from flowstone.settings import Settings

    services = services_for(Settings.load(broker, storage))
    # The hold lasts only once all is ready, so a failed or interrupted `up` leaves nothing behind.
    services.hold()
    try:
        services.wait_ready()
        settings = services.hold("up")
    finally:
        services.release()
    print(f"FLOWSTONE_BROKER={settings.broker}")
    print(f"Running until `flowstone down`. Logs: {services.workers[0].log.parent}", file=sys.stderr)


def down() -> None:
    """Stop this home's Kafka and workers. Nothing is deleted."""
    from flowstone.settings import Settings
    from flowstone.worker.local import LocalServices

    stopped = LocalServices(Settings.load()).down()
    print("Stopped." if stopped else "Nothing was running.", file=sys.stderr)
