"""`pause`, `resume`, `cancel`, `replay` and `import`: work on a crawl, or on a recording of one."""

from pathlib import Path
from typing import Annotated

import typer

from flowstone.cli.options import Broker, Crawl, JsonSummary, Rules, Storage, open_client
from flowstone.cli.text import say


def pause(crawl: Crawl, broker: Broker = None, storage: Storage = None) -> None:
    """Stop a crawl until it is resumed, whoever started it."""
    with open_client(broker, storage) as client:
        say(f"Paused crawl {client.pause(crawl)}.")


def resume(
    crawl: Crawl, as_json: JsonSummary = False, broker: Broker = None, storage: Storage = None
) -> None:
    """Let a paused crawl go on. If no workers are running, this runs them until the crawl ends."""
    from flowstone.cli.summary import Report

    with (
        open_client(broker, storage) as client,
        Report(client, as_json, hint="It is paused again.") as report,
    ):
        crawl_id = client.resume(crawl)
        say(f"Resumed crawl {crawl_id}.")
        report.result = client.see_through(crawl_id, report.watch)


def cancel(crawl: Crawl, broker: Broker = None, storage: Storage = None) -> None:
    """End a crawl for good, as abandoned. What it has captured stays."""
    with open_client(broker, storage) as client:
        say(f"Cancelled crawl {client.cancel(crawl)}.")


def replay(
    crawl: Crawl,
    rules: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE_OR_FOLDER", help="In place of the crawl's own. Repeats."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.zim", help="Also pack an archive.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if a rule cannot convert a value.")] = False,
    no_digests: Annotated[bool, typer.Option("--no-digests", help="Make no digests.")] = False,
    index: Annotated[
        bool | None,
        typer.Option("--index/--no-index", help="Give the archive a search index. Default: as in the crawl."),
    ] = None,
    as_json: JsonSummary = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Derive a crawl again from the log, with no request to the site. Its rows replace the earlier ones."""
    from flowstone.cli.summary import Report

    with open_client(broker, storage) as client, Report(client, as_json, rules) as report:
        report.result = client.replay(
            crawl, rules or (), output=output, strict=strict, no_digests=no_digests, index=index
        )


def import_file(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A .warc, .warc.gz, .wacz, .zim or .zimaa file.")
    ],
    rules: Rules = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Copy the ZIM archive here.")
    ] = None,
    no_index: Annotated[bool, typer.Option("--no-index", help="Give the archive no search index.")] = False,
    no_robots_tags: Annotated[
        bool, typer.Option("--no-robots-tags", help="Also index pages that are marked noindex.")
    ] = False,
    as_json: JsonSummary = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Take a WARC, WACZ or ZIM file in as a crawl, to query, extract from and pack. Nothing is fetched."""
    from flowstone.cli.summary import Report

    with open_client(broker, storage) as client, Report(client, as_json, rules) as report:
        report.result = client.import_file(
            file,
            rules or (),
            output=output,
            no_index=no_index,
            no_robots_tags=no_robots_tags,
            watcher=report.watch,
        )
