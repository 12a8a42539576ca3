"""Where Parquet parts live: `tables/v1/TYPE/crawl-ID/g0-HASH.parquet`.

A folder holds one event type of one crawl, so a crawl is read or removed without touching another.
A part's name gives its generation, and fresh parts are generation 0. Readers drop duplicates, so a
merged part may stand beside the parts that it replaces.
"""

import hashlib
import re
from urllib.parse import unquote

from flowstone.storage.files import Storage

ROOT = "tables/v1"
PATTERN = "crawl-*/*.parquet"
# The inverse of `crawl_folder`. DuckDB applies a filter on it to the list of files, before it opens any.
CRAWL_ID_SQL = r"url_decode(regexp_extract(filename, 'crawl-([^/\\]*)[/\\][^/\\]*$', 1))"

_LONGEST_NAME = 200  # holds any id that a seed may give; filesystems allow 255


def type_folder(tag: str) -> str:
    return f"{ROOT}/{tag}"


def crawl_folder(tag: str, crawl_id: str) -> str:
    name = _escape(crawl_id)
    if len(name) > _LONGEST_NAME:
        name = _escape(f"{crawl_id[:12]}~{_hash(crawl_id.encode())}")
    return f"{type_folder(tag)}/crawl-{name}"


def part_name(tag: str, crawl_id: str, content: bytes) -> str:
    """Named by content, so writers never collide and a batch that is written again adds nothing."""
    return f"{crawl_folder(tag, crawl_id)}/g0-{_hash(content)}.parquet"


def crawl_id_of(part: str) -> str:
    return unquote(part.split("/")[-2].removeprefix("crawl-"))


def list_parts(storage: Storage, folder: str) -> list[str]:
    """The names of the finished parts in or below a folder."""
    paths = (str(info.path) for info in storage.listing(folder, recursive=True))
    return [path[path.rindex(f"{folder}/") :] for path in paths if path.endswith(".parquet")]


def _escape(crawl_id: str) -> str:
    # Capitals are escaped too, because macOS and Windows fold the case of file names.
    return re.sub(rb"[^a-z0-9_-]", lambda match: b"%%%02x" % match[0][0], crawl_id.encode()).decode()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
