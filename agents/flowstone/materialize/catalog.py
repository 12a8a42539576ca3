"""Keeps `flowstone.duckdb`, a file of views and no rows, for DuckDB clients of the user's choice.

The file is never opened in place. It is built elsewhere and renamed over the old one, so a client that
holds it open neither blocks a worker nor is disturbed by one.
"""

import contextlib
import functools
import hashlib
import tempfile
from pathlib import Path

from flowstone.events.errors import OutageError
from flowstone.materialize.parts import ROOT
from flowstone.materialize.tables import TABLES
from flowstone.materialize.views import (
    add_latest,
    can_scan,
    create_view,
    rule_views,
    scan_folder,
    stage_views,
)
from flowstone.storage.files import Storage

NAME = "flowstone.duckdb"
_STAMP = f"{ROOT}/catalog.sha256"


def publish(storage: Storage) -> None:
    """Does nothing where DuckDB cannot reach the parts, as on S3, or when the file is current."""
    if not can_scan(storage):
        return
    views = [create_view(table, functools.partial(scan_folder, storage)) for table in TABLES]
    script = ";\n".join([*views, *rule_views(storage), *stage_views()])
    with contextlib.suppress(FileNotFoundError):
        if storage.read(_STAMP) == _stamp(script, storage.read(NAME)):
            return
    content = _build(script)
    storage.write(NAME, content)
    storage.write(_STAMP, _stamp(script, content))


def _stamp(script: str, content: bytes) -> bytes:
    # It covers the file too, so a damaged one, or one that another worker replaced, is not trusted.
    return hashlib.sha256(script.encode() + content).hexdigest().encode()


def _build(script: str) -> bytes:
    import duckdb  # a worker whose file is current never pays for this import

    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, NAME)
            with duckdb.connect(path, config={"autoinstall_known_extensions": False}) as connection:
                connection.execute(script)
                add_latest(connection)
            return path.read_bytes()
    except (OSError, duckdb.IOException) as error:
        raise OutageError(f"Cannot build {NAME}: {error}") from error
