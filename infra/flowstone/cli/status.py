"""`status`: the crawls, and while a broker runs their progress and each role's workers and lag."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowstone.cli.options import Broker, Storage
from flowstone.cli.text import byte_size, inert
from flowstone.events.errors import InputError

if TYPE_CHECKING:
    from flowstone.settings import Settings

MAX_SHOWN = 20
RECENT = 3600.0  # seconds of progress events that are read
ON_DEMAND = ("render", "memory")  # roles that a crawl can do without until they have work

Row = dict[str, Any]


def status(
    crawl: Annotated[str | None, typer.Argument(metavar="[CRAWL]", help="A crawl's id, or last.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Show the latest crawls, their progress, and how far each role lags. Starts no broker."""
    import asyncio
    import json

    from flowstone.client.connection import services_for
    from flowstone.settings import Settings

    settings = Settings.load(broker, storage)
    services = services_for(settings)
    running = services.running()
    crawls = _stored(settings, crawl)
    lag = asyncio.run(_add_live(running, crawls)) if running else {}
    workers = asyncio.run(_count_workers(running, services.dead_members())) if running else {}
    if is_stalled(workers, lag):
        crawls = [row | {"state": "stalled"} if row["state"] == "running" else row for row in crawls]
    if crawl and not crawls:
        raise InputError(f"There is no crawl {crawl!r} in {settings.storage}. `flowstone status` lists them.")
    if as_json:
        places = {"broker": running and running.broker, "storage": settings.storage}
        print(json.dumps(places | {"crawls": crawls, "lag": lag, "workers": workers}))
        return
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
    print(inert(f"Storage: {settings.storage}"))
    lags = ", ".join(f"{role} {count:,}" for role, count in lag.items())
    print(f"Broker {running.broker}. Lag: {lags}" if running else "The local broker is not running.")
    if not any(workers.values()):
        print("No worker is running. `flowstone up` starts them.")
    elif missing := [role for role, count in workers.items() if not count]:
        print(f"No worker is running for {', '.join(missing)}. `flowstone up` starts them.")


def is_stalled(workers: dict[str, int], lag: dict[str, int]) -> bool:
    """Whether a crawl would wait for a role that nobody hosts."""
    needed = [role for role in workers if role not in ON_DEMAND or lag[role]]
    return not workers or not all(workers[role] for role in needed)


def _stored(settings: "Settings", crawl: str | None) -> list[Row]:
    from flowstone.materialize.database import reading
    from flowstone.storage import files

    columns = ("crawl_id", "state", "verdict", "reason", "url", "archive_path")
    sql = f"""select {", ".join(columns)} from crawls
              where $1 is null or $1 = 'last' or crawl_id = $1 order by started_at desc limit $2"""
    counted = ("pages", "assets", "failures")
    with reading(files.Storage(settings.storage), " ".join(["crawls", *counted])) as database:
        found = database.execute(sql, [crawl, 1 if crawl else MAX_SHOWN]).fetchall()
        rows = [dict(zip(columns, row, strict=True)) for row in found]
        for table in counted:
            query = f"select crawl_id, count(*) from {table} where crawl_id in ? group by all"
            counts = (
                dict(database.execute(query, [[row["crawl_id"] for row in rows]]).fetchall()) if rows else {}
            )
            for row in rows:
                row[table] = counts.get(row["crawl_id"], 0)
    return rows[::-1]


async def _count_workers(settings: "Settings", dead: tuple[str, ...]) -> dict[str, int]:
    """By role, on any machine: the members of its consumer group, less those known to be dead."""
    from aiokafka import errors

    from flowstone.streams.cluster import Cluster
    from flowstone.streams.topics import READS

    cluster, workers = Cluster(settings), dict.fromkeys(READS, 0)
    async with cluster.admin() as admin:
        for role in READS:
            try:
                [answer] = await admin.describe_consumer_groups([cluster.name(role)])
            except (errors.GroupCoordinatorNotAvailableError, errors.GroupLoadInProgressError):
                continue  # No worker can have joined yet.
            members = answer.groups[0][5]
            workers[role] = sum(not member_id.startswith(dead) for member_id, *_ in members)
    return workers


async def _add_live(settings: "Settings", crawls: list[Row]) -> dict[str, int]:
    import asyncio
    import time

    from flowstone.events.work import Progress
    from flowstone.streams.client import Client
    from flowstone.streams.topics import READS

    running = {row["crawl_id"]: row for row in crawls if row["state"] in ("running", "paused")}
    async with Client(settings) as client:
        if running:
            async for event in client.events(["progress"], time.time() - RECENT, follow=False):
                if isinstance(event, Progress) and event.crawl_id in running:
                    names = ("pages", "assets", "failures", "pending", "bytes")
                    running[event.crawl_id] |= {name: getattr(event, name) for name in names}
        lags = await asyncio.gather(*(client.lag(role, topics) for role, topics in READS.items()))
    return dict(zip(READS, lags, strict=True))
