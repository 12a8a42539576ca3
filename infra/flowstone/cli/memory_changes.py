"""A user's corrections to memory. They are observations, so a rebuild from the log keeps them."""

import asyncio
import math
import re
import time
import uuid
from collections.abc import Sequence
from typing import Any

from flowstone.client.connection import services_for
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.memory import Lesson, Observation, Room
from flowstone.memory import stored
from flowstone.settings import Settings
from flowstone.storage.files import Storage
from flowstone.streams.client import Client

MAX_PACE = 3600
TIMEOUT = 120  # seconds without an answer


def setting(site: str, subject: str, text: str, known: Sequence[Lesson]) -> Observation:
    room: Room = "requests"
    value: dict[str, Any]
    if subject == "tier":
        value = {"tier": _one_of(text, "tier", ("http", "browser", "stealth"))}
    elif subject == "pace":
        value = {"delay": _seconds(text)}
    elif re.fullmatch(r"template:[0-9a-f]{1,64}", subject):
        room, value = "structures", dict(known[0].value) if known else {}
        value["render"] = _one_of(text, "template", ("static", "render")) == "render"
    else:
        raise InputError(
            f"{subject[:80]!r} cannot be set. Give tier, pace, or template:HASH as `memory list` shows it."
        )
    return _observation(room=room, site=site, subject=subject, outcome="set", value=value)


def forgetting(lesson: Lesson) -> Observation:
    return _observation(
        room=lesson.room, site=lesson.site, subject=lesson.subject, outcome="forget", lesson=lesson.lesson_id
    )


def send(settings: Settings, observations: Sequence[Observation]) -> None:
    """Returns once the tables show the answer to each."""
    services = services_for(settings)
    settings = services.hold()
    try:
        services.wait_ready()
        asyncio.run(_publish(settings, observations))
        storage, waiting = Storage(settings.storage), {each.id for each in observations}
        deadline = time.monotonic() + TIMEOUT
        while waiting:
            time.sleep(0.1)
            services.ensure()
            answers = stored.rows(storage, "SELECT cause FROM lessons WHERE crawl_id = ''")
            if answered := waiting.intersection(cause for (cause,) in answers):
                waiting, deadline = waiting - answered, time.monotonic() + TIMEOUT
            elif time.monotonic() > deadline:
                raise FlowstoneError(
                    f"The change was sent, but {storage.location} does not show it after {TIMEOUT} s. "
                    "Do all workers use that storage?"
                )
    finally:
        services.release()


async def _publish(settings: Settings, observations: Sequence[Observation]) -> None:
    async with Client(settings) as client:
        await client.bus.send(observations)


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
