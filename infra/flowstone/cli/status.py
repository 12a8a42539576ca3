"""`status`: the crawls, and while a broker runs their progress and each role's workers and lag."""

import json
from typing import Annotated

import typer

from flowstone.cli.options import Broker, Storage, open_client
from flowstone.cli.text import byte_size, inert


def status(
    crawl: Annotated[
        str | None, typer.Argument(metavar="[CRAWL]", help='A crawl id, "last" or "previous".')
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Show the latest crawls, their progress, and how far each role lags. Starts no broker."""
    with open_client(broker, storage) as client:
        found = client.status(crawl)
    if as_json:
        print(json.dumps(found))
        return
    crawls, workers = found["crawls"], found["workers"]
    for row in crawls:
        counts = f"{row['pages']:,} pages, {row['assets']:,} assets, {row['failures']:,} failed"
        if "pending" in row:
            counts += f", {row['pending']:,} to go, {byte_size(row['bytes'])}"
        print(inert(f"{row['crawl_id']}  {row['state']:<9} {row['url']}  {counts}"))
        if row["verdict"] in ("incomplete", "suspect"):
            print(inert(f"  It is {row['verdict']}: {row['reason']}."))
        if crawl and row["archive_path"]:
            print(inert(f"Archive: {row['archive_path']}"))
    if not crawls:
        print("No crawls yet.")
    print(inert(f"Storage: {found['storage']}"))
    lags = ", ".join(f"{role} {count:,}" for role, count in found["lag"].items())
    print(f"Broker {found['broker']}. Lag: {lags}" if found["broker"] else "The local broker is not running.")
    if not any(workers.values()):
        print("No worker is running. `flowstone up` starts them.")
    elif missing := [role for role, count in workers.items() if not count]:
        print(f"No worker is running for {', '.join(missing)}. `flowstone up` starts them.")
