"""`flowstone export`: a stored crawl in another format, with no broker."""

from pathlib import Path
from typing import Annotated

import typer

from flowstone.cli import options
from flowstone.cli.text import counted, say
from flowstone.events.errors import FlowstoneError, InputError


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
    from flowstone.exchange.formats import format_for
    from flowstone.exchange.stored import StoredCrawl
    from flowstone.materialize.lookup import find_crawl
    from flowstone.materialize.reader import CrawlReader
    from flowstone.storage.bodies import BodyStore

    chosen = format_for(output, format)
    files = options.open_storage(storage)
    reader = CrawlReader(files, find_crawl(files, crawl))
    fetched, derivation = reader.fetched(), reader.shown()
    if fetched is None or not reader.is_complete(fetched, derivation):
        raise InputError(f"Crawl {reader.crawl_id} has not finished. Let it end, or resume it, then export.")
    stored = StoredCrawl(reader, BodyStore(files), derivation, fetched.urls)
    try:
        count = chosen.write(stored, output)
    except OSError as error:
        raise FlowstoneError(f"Cannot write {output}: {error.strerror}.") from None
    say(f"Wrote {counted(count, chosen.unit)} of crawl {reader.crawl_id} to {output}.")
    if stored.gaps:
        gaps = counted(len(stored.gaps), "URL")
        say(f"Left out the pruned or missing bodies of {gaps}, such as {min(stored.gaps)}.")
