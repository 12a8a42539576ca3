"""Where Parquet parts live: `tables/v1/TYPE/crawl-ID.HASH/g0-HASH.parquet`.

A folder holds one event type of one crawl, so a crawl is read or removed without touching another.
An id that no seed could give, such as an empty one or "../x", gets the folder `other.HASH` instead.
A part's name gives its generation, and fresh parts are generation 0. Readers drop duplicates, so a
merged part may stand beside the parts that it replaces.
"""

import hashlib
import re

from flowstone.storage.files import Storage

ROOT = "tables/v1"
NAMED_PARTS = "crawl-*/*.parquet"
OTHER_PARTS = "other.*/*.parquet"
# Finds the crawl id in the path of a named part, for Python and DuckDB alike.
CRAWL_ID_IN_PATH = r"[/\\]crawl-([\w-]+)\.\w+[/\\][^/\\]+$"


def type_folder(tag: str) -> str:
    return f"{ROOT}/{tag}"


def crawl_folder(tag: str, crawl_id: str) -> str:
    name = f"crawl-{crawl_id}" if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", crawl_id) else "other"
    # The hash also parts ids that differ only in case, which macOS and Windows would fold.
    return f"{type_folder(tag)}/{name}.{_hash(crawl_id.encode())[:20]}"


def part_name(tag: str, crawl_id: str, content: bytes) -> str:
    """Named by content, so writers never collide and a batch that is written again adds nothing."""
    return f"{crawl_folder(tag, crawl_id)}/g0-{_hash(content)}.parquet"


def crawl_id_of(part: str) -> str | None:
    """None where only the rows say it."""
    match = re.search(CRAWL_ID_IN_PATH, part)
    return match[1] if match else None


def list_parts(storage: Storage, folder: str) -> list[str]:
    """The names of the finished parts in or below a folder."""
    paths = (str(info.path) for info in storage.listing(folder, recursive=True))
    return [path[path.rindex(f"{folder}/") :] for path in paths if path.endswith(".parquet")]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
