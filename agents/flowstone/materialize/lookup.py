"""Finds the crawl that a user names."""

from flowstone.events.errors import InputError
from flowstone.storage.files import Storage

NAMES = ("last", "previous")

# `previous` is the snapshot before the last crawl, or where that is the first of its seeds, the crawl before.
_FIND = """
    WITH ranked AS (
        SELECT crawl_id, row_number() OVER newest AS place, urls = first(urls) OVER newest AS is_alike
        FROM crawls WINDOW newest AS (ORDER BY started_at DESC, crawl_id)
    )
    SELECT crawl_id FROM ranked WHERE $1 IN (crawl_id, if(place = 1, 'last', 'previous'))
    ORDER BY is_alike DESC, place LIMIT 1
"""


def find_crawl(storage: Storage, name: str) -> str:
    """`name` is a crawl id, "last" or "previous"."""
    from flowstone.materialize.database import reading

    with reading(storage, _FIND) as database:
        found = database.execute(_FIND, [name]).fetchone()
    if found is None:
        what = {"last": "no crawl yet", "previous": "no previous crawl"}.get(name, f"no crawl {name!r}")
        raise InputError(f"There is {what} in {storage.location}. `flowstone status` lists them.")
    return str(found[0])
