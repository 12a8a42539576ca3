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
    import tempfile
    import threading
    import webbrowser
    from pathlib import Path

    from flowstone.dashboard.server import serve
    from flowstone.settings import Settings
    from flowstone.storage import files

    def announce(url: str) -> None:
        print(url, flush=True)
        say("Serving the dashboard. Press Ctrl-C to stop.")
        if not no_browser:
            # Any user can read the browser's command line, so that names a private file which leads on.
            launcher = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "dashboard.html")
            launcher.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">')
            threading.Thread(target=webbrowser.open, args=[launcher.as_uri()], daemon=True).start()

    settings = Settings.load(broker, storage)
    store = files.Storage(settings.storage)
    if storage and store.is_local and not os.path.isdir(store.root):
        raise InputError(f"--storage {storage} is not a folder.")
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as cleanup:
        asyncio.run(serve(settings, port, announce))
