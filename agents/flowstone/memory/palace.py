"""Every current lesson, as a fold of observations.

An observation changes only its own site, and a site's observations share a partition. So the result
does not depend on how partitions interleave.
"""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.memory import Alert, Lesson, Observation, Room
from flowstone.memory.lessons import after, applies, is_expired, weight

MAX_LESSONS = 2_000  # of one site
MAX_RELATIONS = 50_000
MAX_SEEN = 1_024  # observations of one subject that are known again when they come twice
SWEEP = 256  # a larger site is swept only at multiples of this size
ALIKE = 0.6  # the share of their tags that two sites must have in common
GENERATOR = "generator:"


class Slot(msgspec.Struct, array_like=True, gc=False):
    """All that is kept of one subject, so that one table write stores it whole."""

    lesson: Lesson
    seen: tuple[str, ...] = ()


class Change(NamedTuple):
    """`lessons` ends with the observation's own subject. Both are empty for a duplicate."""

    lessons: list[Lesson]
    alerts: list[Alert]


class Palace:
    def __init__(self, slots: Iterable[Slot] = ()) -> None:
        self._sites: dict[str, dict[tuple[str, str], Slot]] = {}
        for slot in slots:
            self._sites.setdefault(slot.lesson.site, {})[slot.lesson.room, slot.lesson.subject] = slot

    def slot(self, room: Room, site: str, subject: str) -> Slot | None:
        return self._sites.get(site, {}).get((room, subject))

    def fold(self, observation: Observation) -> Change:
        site, key = observation.site, (observation.room, observation.subject)
        slot = self.slot(observation.room, site, observation.subject)
        mark = event_id(observation.crawl_id, observation.id)[:12]
        if slot and mark in slot.seen:
            return Change([], [])
        old = slot.lesson if slot else None
        new = after(old, observation)
        changed = [] if slot else self._make_room(site, observation.at)
        if old and new.replaces == old.lesson_id:
            changed.append(replace(old, state="replaced"))
        slots = self._sites.setdefault(site, {})
        if new.state != "forgotten" or (old and not is_expired(old, observation.at)):
            # A forgotten lesson stays a while, so that a redelivery cannot bring it back.
            slots[key] = Slot(new, (*(slot.seen[1 - MAX_SEEN :] if slot else ()), mark))
        else:
            slots.pop(key, None)
            if not slots:
                del self._sites[site]
        went_off = old is not None and new.state == "off" and new.retry != old.retry
        return Change([*changed, new], [_alert(new, observation)] if went_off else [])

    def recall(self, room: Room, site: str, subject: str, now: float) -> Lesson | None:
        slot = self.slot(room, site, subject)
        return slot.lesson if slot and applies(slot.lesson, now) else None

    def lessons_of(self, site: str, now: float) -> list[Lesson]:
        """Best first."""
        lessons = [slot.lesson for slot in self._sites.get(site, {}).values() if applies(slot.lesson, now)]
        return sorted(lessons, key=lambda lesson: (-weight(lesson, now), lesson.lesson_id))

    def similar(self, tags: Iterable[str], site: str, now: float) -> list[Lesson]:
        """The profiles of other sites with the same generator or mostly the same tags, best first."""
        own, ranked = set(tags), []
        for other in self._sites:
            if other != site and (profile := self.recall("structures", other, "profile", now)):
                shared = own.intersection(profile.tags)
                share = len(shared) / len(own.union(profile.tags)) if shared else 0
                if share >= ALIKE or any(tag.startswith(GENERATOR) for tag in shared):
                    ranked.append((-share, -weight(profile, now), other, profile))
        return [profile for *_, profile in sorted(ranked)]

    def _make_room(self, site: str, now: float) -> list[Lesson]:
        slots = self._sites.get(site, {})
        most = MAX_LESSONS if site else MAX_RELATIONS
        if SWEEP < len(slots) < most and len(slots) % SWEEP:
            return []
        lessons = [slot.lesson for slot in slots.values()]
        gone = [lesson for lesson in lessons if is_expired(lesson, now)]
        if len(lessons) >= most:
            lessons.sort(key=lambda lesson: _worth(lesson, now))
            gone = lessons[: max(len(gone), most // 10)]
        for lesson in gone:
            del slots[lesson.room, lesson.subject]
        return [replace(lesson, state="forgotten") for lesson in gone]


def _worth(lesson: Lesson, now: float) -> tuple[bool, bool, bool, float, str]:
    alive = not is_expired(lesson, now)
    return alive, lesson.state != "forgotten", lesson.origin == "set", weight(lesson, now), lesson.lesson_id


def _alert(lesson: Lesson, cause: Observation) -> Alert:
    return Alert(
        id=event_id(cause.id, "alert"),
        crawl_id=cause.crawl_id,
        at=cause.at,
        lesson_id=lesson.lesson_id,
        room=lesson.room,
        site=lesson.site,
        subject=lesson.subject,
        cause=cause.id,
        failures=lesson.failures,
        retry=lesson.retry or cause.at,
        url=cause.url,
    )
