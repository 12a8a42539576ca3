"""`flowstone open`: read an archive in the browser, or in a window."""

from pathlib import Path
from typing import Annotated

import typer

from flowstone.events.errors import InputError


def open_archive(
    file: Annotated[Path, typer.Argument(metavar="FILE.zim", help="Any ZIM archive, or packed executable.")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", show_default=False, help="Default: any free port.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    window: Annotated[bool, typer.Option("--window", help="Use a native window, not the browser.")] = False,
    extract: Annotated[
        Path | None, typer.Option(metavar="FILE.zim", help="Write an executable's plain archive, and stop.")
    ] = None,
) -> None:
    """Serve an archive on loopback and open it in the browser."""
    from functools import partial

    from flowstone.viewer import running
    from flowstone.viewer.window import show, toolkit
    from flowstone.zim.reader import Reader

    if extract and (window or port):
        raise InputError("--extract serves nothing, so it takes neither --window nor --port.")
    with Reader(file) as reader:
        if extract:
            running.extract(reader, extract)
        else:
            front = partial(show, toolkit(), running.title_of(reader) or file.name) if window else None
            running.run(reader, port, browser=not no_browser, front=front)
