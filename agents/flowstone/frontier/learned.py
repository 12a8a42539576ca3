"""The lessons that a crawl was given when it started, and what becomes of one that fails."""

import re

from flowstone.events.base import event_id
from flowstone.events.memory import Observation, Room
from flowstone.events.work import Hint
from flowstone.frontier.crawl import Crawl
from flowstone.frontier.records import Entry
from flowstone.urls.identity import site_name

MAX_FAILURES = 3

_ROOMS: dict[str, Room] = {"pace": "requests", "tier": "requests", "failure": "exceptions"}
_PARTICULARS = re.compile(r"https?://\S+|(?<!HTTP )\b\d[\d,.]*")


def failure_subject(reason: str) -> str:
    """The same for like failures."""
    return f"failure:{_PARTICULARS.sub('N', reason)[:120]}"


def room_of(subject: str) -> Room:
    return _ROOMS.get(subject.partition(":")[0], "structures")


def hint(crawl: Crawl, entry: Entry, subject: str) -> Hint | None:
    hints = crawl.record.hints
    return hints.get(f"{site_name(entry.url)} {subject}") if hints else None


def apply(entry: Entry, given: Hint) -> None:
    """Call it inside `crawl.changing`."""
    if given.lesson not in entry.lessons:
        entry.lessons += (given.lesson,)


def judge(crawl: Crawl, entry: Entry, subject: str, worked: bool, at: float) -> None:
    """Reports each failure, and the success that ends a run of them. The rest is reported at the end."""
    key, record = f"{site_name(entry.url)} {subject}", crawl.record
    given = record.hints.get(key)
    if given is None or (worked and key not in record.streaks):
        return
    crawl.journal.events.append(
        Observation(
            id=event_id(crawl.id, subject, entry.key, entry.attempt),
            crawl_id=crawl.id,
            at=at,
            room=room_of(subject),
            site=site_name(entry.url),
            subject=subject,
            outcome="success" if worked else "failure",
            lesson=given.lesson,
            url=entry.url,
        )
    )
    streak = record.streaks.pop(key, 0) + 1
    if not worked:
        record.streaks[key] = streak
        if streak >= MAX_FAILURES:
            del record.hints[key]
            crawl.note(
                f"Lesson {given.lesson} ({subject}) failed {streak} times in a row, and is switched off"
            )
    crawl.save()
