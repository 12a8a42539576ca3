"""`replay`: derive a crawl again from its facts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli.options import Broker, Crawl, JsonSummary, Storage, open_storage

if TYPE_CHECKING:
    from flowstone.storage.bodies import BodyStore
    from flowstone.streams.client import Client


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
    from flowstone.cli.derivation import follow
    from flowstone.client.connection import send_all
    from flowstone.extract.rules.load import load_rules
    from flowstone.intake.replay import Replay
    from flowstone.materialize.lookup import find_crawl
    from flowstone.storage import bodies

    given = [rule.data for rule in load_rules(rules or ())]
    store = open_storage(storage)
    crawl_id = find_crawl(store, crawl)
    changes = {"no_archive": output is None, "no_digests": no_digests, "strict": strict}
    if index is not None:
        changes["no_index"] = not index
    plan = Replay(bodies.BodyStore(store), crawl_id, given, **changes)

    async def send(client: "Client", _: "BodyStore") -> str:
        await send_all(client, plan.work())
        await client.bus.send([plan.announcement()])  # Last: a replay that is cut short never shows.
        return plan.derivation

    follow(broker, storage, crawl_id, send, output, as_json, rules or ())
