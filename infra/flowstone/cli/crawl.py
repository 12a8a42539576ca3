"""`crawl`, the main job, and `publish`, which only sends its seed."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli.options import Broker, JsonSummary, Storage, open_client
from flowstone.cli.seed_flags import takes_seed
from flowstone.events.errors import InputError

if TYPE_CHECKING:
    from flowstone.events.seed import Seed


@takes_seed
def crawl(
    seed: "Seed",
    context: typer.Context,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE.zim", help="Default: HOST.zim, if no other site has it."
        ),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Cancel an unfinished crawl of these URLs.")] = False,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave all the work to workers that run elsewhere.")
    ] = False,
    as_json: JsonSummary = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Crawl a site into the tables and a ZIM archive. The same command resumes an unfinished crawl."""
    from flowstone.cli.summary import Report

    hint = "The same command resumes this crawl; with --fresh it starts again."
    with (
        open_client(broker, storage) as client,
        Report(client, as_json, context.params["rules"], hint) as report,
    ):
        report.result = client.crawl(
            seed, output=output or True, fresh=fresh, workers=not no_worker, watcher=report.watch
        )


@takes_seed
def publish(
    seed: "Seed",
    crawl_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Makes sending it again harmless.")
    ] = None,
    broker: Broker = None,
) -> None:
    """Send a seed to the workers, and print its crawl's id."""
    import msgspec

    from flowstone.events.seed import CrawlId

    try:
        seed = msgspec.structs.replace(seed, crawl_id=msgspec.convert(crawl_id, CrawlId | None))
    except msgspec.ValidationError:
        raise InputError("--crawl-id takes up to 64 letters, digits, '_' and '-'.") from None
    with open_client(broker) as client:
        print(client.publish(seed))
