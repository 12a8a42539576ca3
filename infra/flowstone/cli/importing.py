"""`flowstone import`: a WARC, WACZ or ZIM file becomes a crawl."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli import options
from flowstone.cli.text import say

if TYPE_CHECKING:
    from flowstone.streams.client import Client

BATCH = 500  # events that await one acknowledgement


def import_file(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .warc, .warc.gz, .wacz or .zim file.")],
    rules: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE_OR_FOLDER", help="Extract rows by these rule files. Repeats."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Copy the ZIM archive here.")
    ] = None,
    no_index: Annotated[bool, typer.Option("--no-index", help="Give the archive no search index.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    broker: options.Broker = None,
    storage: options.Storage = None,
) -> None:
    """Take a WARC, WACZ or ZIM file in as a crawl, to query, extract from and pack. Nothing is fetched."""
    from flowstone.cli.derivation import follow
    from flowstone.events.errors import InputError
    from flowstone.exchange.importing import read_crawl
    from flowstone.extract.load import load_rules
    from flowstone.settings import Settings
    from flowstone.storage.bodies import BodyStore
    from flowstone.storage.files import Storage

    if output and output.resolve() == file.resolve():
        raise InputError(f"-o {output} would replace the file that is imported. Choose another name.")
    definitions = [rule.data for rule in load_rules(rules)] if rules else []
    bodies = BodyStore(Storage(Settings.load(storage=storage).storage))
    crawl_id, events, notes = read_crawl(file, bodies, time.time(), definitions, no_index)
    for note in notes:
        say(f"{note} What is whole is imported.")

    async def send(client: "Client", _: BodyStore) -> str:
        for start in range(0, len(events), BATCH):
            await client.bus.send(events[start : start + BATCH])
        return crawl_id

    follow(broker, storage, crawl_id, send, output, as_json, rules or ())
