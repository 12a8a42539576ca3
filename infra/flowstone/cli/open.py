"""`flowstone open`: read an archive in the browser."""

from pathlib import Path
from typing import Annotated

import typer


def open_archive(
    file: Annotated[Path, typer.Argument(metavar="FILE.zim", help="Any ZIM archive.")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", show_default=False, help="Default: any free port.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Serve an archive on loopback and open it in the browser."""
    import contextlib
    import sys
    import threading
    import webbrowser

    from flowstone.archive.zim.reader import Reader
    from flowstone.viewer.server import Viewer

    with Reader(file) as reader:
        # Damage on the way to the first page is better told here than in the browser.
        if main := reader.main_page():
            reader.blob(main)
        with Viewer(reader, port) as viewer, contextlib.suppress(KeyboardInterrupt):
            print(viewer.url, flush=True)
            print(f"Serving {file}. Press Ctrl-C to stop.", file=sys.stderr)
            if not no_browser:
                # A terminal browser returns only when it quits, and needs the server meanwhile.
                threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
            viewer.serve_forever()
