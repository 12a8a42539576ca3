"""What changed between two crawls, from the tables alone. DuckDB does the joins, and the result streams."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import duckdb

from flowstone.materialize.database import reading
from flowstone.storage.files import Storage

Values = dict[str, Any]

# URLs that the new crawl asked for in vain, though the site does not say that they are gone.
_FAILED = """
    SELECT url FROM failures
    WHERE crawl_id = $new AND coalesce(status, 0) NOT IN (404, 410) AND stage != 'compress'
"""
_PAGE = "{title: title, sha256: sha256, rendered_sha256: rendered_sha256}"
# A page that only one crawl rendered has not changed for that reason.
_PAGES = f"""
    WITH a AS (SELECT *, to_json({_PAGE}) AS data FROM pages WHERE crawl_id = $old),
         b AS (SELECT *, to_json({_PAGE}) AS data FROM pages WHERE crawl_id = $new)
    SELECT url, NULL, NULL, NULL, a.data, b.data, url IN ({_FAILED}), []
    FROM a FULL JOIN b USING (url)
    WHERE a.sha256 IS DISTINCT FROM b.sha256
       OR (a.rendered_sha256 != b.rendered_sha256 AND NOT (a."static" AND b."static"))
    ORDER BY url
"""
# A row with no key is known by its values, and by its number among the rows that have the same.
_ROWS = """
    SELECT *, row_number() OVER (PARTITION BY site, rule, identity ORDER BY url, position) AS nth
    FROM (
        SELECT site, rule, "key", url, position, data, confidence, coalesce(
            'key ' || "key", list_sort(map_entries(CAST(data AS MAP(VARCHAR, JSON))))::VARCHAR
        ) AS identity
        FROM records WHERE crawl_id = {}
    )
"""
_RECORDS = f"""
    WITH a AS ({_ROWS.format("$old")}), b AS ({_ROWS.format("$new")})
    SELECT coalesce(b.url, a.url), site, rule, coalesce(b."key", a."key"), a.data, b.data,
           a.url IN ({_FAILED}), json_keys(coalesce(b.confidence, a.confidence))
    FROM a FULL JOIN b USING (site, rule, identity, nth)
    WHERE a.data::VARCHAR IS DISTINCT FROM b.data::VARCHAR
    ORDER BY site, rule, identity, nth
"""


class Change(NamedTuple):
    kind: Literal["page", "record"]
    change: Literal["added", "removed", "changed", "failed"]
    url: str
    site: str | None
    rule: str | None
    key: str | None
    fields: list[str]  # those that differ, where it is in both crawls
    old: Values | None
    new: Values | None
    healed: list[str]  # the fields of the newer row whose values came from a repair


def changes(storage: Storage, old_id: str, new_id: str) -> Iterator[Change]:
    """Pages by URL, then records by site, rule and key."""
    with reading(storage, _PAGES + _RECORDS) as connection:
        yield from _changes("page", connection.execute(_PAGES, {"old": old_id, "new": new_id}))
        yield from _changes("record", connection.execute(_RECORDS, {"old": old_id, "new": new_id}))


def _changes(kind: Literal["page", "record"], result: duckdb.DuckDBPyConnection) -> Iterator[Change]:
    while rows := result.fetchmany(2048):
        for url, site, rule, key, *texts, has_failed, healed in rows:
            old, new = (None if text is None else json.loads(text) for text in texts)
            if old is None:
                yield Change(kind, "added", url, site, rule, key, [], old, new, healed)
            elif new is None:
                yield Change(
                    kind, "failed" if has_failed else "removed", url, site, rule, key, [], old, new, healed
                )
            elif fields := [name for name in old | new if old.get(name) != new.get(name)]:
                yield Change(kind, "changed", url, site, rule, key, fields, old, new, healed)
