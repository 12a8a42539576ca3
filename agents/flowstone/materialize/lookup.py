"""Finds the crawl that a user names."""

from flowstone.events.errors import InputError
from flowstone.storage.files import Storage


def find_crawl(storage: Storage, name: str) -> str:
    """`name` is a crawl id or "last"."""
    from flowstone.materialize.database import reading

    sql = "select crawl_id from crawls where $1 in ('last', crawl_id) order by started_at desc limit 1"
    with reading(storage, sql) as database:
        found = database.execute(sql, [name]).fetchone()
    if found is None:
        what = "no crawl yet" if name == "last" else f"no crawl {name!r}"
        raise InputError(f"There is {what} in {storage.location}. `flowstone status` lists them.")
    return str(found[0])
