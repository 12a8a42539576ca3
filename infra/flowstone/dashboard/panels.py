"""What the tables hold, cut to the size of a page. Blocking: call it in a thread."""

import json
import threading
from typing import Any

import duckdb

from flowstone.client.status import COUNTED, add_counts, crawl_rows
from flowstone.events.errors import FlowstoneError
from flowstone.materialize.database import connect
from flowstone.memory.stored import meaning
from flowstone.storage.files import Storage

MAX_TEXT = 300
_UNCUT = ("whole", "url", "key")  # JSON, and what a later question names a row by
MAX_SECONDS = 10.0  # for one query

Row = dict[str, Any]

# A field that was found again on any page is not lost.
REPAIRS = """
    SELECT site, rule, field, last(selector ORDER BY url) FILTER (selector IS NOT NULL) AS selector,
           coalesce(nullif(count(selector), 0), count(*)) AS pages
    FROM (
        SELECT url, site, rule, unnest(json_keys(repairs)) AS field,
               unnest(json_extract_string(repairs, '$.*')) AS selector
        FROM extractions {0}
        UNION ALL SELECT url, site, rule, unnest(lost), NULL FROM extractions {0}
    )
    GROUP BY site, rule, field ORDER BY site, rule, count(selector) > 0, field
"""
_NEWEST = """
    SELECT arg_max(crawl_id, started_at) AS crawl_id, site, rule FROM extractions JOIN crawls USING (crawl_id)
    WHERE crawl_id IN $crawls GROUP BY site, rule
"""
# A panel's table and query. $crawls are the crawls that are shown.
_PANELS = {
    "titles": (
        "pages",
        """SELECT crawl_id, first(title ORDER BY depth, url) AS title
           FROM pages WHERE crawl_id IN $crawls GROUP BY ALL""",
    ),
    "failures": (
        "failures",
        """SELECT crawl_id, reason, stage, count(*) AS count, min(url) AS example FROM failures
           WHERE crawl_id IN $crawls OR crawl_id = ''
           GROUP BY ALL ORDER BY max(failed_at) DESC, reason LIMIT 8""",
    ),
    "records": (
        "records",
        f"""SELECT count(*) AS total, count(*) FILTER (healed) AS healed
            FROM records SEMI JOIN ({_NEWEST}) USING (crawl_id, site, rule)""",
    ),
    "repairs": (
        "extractions",
        f"FROM ({REPAIRS.format(f'SEMI JOIN ({_NEWEST}) USING (crawl_id, site, rule)')}) LIMIT 100",
    ),
    "tokens": (
        "digests",
        """SELECT count(*) AS pages, coalesce(sum(tokens_before), 0) AS "before",
                  coalesce(sum(tokens_after), 0) AS "after"
           FROM digests WHERE crawl_id IN $crawls""",
    ),
    "lessons": (
        "memories",
        """SELECT id, room, site, subject, "value"::VARCHAR AS whole, state, score::DOUBLE AS score, uses,
                  replaces, count(*) OVER (PARTITION BY room) AS in_room
           FROM memories
           QUALIFY row_number() OVER (PARTITION BY room ORDER BY score DESC, uses DESC, id) <= 25
           ORDER BY score DESC, uses DESC, id LIMIT 100""",
    ),
    "entities": (
        "relations",
        """SELECT entity, "value"::VARCHAR AS "value", list(DISTINCT site ORDER BY site)[:6] AS sites,
                  count(DISTINCT site) AS site_count, count(DISTINCT url) AS pages, count(*) OVER () AS total
           FROM relations WHERE crawl_id IN $crawls
           GROUP BY 1, 2 ORDER BY site_count DESC, pages DESC, 1, 2 LIMIT 25""",
    ),
}


def read_panels(storage: Storage) -> dict[str, Any]:
    """A panel whose table is unreadable is empty, and `problems` says why."""
    found: dict[str, list[Row]] = {name: [] for name in ("crawls", *_PANELS)}
    problems, unread = [], list(_PANELS)
    try:
        with connect(storage, " ".join(["crawls assets", *(sql for _, sql in _PANELS.values())])) as database:
            database.execute("SET threads = 2; SET memory_limit = '512MB'")
            found["crawls"] = [
                {name: _cut(value) for name, value in row.items()} for row in crawl_rows(database)
            ]
            shown = {"crawls": [row["crawl_id"] for row in found["crawls"]] or [""]}
            for table in COUNTED:
                try:
                    add_counts(database, found["crawls"], table)
                except duckdb.Error as error:
                    problems.append(f"Cannot read {table}: {_cause(error)}")
            for name, (table, sql) in _PANELS.items():
                try:
                    found[name] = rows_of(database, sql, shown if "$crawls" in sql else None)
                    unread.remove(name)
                except duckdb.Error as error:
                    problems.append(f"Cannot read {table}: {_cause(error)}")
    except duckdb.Error as error:
        problems.append(f"Cannot read crawls: {_cause(error)}")
    except FlowstoneError as error:
        problems.append(str(error))
    titles = {row["crawl_id"]: row["title"] for row in found.pop("titles")}
    for row in found["crawls"]:
        row.update(title=titles.get(row["crawl_id"]), archived=bool(row.pop("archive_path")))
    for row in found["lessons"]:
        row["meaning"] = _cut(meaning(row["subject"], json.loads(row.pop("whole"))))
    return found | {
        "unread": unread,
        "problems": list({problem.partition(":")[0]: problem for problem in problems}.values()),
    }


def archive_of(storage: Storage, crawl_id: str) -> str | None:
    sql = "SELECT archive_path FROM crawls WHERE crawl_id = ?"
    with connect(storage, sql) as database:
        found = database.execute(sql, [crawl_id]).fetchone()
    return found[0] if found else None


def rows_of(database: duckdb.DuckDBPyConnection, sql: str, parameters: Row | None = None) -> list[Row]:
    limit = threading.Timer(MAX_SECONDS, database.interrupt)
    limit.start()
    try:
        rows = database.execute(sql, parameters).fetchall()
    finally:
        limit.cancel()
    names = [column[0] for column in database.description]
    return [
        {name: value if name in _UNCUT else _cut(value) for name, value in zip(names, row, strict=True)}
        for row in rows
    ]


def _cut(value: object) -> object:
    return value[:MAX_TEXT] + "…" if isinstance(value, str) and len(value) > MAX_TEXT else value


def _cause(error: duckdb.Error) -> str:
    if isinstance(error, duckdb.InterruptException):
        return f"the query took over {MAX_SECONDS:g} s."
    return str(error).partition("\n")[0]
