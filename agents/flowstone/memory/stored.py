"""Lessons as the tables hold them, for commands that have no broker."""

from typing import Any

import msgspec

from flowstone.events.memory import Lesson
from flowstone.materialize.database import reading
from flowstone.storage.files import Storage

_MEMORIES = """
    SELECT to_json({
        id: id, crawl_id: '', cause: '', "at": epoch(updated_at), lesson_id: id, room: room, site: site,
        subject: subject, "value": "value", origin: origin, state: state, score: score, uses: uses,
        failures: failures, "count": "count", replaces: replaces, tags: tags, url: url,
        created: epoch(created_at), updated: epoch(updated_at), retry: epoch(retry_at),
        expires: epoch(expires_at)
    })
    FROM memories
"""


def rows(storage: Storage, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
    with reading(storage, sql) as connection:
        return connection.execute(sql, parameters).fetchall()


def current(storage: Storage, condition: str = "true", *parameters: object) -> list[Lesson]:
    """The rows of `memories` that meet an SQL condition."""
    found = rows(storage, f"{_MEMORIES} WHERE {condition} ORDER BY site, room, subject", *parameters)
    return [msgspec.json.decode(text, type=Lesson) for (text,) in found]
