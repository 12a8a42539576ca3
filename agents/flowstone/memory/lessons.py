"""How one observation changes one lesson. Pure: the time comes from the observation."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.memory import Lesson, Observation
from flowstone.events.work import Study

DAY = 86_400
FIRST_SCORE = 0.6
STRONG = 0.7  # one confirmation reaches it
GAIN = 0.3  # the share of the way to 1
LOSS = 0.6  # the share that a failure leaves
MAX_FAILURES = 3
COOL_DOWN = DAY  # doubled by each failed trial, up to 16 days
WEAK_LIFE, STRONG_LIFE = 30 * DAY, 365 * DAY
SAME_PACE = 0.2
MAX_URLS = 100


class _Pace(msgspec.Struct):
    delay: Annotated[float, msgspec.Meta(ge=0)]


class _Tier(msgspec.Struct):
    tier: Literal["http", "browser", "stealth"]


class _Template(msgspec.Struct):
    render: bool
    study: Study = Study()


class _Rule(msgspec.Struct):
    definition: str


class _Entity(msgspec.Struct):
    urls: list[str]


_SHAPES: dict[str, type] = {
    "pace": _Pace,
    "tier": _Tier,
    "template": _Template,
    "rule": _Rule,
    "entity": _Entity,
}


def kind_of(subject: str) -> str:
    return subject.partition(":")[0]


def weight(lesson: Lesson, now: float) -> float:
    use = lesson.uses / (lesson.uses + 5)
    recency = WEAK_LIFE / (WEAK_LIFE + max(0.0, now - lesson.updated))
    return 0.6 * lesson.score + 0.3 * use + 0.1 * recency


def is_expired(lesson: Lesson, now: float) -> bool:
    return lesson.expires is not None and now >= lesson.expires


def applies(lesson: Lesson, now: float) -> bool:
    on_trial = lesson.state == "off" and lesson.retry is not None and now >= lesson.retry
    return (lesson.state == "active" or on_trial) and not is_expired(lesson, now)


def after(current: Lesson | None, seen: Observation) -> Lesson:
    """Where nothing is known afterwards, the result is a forgotten lesson."""
    if current and (current.state == "forgotten" or is_expired(current, seen.at)):
        current = None
    if seen.outcome in ("learned", "set") and _is_well_formed(seen):
        return _taught(current, seen)
    if current is None:
        return replace(_new(seen, None), state="forgotten", value={}, score=0.0)
    if seen.lesson not in (None, current.lesson_id):
        return current  # It speaks of one that has been replaced since.
    match seen.outcome:
        case "forget":
            return _touched(replace(current, state="forgotten"), seen)
        case "success":
            return _strengthened(current, seen)
        case "failure":
            return _weakened(current, seen)
    return current


def _is_well_formed(seen: Observation) -> bool:
    """Any Kafka client can write to the topic, and a crawl relies on these fields."""
    try:
        msgspec.convert(seen.value, _SHAPES.get(kind_of(seen.subject), dict))
    except msgspec.ValidationError:
        return False
    return True


def _taught(current: Lesson | None, seen: Observation) -> Lesson:
    if current is None or seen.outcome == "set":
        return _new(seen, current)
    value = _merged(current, seen)
    if value is None:
        return current if current.origin == "set" and current.state == "active" else _new(seen, current)
    count = min(current.count + max(seen.count, 0), 2**62)
    merged = replace(current, value=value, count=count, tags=seen.tags or current.tags)
    return _strengthened(replace(merged, url=seen.url or current.url), seen)


def _merged(current: Lesson, seen: Observation) -> dict[str, Any] | None:
    """The value of both together, or None if they disagree."""
    old, new = current.value, seen.value
    match kind_of(seen.subject):
        case "pace":
            return old if abs(old["delay"] - new["delay"]) <= SAME_PACE * old["delay"] else None
        case "template":
            return new if old["render"] == new["render"] else None
        case "rule":
            return new if old["definition"] == new["definition"] else None
        case "failure":
            return new if new.get("cure") else old
        case "entity":
            return new | {"urls": _latest([*old["urls"], *new["urls"]])}
    return old if old == new else None


def _latest(urls: list[str]) -> list[str]:
    return list(dict.fromkeys(urls))[-MAX_URLS:]


def _new(seen: Observation, old: Lesson | None) -> Lesson:
    value = seen.value
    if kind_of(seen.subject) == "entity" and _is_well_formed(seen):
        value = value | {"urls": _latest(value["urls"])}
    lesson = Lesson(
        id=seen.id,
        crawl_id=seen.crawl_id,
        at=seen.at,
        lesson_id=event_id(seen.crawl_id, seen.id, seen.room, seen.site, seen.subject)[:12],
        room=seen.room,
        site=seen.site,
        subject=seen.subject,
        cause=seen.id,
        value=value,
        origin="set" if seen.outcome == "set" else "learned",
        score=1.0 if seen.outcome == "set" else FIRST_SCORE,
        count=min(max(seen.count, 0), 2**62),
        replaces=old.lesson_id if old else None,
        tags=seen.tags,
        url=seen.url,
        created=seen.at,
    )
    return _touched(lesson, seen)


def _strengthened(lesson: Lesson, seen: Observation) -> Lesson:
    score = round(lesson.score + GAIN * (1 - lesson.score), 4)
    stronger = replace(lesson, score=score, uses=lesson.uses + 1, failures=0, state="active", retry=None)
    return _touched(stronger, seen)


def _weakened(lesson: Lesson, seen: Observation) -> Lesson:
    if not applies(lesson, seen.at):
        return lesson  # Requests that were under way when it went off.
    failures = lesson.failures + 1
    lesson = replace(lesson, score=round(lesson.score * LOSS, 4), failures=failures)
    if failures >= MAX_FAILURES:
        retry = seen.at + COOL_DOWN * 2 ** min(failures - MAX_FAILURES, 4)
        lesson = replace(lesson, state="off", retry=retry)
    return _touched(lesson, seen)


def _touched(lesson: Lesson, seen: Observation) -> Lesson:
    updated = max(lesson.updated, seen.at)
    if lesson.state == "active" and lesson.origin == "set":
        expires = None
    else:
        is_strong = lesson.state == "active" and lesson.score >= STRONG
        expires = updated + (STRONG_LIFE if is_strong else WEAK_LIFE)
    return replace(lesson, updated=updated, expires=expires, cause=seen.id)
