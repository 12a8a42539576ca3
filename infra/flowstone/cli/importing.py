"""`flowstone import`: a WARC, WACZ or ZIM file becomes a crawl."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli import options
from flowstone.cli.text import say

if TYPE_CHECKING:
    from flowstone.streams.client import Client


def import_file(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A .warc, .warc.gz, .wacz, .zim or .zimaa file.")
    ],
    rules: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE_OR_FOLDER", help="Extract rows by these rule files. Repeats."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Copy the ZIM archive here.")
    ] = None,
    no_index: Annotated[bool, typer.Option("--no-index", help="Give the archive no search index.")] = False,
    no_robots_tags: Annotated[
        bool, typer.Option("--no-robots-tags", help="Also index pages that are marked noindex.")
    ] = False,
    as_json: options.JsonSummary = False,
    broker: options.Broker = None,
    storage: options.Storage = None,
) -> None:
    """Take a WARC, WACZ or ZIM file in as a crawl, to query, extract from and pack. Nothing is fetched."""
    from flowstone.cli.derivation import follow
    from flowstone.client.connection import send_all
    from flowstone.events.errors import InputError
    from flowstone.exchange.importing import read_crawl
    from flowstone.extract.rules.load import load_rules
    from flowstone.storage.bodies import BodyStore

    if output and output.resolve() == file.resolve():
        raise InputError(f"-o {output} would replace the file that is imported. Choose another name.")
    definitions = [rule.data for rule in load_rules(rules)] if rules else []
    bodies = BodyStore(options.open_storage(storage))
    crawl_id, events, notes = read_crawl(file, bodies, time.time(), definitions, no_index, no_robots_tags)
    for note in notes:
        say(f"{note} What is whole is imported.")

    async def send(client: "Client", _: BodyStore) -> str:
        await send_all(client, events)
        return crawl_id

    follow(broker, storage, crawl_id, send, output, as_json, rules or ())
