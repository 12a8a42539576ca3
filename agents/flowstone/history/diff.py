"""What changed between two crawls, by the tables, and for pages by their text. DuckDB does the joins."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from flowstone.content.parse import parse_page
from flowstone.content.text import runs
from flowstone.events.base import event_id
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.materialize.database import reading
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage

Values = dict[str, Any]
Kind = Literal["page", "file", "record", "chunk"]

# URLs that the new crawl asked for in vain, though the site does not say that they are gone.
_FAILED = """
    SELECT url FROM failures
    WHERE crawl_id = $new AND coalesce(status, 0) NOT IN (404, 410) AND stage != 'compress'
"""
_FILE = "{media_type: media_type, bytes: bytes, sha256: sha256}"
_CHUNK = "{headings: headings, anchor: anchor, markdown: markdown}"
_PAGE = "{title: title, sha256: sha256, rendered_sha256: rendered_sha256}"
_BODY = "[{0}.sha256, {0}.charset, {0}.media_type, if({0}.static, NULL, {0}.rendered_sha256)]"
# A page that only one crawl rendered has not changed for that reason.
_PAGES = f"""
    WITH a AS (SELECT *, to_json({_PAGE}) AS data FROM pages WHERE crawl_id = $old),
         b AS (SELECT *, to_json({_PAGE}) AS data FROM pages WHERE crawl_id = $new)
    SELECT url, NULL, NULL, NULL, a.data, b.data, url IN ({_FAILED}), [], url,
           [{_BODY.format("a")}, {_BODY.format("b")}]
    FROM a FULL JOIN b USING (url)
    WHERE a.sha256 IS DISTINCT FROM b.sha256
       OR (a.rendered_sha256 != b.rendered_sha256 AND NOT (a."static" AND b."static"))
    ORDER BY url
"""
_FILES = f"""
    WITH a AS (SELECT url, sha256, to_json({_FILE}) AS data FROM assets WHERE crawl_id = $old),
         b AS (SELECT url, sha256, to_json({_FILE}) AS data FROM assets WHERE crawl_id = $new)
    SELECT url, NULL, NULL, NULL, a.data, b.data, url IN ({_FAILED}), [], url, NULL
    FROM a FULL JOIN b USING (url) WHERE a.sha256 IS DISTINCT FROM b.sha256 ORDER BY url
"""
# Only where both crawls made digests.
_CHUNKS = f"""
    WITH a AS (SELECT *, to_json({_CHUNK}) AS data FROM chunks WHERE crawl_id = $old),
         b AS (SELECT *, to_json({_CHUNK}) AS data FROM chunks WHERE crawl_id = $new)
    SELECT url, NULL, NULL, chunk_id, a.data, b.data, url IN ({_FAILED}), [], chunk_id, NULL
    FROM a FULL JOIN b USING (url, chunk_id)
    WHERE a.content_sha256 IS DISTINCT FROM b.content_sha256 AND EXISTS (FROM a) AND EXISTS (FROM b)
    ORDER BY url, coalesce(b.position, a.position), chunk_id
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
           a.url IN ({_FAILED}), json_keys(coalesce(b.confidence, a.confidence)),
           [site, rule, identity, nth::VARCHAR]::VARCHAR, NULL
    FROM a FULL JOIN b USING (site, rule, identity, nth)
    WHERE a.data::VARCHAR IS DISTINCT FROM b.data::VARCHAR
    ORDER BY site, rule, identity, nth
"""
_QUERIES: dict[Kind, str] = {"page": _PAGES, "file": _FILES, "record": _RECORDS, "chunk": _CHUNKS}
# What a server makes anew for each answer: a time to the second, a long token, and a query's Unix time.
_VOLATILE = re.compile(
    r"(?:\d{4}-\d\d-\d\d[T ])?\b\d\d?:\d\d:\d\d(?:\.\d+)?|\d{4}-\d\d-\d\dT[\d:.]+"
    r"|(?<==)(?:1\d{9,12}\b|(?=[\w%-]{0,80}\d)[\w%-]{16,})"
)


class Change(NamedTuple):
    kind: Kind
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
    """Pages and files by URL, then records by site, rule and key, then chunks."""
    return (change for _, change in by_subject(storage, old_id, new_id))


def by_subject(storage: Storage, old_id: str, new_id: str) -> Iterator[tuple[str, Change]]:
    """Each change, after a name for what has changed."""
    bodies = BodyStore(storage)
    with reading(storage, "".join(_QUERIES.values())) as connection:
        for kind, sql in _QUERIES.items():
            result = connection.execute(sql, {"old": old_id, "new": new_id})
            while rows := result.fetchmany(2048):
                for url, site, rule, key, *texts, has_failed, healed, subject, pages in rows:
                    old, new = (None if text is None else json.loads(text) for text in texts)
                    change = between(Change(kind, "changed", url, site, rule, key, [], old, new, healed))
                    if change and not (change.fields and _is_noise(change, pages, bodies)):
                        is_failure = has_failed and new is None
                        yield (
                            event_id(kind, subject),
                            change._replace(change="failed") if is_failure else change,
                        )


def between(change: Change) -> Change | None:
    """With the `change` and the `fields` that its values call for. None if they are the same."""
    old, new = change.old, change.new
    if old is None or new is None:
        return (
            None if old == new else change._replace(change="added" if old is None else "removed", fields=[])
        )
    fields = [name for name in old | new if old.get(name) != new.get(name)]
    return change._replace(change="changed", fields=fields) if fields else None


def _is_noise(change: Change, pages: list[list[Any]] | None, bodies: BodyStore) -> bool:
    if change.kind == "chunk" and change.old and change.new:
        return len({_VOLATILE.sub("", each["markdown"]) for each in (change.old, change.new)}) == 1
    if not pages or "title" in change.fields:
        return False
    are_rendered = all(rendered for *_, rendered in pages)
    shown = (
        (drawn, "utf-8", kind) if are_rendered else (served, charset, kind)
        for served, charset, kind, drawn in pages
    )
    try:
        return len({_reading(bodies, *each) for each in shown}) == 1
    except OutageError:
        raise
    except FlowstoneError:  # A body that was pruned is known only by its hash.
        return False


def _reading(bodies: BodyStore, sha256: str, charset: str | None, media_type: str) -> str:
    """A page's text, and where its links and pictures lead."""
    document = parse_page(bodies.get(sha256), charset, media_type)
    targets = (each.attr("href") or each.attr("src") or "" for each in document.select("a[href], img[src]"))
    return _VOLATILE.sub("", " ".join([*runs(document), *targets]))
