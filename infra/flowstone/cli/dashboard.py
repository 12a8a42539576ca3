"""`flowstone dashboard`: crawls, memory and healing on a web page."""

from typing import Annotated

import typer

from flowstone.cli.options import Broker, Storage
from flowstone.cli.text import say
from flowstone.events.errors import InputError


def dashboard(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", show_default=False, help="Default: any free port.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Show crawls, memory and healed fields on a web page, on loopback. Starts no broker."""
    import asyncio
    import contextlib
    import os
    import threading
    import webbrowser

    from flowstone.cli.connect import services_for
    from flowstone.dashboard.server import serve
    from flowstone.settings import Settings
    from flowstone.storage import files

    def announce(url: str) -> None:
        print(url, flush=True)
        say("Serving the dashboard. Press Ctrl-C to stop.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    settings = Settings.load(broker, storage)
    store = files.Storage(settings.storage)
    if storage and store.is_local and not os.path.isdir(store.root):
        raise InputError(f"--storage {storage} is not a folder.")
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(store, lambda: services_for(settings).running(), port, announce))
