"""`flowstone export`: a stored crawl in another format, with no broker."""

from pathlib import Path
from typing import Annotated

import typer

from flowstone.cli import options
from flowstone.cli.text import counted, say


def export(
    crawl: options.Crawl,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PATH", help="The file, or a new or empty folder.")
    ],
    format: Annotated[
        str | None,
        typer.Option(metavar="warc|wacz|folder|markdown|llms", help="Default: by PATH's ending, or folder."),
    ] = None,
    storage: options.Storage = None,
) -> None:
    """Write a crawl as WARC, WACZ, a folder that opens from disk, Markdown or llms.txt."""
    from flowstone.client import archives
    from flowstone.settings import Settings

    done = archives.export(Settings.load(storage=storage), crawl, output, format)
    say(f"Wrote {counted(done.written, done.unit)} of crawl {done.crawl_id} to {output}.")
    if gaps := done.left_out:
        say(f"Left out the pruned or missing bodies of {counted(len(gaps), 'URL')}, such as {gaps[0]}.")
