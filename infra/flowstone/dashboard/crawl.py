"""One crawl's page: its verdict, its lists, and a field's history. Blocking: call it in a thread."""

import json
from typing import Any

from flowstone.client.status import COUNTED, add_counts, crawl_rows
from flowstone.dashboard.panels import REPAIRS, Row, rows_of
from flowstone.events.errors import InputError
from flowstone.materialize.database import reading
from flowstone.storage.files import Storage

PAGE = 50  # rows
MAX_POINTS = 500

# Each list, and its order.
_LISTS = {
    "failures": ("SELECT url, reason, stage, referrer FROM failures WHERE crawl_id = $crawl", "url, reason"),
    "damaged": ("SELECT url, damage FROM pages WHERE crawl_id = $crawl AND damage IS NOT NULL", "url"),
    "records": (
        """SELECT url, site, rule, "key", position, healed, data::VARCHAR AS whole
           FROM records WHERE crawl_id = $crawl""",
        "rule, url, position",
    ),
    "changes": (
        """SELECT url, kind, change, rule, "key", fields, json_array("old", "new")::VARCHAR AS whole
           FROM changes WHERE crawl_id = $crawl""",
        """kind != 'record', kind, url, "key", whole""",
    ),
    "repairs": (REPAIRS.format("WHERE crawl_id = $crawl"), "site, rule, field"),
}
# A row with no key is followed by its page and its place there.
_HISTORY = f"""
    SELECT crawl_id, epoch(captured_at) AS "at", data ->> $field AS "value", healed
    FROM records SEMI JOIN (FROM crawls WHERE state = 'finished' OR crawl_id = $crawl) USING (crawl_id)
    WHERE site = $site AND rule = $rule
      AND if($key = '', url = $url AND position::VARCHAR = $position, "key" = $key)
    ORDER BY captured_at DESC LIMIT {MAX_POINTS}
"""
_OF_HISTORY = ("site", "rule", "key", "url", "position")


def read_crawl(storage: Storage, crawl_id: str, name: str, search: str, page: int) -> dict[str, Any]:
    """With one page of the list `name`, less the rows that lack `search`."""
    if name not in _LISTS:
        raise InputError(f"A crawl has no list {name[:50]!r}.")
    with reading(storage, " ".join(["crawls", *COUNTED, *(sql for sql, _ in _LISTS.values())])) as database:
        if not (found := crawl_rows(database, crawl_id)):
            raise InputError(f"There is no crawl {crawl_id[:80]!r}. It was deleted, or has not started.")
        for table in COUNTED:
            add_counts(database, found, table)
        given: Row = {"crawl": crawl_id}
        counts = {
            each: rows_of(database, f"SELECT count(*) n FROM ({sql})", given)[0]["n"]
            for each, (sql, _) in _LISTS.items()
        }
        sql, order = _LISTS[name]
        matching = f"FROM ({sql}) AS t WHERE contains(lower(concat_ws(' ', *COLUMNS(*))), lower($search))"
        given |= {"search": search}
        total = rows_of(database, f"SELECT count(*) n {matching}", given)[0]["n"]
        rows = rows_of(database, f"{matching} ORDER BY {order} LIMIT {PAGE} OFFSET {PAGE * page}", given)
    for row in rows:
        row["values"] = json.loads(row.pop("whole", "null"))
    [crawl] = found
    crawl["archived"] = bool(crawl.pop("archive_path"))
    return {
        "crawl": crawl,
        "counts": counts,
        "list": name,
        "rows": rows,
        "first": PAGE * page,
        "total": total,
    }


def read_history(storage: Storage, crawl_id: str, asked: dict[str, str]) -> list[Row]:
    """One field of one record in every snapshot, oldest first."""
    pointer = "/" + asked.get("field", "").replace("~", "~0").replace("/", "~1")
    given = {name: asked.get(name, "") for name in _OF_HISTORY} | {"crawl": crawl_id, "field": pointer}
    with reading(storage, _HISTORY) as database:
        return rows_of(database, _HISTORY, given)[::-1]
