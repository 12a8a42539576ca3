"""Lessons in plain words."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from flowstone.cli.text import counted, inert
from flowstone.events.memory import Lesson
from flowstone.memory import stored
from flowstone.memory.lessons import applies, is_expired, weight
from flowstone.storage.files import Storage

Fields = dict[str, Any]

_TIERS = {"http": "plain HTTP", "browser": "the browser", "stealth": "the stealth browser"}


def meaning(subject: str, value: Fields) -> str:
    kind, _, name = subject.partition(":")
    pages = f"pages like {value['pattern']}" if value.get("pattern") else "its pages"
    match kind, value:
        case "pace", {"delay": float() | int() as delay}:
            return f"wait {delay:.3g} s between requests"
        case "tier", {"tier": str(tier)}:
            return f"start with {_TIERS.get(tier, tier)}"
        case "template", {"render": render}:
            return f"render {pages}" if render else f"use no browser for {pages}"
        case "profile", {"static": static}:
            return f"expect sites built like this one to need {'no' if static else 'a'} browser"
        case "rule", _:
            return f"extract with the rule {name} when no rules are given"
        case "failure", {"cure": {"tier": str(tier)}}:
            return f'on "{name}", use {_TIERS.get(tier, tier)}'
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
        **{name: getattr(lesson, name) for name in (*plain, "tags", "url")},
        "weight": round(weight(lesson, now), 3),
        **{f"{name}_at": _time(getattr(lesson, name)) for name in ("created", "updated", "retry", "expires")},
    }


def listing(lessons: Sequence[Lesson], now: float) -> str:
    rows = [["id", "room", "site", "subject", "state", "score", "uses", "meaning"]]
    for lesson in lessons:
        shown = fields(lesson, now) | {"score": f"{lesson.score:.2f}"}
        rows.append([_line(shown[name]) for name in rows[0]])
    widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def history(storage: Storage, lesson_id: str) -> list[Fields]:
    """Each change of lesson or state that the subject of this lesson went through, oldest first."""
    found = stored.rows(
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


def details(shown: Fields, steps: Sequence[Fields]) -> str:
    lines = [
        f"{name:<11} {json.dumps(value, ensure_ascii=False) if isinstance(value, dict | tuple) else value}"
        for name, value in shown.items()
        if value not in (None, "", ())
    ]
    lines += ["", "History"]
    for step in steps:
        by = f"crawl {step['crawl_id']}" if step["crawl_id"] else "a command"
        lines.append(f"  {step['changed_at']}  {step['id']}  {step['state']:<9}  {step['meaning']} ({by})")
    return "\n".join(map(_line, lines))


def last_visit(storage: Storage, url: str) -> Fields | None:
    found = stored.rows(
        storage,
        "SELECT crawl_id, epoch(fetched_at), tier, rendered, pages.lessons FROM pages "
        "WHERE url = ? ORDER BY fetched_at DESC LIMIT 1",
        url,
    )
    if not found:
        return None
    crawl_id, at, tier, rendered, ids = found[0]
    used = stored.rows(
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


def explanation(site: str, lessons: Sequence[Lesson], last: Fields | None, now: float) -> str:
    ranked = sorted(lessons, key=lambda lesson: -weight(lesson, now))
    live = [lesson for lesson in ranked if applies(lesson, now)]
    lines = [f"Next time, on {site}:" if live else f"No lesson applies to {site}, so the defaults do."]
    lines += [_reason(lesson, now) for lesson in live]
    if live:
        lines.append("  robots.txt and your flags outrank all of these.")
    if unused := [lesson for lesson in ranked if not applies(lesson, now)]:
        lines += ["", "Not in use:", *(_reason(lesson, now) for lesson in unused)]
    if last is None:
        lines += ["", "No crawl has captured this page."]
    else:
        how = f"{_TIERS.get(last['tier'], last['tier'])} and {'' if last['rendered'] else 'not '}rendered"
        lines += ["", f"Last time ({last['at']}, crawl {last['crawl_id']}), it was fetched with {how}."]
        for used in last["lessons"]:
            source = "" if used["site"] == site else f", learned on {used['site']}"
            lines.append(f"  Lesson {used['id']}{source}: {used['meaning']}.")
        if not last["lessons"]:
            lines.append("  No lesson played a part.")
    return "\n".join(map(_line, lines))


def _reason(lesson: Lesson, now: float) -> str:
    parts = [f"{'you set it' if lesson.origin == 'set' else 'learned'} on {str(_time(lesson.created))[:10]}"]
    if lesson.room == "exceptions":
        parts.append(f"met {counted(lesson.count, 'time')}")
    elif lesson.uses:
        parts.append(f"confirmed {counted(lesson.uses, 'time')}")
    if lesson.failures:
        parts.append(f"failed {counted(lesson.failures, 'time')} in a row")
    if (state := _state(lesson, now)) != "active":
        parts.append(f"off until {_time(lesson.retry)}" if state == "off" else state)
    if lesson.replaces:
        parts.append(f"replaces {lesson.replaces}")
    action = meaning(lesson.subject, lesson.value)
    return f"  {action[0].upper()}{action[1:]}. Lesson {lesson.lesson_id}: {', '.join(parts)}."


def _state(lesson: Lesson, now: float) -> str:
    if is_expired(lesson, now):
        return "expired"
    return "on trial" if lesson.state == "off" and applies(lesson, now) else lesson.state


def _time(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _line(text: object) -> str:
    return inert(text).replace("\n", r"\n")
