"""Lessons as the tables hold them, and in words, for commands that have no broker."""

import json
from datetime import UTC, datetime
from typing import Any

import msgspec

from flowstone.events.memory import Lesson
from flowstone.materialize.database import reading
from flowstone.memory.lessons import applies, is_expired, weight
from flowstone.settings.quantities import counted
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

Fields = dict[str, Any]

TIER_WORDS = {"http": "plain HTTP", "browser": "the browser", "stealth": "the stealth browser"}


def rows(storage: Storage, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
    with reading(storage, sql) as connection:
        return connection.execute(sql, parameters).fetchall()


def current(storage: Storage, condition: str = "true", *parameters: object) -> list[Lesson]:
    """The rows of `memories` that meet an SQL condition."""
    found = rows(storage, f"{_MEMORIES} WHERE {condition} ORDER BY site, room, subject", *parameters)
    return [msgspec.json.decode(text, type=Lesson) for (text,) in found]


def meaning(subject: str, value: Fields) -> str:
    kind, _, name = subject.partition(":")
    pages = f"pages like {value['pattern']}" if value.get("pattern") else "its pages"
    match kind, value:
        case "pace", {"delay": float() | int() as delay}:
            return f"wait {delay:.3g} s between requests"
        case "tier", {"tier": str(tier)}:
            return f"start with {TIER_WORDS.get(tier, tier)}"
        case "template", {"render": render}:
            return f"render {pages}" if render else f"use no browser for {pages}"
        case "profile", {"static": None}:
            return "it is not known whether sites built like this one need a browser"
        case "profile", {"static": static}:
            return f"expect sites built like this one to need {'no' if static else 'a'} browser"
        case "rule", _:
            return f"extract with the rule {name} when no rules are given"
        case "failure", {"cure": {"tier": str(tier)}}:
            return f'on "{name}", use {TIER_WORDS.get(tier, tier)}'
        case "failure", {"cure": {"tries": int(tries)}}:
            return f'on "{name}", try {counted(tries, "time")}'
        case "failure", _:
            return f'no cure is known for "{name}"'
        case "entity", {"urls": list(urls)}:
            return f"named on {counted(len(urls), 'page')}"
    return json.dumps(value, ensure_ascii=False)


def fields(lesson: Lesson, now: float) -> Fields:
    plain = ("room", "site", "subject", "value", "origin", "score", "uses", "failures", "count", "replaces")
    return {
        "id": lesson.lesson_id,
        "meaning": meaning(lesson.subject, lesson.value),
        "state": _state(lesson, now),
        "applies": applies(lesson, now),
        **{name: getattr(lesson, name) for name in (*plain, "tags", "url")},
        "weight": round(weight(lesson, now), 3),
        **{f"{name}_at": _time(getattr(lesson, name)) for name in ("created", "updated", "retry", "expires")},
    }


def history(storage: Storage, lesson_id: str) -> list[Fields]:
    """Each change of lesson or state that the subject of this lesson went through, oldest first."""
    found = rows(
        storage,
        """
        SELECT id, room, site, subject, "value", state, origin, crawl_id, epoch(changed_at)
        FROM lessons SEMI JOIN (FROM lessons WHERE id = ?) USING (room, site, subject)
        QUALIFY state IS DISTINCT FROM lag(state) OVER (PARTITION BY id ORDER BY revision)
        ORDER BY revision, state != 'replaced'
        """,
        lesson_id,
    )
    names = ("id", "room", "site", "subject", "value", "state", "origin", "crawl_id", "changed_at")
    steps = [dict(zip(names, row, strict=True)) for row in found]
    for step in steps:
        step["value"], step["changed_at"] = json.loads(step["value"]), _time(step["changed_at"])
        step["meaning"] = meaning(step["subject"], step["value"])
    return steps


def last_visit(storage: Storage, url: str) -> Fields | None:
    found = rows(
        storage,
        "SELECT crawl_id, epoch(fetched_at), tier, rendered, pages.lessons FROM pages "
        "WHERE url = ? ORDER BY fetched_at DESC LIMIT 1",
        url,
    )
    if not found:
        return None
    crawl_id, at, tier, rendered, ids = found[0]
    used = rows(
        storage,
        """
        SELECT id, site, subject, arg_max("value", revision) FROM lessons WHERE list_contains(?, id)
        GROUP BY ALL ORDER BY subject
        """,
        ids or [""],
    )
    lessons = [
        {"id": name, "site": site, "meaning": meaning(subject, json.loads(value))}
        for name, site, subject, value in used
    ]
    return {"crawl_id": crawl_id, "at": _time(at), "tier": tier, "rendered": rendered, "lessons": lessons}


def _state(lesson: Lesson, now: float) -> str:
    if is_expired(lesson, now):
        return "expired"
    return "on trial" if lesson.state == "off" and applies(lesson, now) else lesson.state


def _time(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
