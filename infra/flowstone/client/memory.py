"""Reads what crawls have learned, and corrects it. A correction is an event, so a rebuild keeps it."""

from __future__ import annotations

import asyncio
import contextlib
import math
import re
import time
import uuid
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from flowstone.client.connection import Connection
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.memory import Observation
from flowstone.settings import Settings

if TYPE_CHECKING:
    from flowstone.extract.rules.rule import Rule
    from flowstone.memory.stored import Fields

MAX_PACE = 3600
MAX_HINTS = 20
TIMEOUT = 120  # seconds without an answer


def list_lessons(settings: Settings, site: str | None = None, room: str | None = None) -> list[Fields]:
    """The current ones. A site is a host, with its port if any, or a URL. Needs no broker."""
    return _current(
        settings, "site = coalesce(?, site) AND room = coalesce(?, room)", site and _site(site), room
    )


def show_lesson(settings: Settings, lesson_id: str) -> Fields:
    """One lesson, current or past, with the "history" of its subject. Needs no broker."""
    from flowstone.memory.stored import history

    if not (steps := history(settings.files(), _text(lesson_id))):
        raise InputError(f"There is no lesson {lesson_id[:80]!r}. `flowstone memory list` shows their ids.")
    found = _current(settings, "id = ?", lesson_id) or [step for step in steps if step["id"] == lesson_id]
    return found[-1] | {"history": steps}


def why(settings: Settings, url: str) -> Fields:
    """The "lessons" of a URL's site, and what memory did for that page "last_time". Needs no broker."""
    from flowstone.memory.stored import last_visit
    from flowstone.urls.identity import seed_url

    site, url = _site(url), seed_url(url)
    last = last_visit(settings.files(), url)
    return {"url": url, "site": site, "lessons": _current(settings, "site = ?", site), "last_time": last}


async def set_lesson(client: Connection, site: str, subject: str, value: str | float) -> Fields:
    """Sets "tier", "pace" or "template:HASH". Crawls overrule it only if it fails three times in a row."""
    site, text, room = _site(site), str(value), "requests"
    query = ("site = ? AND subject = ?", site, _text(subject))
    taught: Fields
    if subject == "tier":
        taught = {"tier": _one_of(text, "tier", ("http", "browser", "stealth"))}
    elif subject == "pace":
        taught = {"delay": _seconds(text)}
    elif re.fullmatch(r"template:[0-9a-f]{1,64}", subject):
        render = _one_of(text, "template", ("static", "render")) == "render"
        known = await asyncio.to_thread(_current, client.settings, *query)
        room, taught = "structures", (known[0]["value"] if known else {}) | {"render": render}
    else:
        raise InputError(
            f"{subject[:80]!r} cannot be set. Give tier, pace, or template:HASH as `memory list` shows it."
        )
    await _send(client, [_observation(room=room, site=site, subject=subject, outcome="set", value=taught)])
    if not (found := await asyncio.to_thread(_current, client.settings, *query)):
        raise FlowstoneError(f"The {subject} of {site} was set, but has been forgotten since.")
    return found[0]


async def forget_lessons(client: Connection, what: str) -> list[str]:
    """Forgets the lesson with that id, or all of that site's, and returns their ids."""
    found = await asyncio.to_thread(
        lambda: (
            _current(client.settings, "id = ?", _text(what))
            or _current(client.settings, "site = ?", _site(what))
        )
    )
    if not found:
        raise InputError(f"No lesson has the id or site {what[:80]!r}. `flowstone memory list` shows them.")
    return await _forget(client, found)


async def prune_lessons(client: Connection, idle_days: float | None = None) -> list[str]:
    """Forgets what has expired, is switched off, or was learned and then unused for `idle_days`."""
    if idle_days is not None and not idle_days >= 0:
        raise InputError(f"idle_days is 0 or more, not {idle_days}.")
    stale = "state = 'off' OR epoch(expires_at) <= ? OR (origin = 'learned' AND epoch(updated_at) <= ?)"
    now = time.time()
    since = None if idle_days is None else now - idle_days * 86_400
    return await _forget(client, await asyncio.to_thread(_current, client.settings, stale, now, since))


def remembered_rules(settings: Settings, site: str, tags: Iterable[str]) -> list[Rule]:
    """The site's own, then those of the sites most like it."""
    from flowstone.extract.rules.load import parse_rule
    from flowstone.memory import stored
    from flowstone.memory.palace import Palace, Slot
    from flowstone.storage.bodies import BodyStore

    storage = settings.files()
    palace = Palace(map(Slot, stored.current(storage, "subject = 'profile' OR subject LIKE 'rule:%'")))
    now, bodies, rules = time.time(), BodyStore(storage), []
    definitions = {
        lesson.value["definition"]: lesson.subject
        for name in (site, *(profile.site for profile in palace.similar(tags, site, now)))
        for lesson in palace.lessons_of(name, now)
        if lesson.subject.startswith("rule:")
    }
    for sha256, subject in list(definitions.items())[:MAX_HINTS]:
        # A rule that is gone or no longer valid is no hint, and the draft needs none.
        with contextlib.suppress(FlowstoneError, msgspec.DecodeError):
            rules.append(parse_rule(msgspec.json.decode(bodies.get(sha256)), subject, trusted=False))
    return rules


def _current(settings: Settings, condition: str, *parameters: object) -> list[Fields]:
    from flowstone.memory import stored

    now = time.time()
    return [stored.fields(each, now) for each in stored.current(settings.files(), condition, *parameters)]


async def _forget(client: Connection, lessons: Sequence[Fields]) -> list[str]:
    about = [
        {name: each[name] for name in ("room", "site", "subject")} | {"lesson": each["id"]}
        for each in lessons
    ]
    if lessons:
        await _send(client, [_observation(outcome="forget", **each) for each in about])
    return [each["id"] for each in lessons]


async def _send(client: Connection, observations: Sequence[Observation]) -> None:
    """Returns once the tables show the answer to each."""
    from flowstone.memory import stored

    async def answered() -> None:
        waiting, deadline = {each.id for each in observations}, time.monotonic() + TIMEOUT
        while waiting:
            await asyncio.sleep(0.1)
            rows = await asyncio.to_thread(
                stored.rows, client.storage, "SELECT cause FROM lessons WHERE crawl_id = ''"
            )
            if done := waiting.intersection(cause for (cause,) in rows):
                waiting, deadline = waiting - done, time.monotonic() + TIMEOUT
            elif time.monotonic() > deadline:
                raise FlowstoneError(
                    f"The change was sent, but {client.storage.location} does not show it after {TIMEOUT} s. "
                    "Do all workers use that storage?"
                )

    await (await client.log("workers")).bus.send(observations)
    await client.supervised(answered())


def _observation(**fields: Any) -> Observation:
    return Observation(id=uuid.uuid4().hex, crawl_id="", at=time.time(), **fields)


def _one_of(text: str, what: str, choices: tuple[str, ...]) -> str:
    if text not in choices:
        raise InputError(f"A {what} is {', '.join(choices[:-1])} or {choices[-1]}, not {text[:80]!r}.")
    return text


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= MAX_PACE:
        raise InputError(f"A pace is the seconds between requests, 0 to {MAX_PACE}, not {text[:80]!r}.")
    return seconds


def _site(text: str) -> str:
    from flowstone.urls.identity import seed_url, site_name

    return site_name(seed_url(_text(text)))


def _text(text: str) -> str:
    if not text.isprintable():
        raise InputError(f"{text[:80]!a} has a character that is not printable.")
    return text
