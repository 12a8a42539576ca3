"""How crawls stand: by the tables, and while a broker runs by their progress and each role's lag."""

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from flowstone.client.connection import Connection
from flowstone.events.work import Progress
from flowstone.streams.topics import READS

if TYPE_CHECKING:
    import duckdb

    from flowstone.storage.files import Storage
    from flowstone.streams.client import Client as Log

MAX_LISTED = 20
RECENT = 3600.0  # seconds of progress events that are read
RATE_WINDOW = 15.0
ON_DEMAND = ("render", "memory")  # roles that a crawl can do without until they have work
COUNTED = ("pages", "assets", "records", "failures")

Row = dict[str, Any]

_CRAWLS = f"""
    SELECT crawl_id, state, verdict, reason, url, archive_path,
           epoch(started_at) AS started, epoch(finished_at) AS finished
    FROM crawls WHERE $1 IS NULL OR crawl_id = $1
    ORDER BY state = 'running' DESC, started_at DESC, crawl_id LIMIT {MAX_LISTED}
"""


async def status(client: Connection, crawl: str | None = None) -> Row:
    """What `flowstone status --json` prints: `crawls`, oldest first, `lag` and `workers`. Starts nothing."""
    from flowstone.materialize.lookup import find_crawl

    crawl_id = crawl and await asyncio.to_thread(find_crawl, client.storage, crawl)
    crawls = (await asyncio.to_thread(stored_crawls, client.storage, crawl_id))[::-1]
    services, lag, workers = await client.services(), {}, {}
    if running := services.running():
        log = await client.log()
        unfinished = [row for row in crawls if row["state"] in ("running", "paused")]
        progress = await progress_of(log, RECENT) if unfinished else {}
        for row in unfinished:
            row.update(progress.get(row["crawl_id"], {}))
        lag, workers = await lag_of(log), await workers_of(log, services.dead_members())
    if is_stalled(workers, lag):
        crawls = [row | {"state": "stalled"} if row["state"] == "running" else row for row in crawls]
    places = {"broker": running and running.broker, "storage": client.settings.storage}
    return places | {"crawls": crawls, "lag": lag, "workers": workers}


def stored_crawls(storage: "Storage", crawl_id: str | None = None) -> list[Row]:
    from flowstone.materialize.database import reading

    with reading(storage, " ".join(["crawls", *COUNTED])) as database:
        rows = crawl_rows(database, crawl_id)
        for table in COUNTED:
            add_counts(database, rows, table)
    return rows


def crawl_rows(database: "duckdb.DuckDBPyConnection", crawl_id: str | None = None) -> list[Row]:
    """Those that run, then the newest."""
    found = database.execute(_CRAWLS, [crawl_id]).fetchall()
    names = [column[0] for column in database.description]
    return [dict(zip(names, row, strict=True)) | dict.fromkeys(COUNTED, 0) for row in found]


def add_counts(database: "duckdb.DuckDBPyConnection", crawls: list[Row], table: str) -> None:
    own = " AND stage != 'command'" if table == "failures" else ""
    sql = f"SELECT crawl_id, count(*) FROM {table} WHERE crawl_id IN ?{own} GROUP BY ALL"
    counts = dict(database.execute(sql, [[row["crawl_id"] for row in crawls] or [""]]).fetchall())
    for row in crawls:
        row[table] = counts.get(row["crawl_id"], 0)


def is_stalled(workers: dict[str, int], lag: dict[str, int]) -> bool:
    """Whether a crawl would wait for a role that nobody hosts."""
    needed = [role for role in workers if role not in ON_DEMAND or lag[role]]
    return not workers or not all(workers[role] for role in needed)


async def progress_of(log: "Log", seconds: float = RATE_WINDOW) -> dict[str, Row]:
    """By crawl, for those that have reported within that time."""
    reports: dict[str, list[Progress]] = {}
    async for event in log.events(["progress"], time.time() - seconds, follow=False):
        if isinstance(event, Progress):
            reports.setdefault(event.crawl_id, []).append(event)
    return {crawl_id: summarize(events, time.time()) for crawl_id, events in reports.items()}


def summarize(reports: Sequence[Progress], now: float) -> Row:
    """`rate` is in pages a second. It is taken up to now, so that of a stalled crawl falls."""
    last = max(reports, key=lambda report: report.at)
    first = min((each for each in reports if each.at >= now - RATE_WINDOW), key=lambda e: e.at, default=last)
    counts = {name: getattr(last, name) for name in ("pages", "assets", "failures", "pending", "bytes")}
    return counts | {"rate": (last.pages - first.pages) / max(now - first.at, last.at - first.at, 1)}


async def lag_of(log: "Log") -> dict[str, int]:
    lags = await asyncio.gather(*(log.lag(role, topics) for role, topics in READS.items()))
    return dict(zip(READS, lags, strict=True))


async def workers_of(log: "Log", dead: tuple[str, ...] = ()) -> dict[str, int]:
    """By role, on any machine: the members of its consumer group, less those known to be dead."""
    from aiokafka import errors

    workers = dict.fromkeys(READS, 0)
    async with log.cluster.admin() as admin:
        for role in READS:
            try:
                [answer] = await admin.describe_consumer_groups([log.cluster.name(role)])
            except (errors.GroupCoordinatorNotAvailableError, errors.GroupLoadInProgressError):
                continue  # No worker can have joined yet.
            workers[role] = sum(not member_id.startswith(dead) for member_id, *_ in answer.groups[0][5])
    return workers
