"""Answers batches of captures on every core: one in a thread, and the others in child processes.

A child starts with the first backlog and ends when idle. If it fails in any way, the thread does its batch.
"""

import asyncio
import contextlib
import os
import sys
from collections.abc import Sequence

import msgspec

from flowstone.derive.answer import answers
from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.storage.bodies import BodyStore

MOST_HANDS = 8
BACKLOG = 16  # captures in a batch: fewer are not worth a child's start
IDLE_SECONDS = 30
LENGTH_BYTES = 8


def hands() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, MOST_HANDS)


def framed(events: Sequence[Event]) -> bytes:
    data = msgspec.msgpack.encode([codec.encode(event) for event in events])
    return len(data).to_bytes(LENGTH_BYTES) + data


def unframed(data: bytes) -> list[Event]:
    return [codec.decode(each) for each in msgspec.msgpack.decode(data, type=list[bytes])]


class Crew:
    """Give it at most `hands()` batches at once."""

    def __init__(self, bodies: BodyStore) -> None:
        self._bodies = bodies
        self._thread = asyncio.Lock()
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}

    async def answer(self, events: Sequence[Event]) -> list[Event]:
        if self._thread.locked() and (self._idle or len(events) >= BACKLOG):
            with contextlib.suppress(OSError, EOFError):
                return await self._in_child(events)
        async with self._thread:
            return await asyncio.to_thread(answers, events, self._bodies)

    async def close(self) -> None:
        for child in list(self._idle):
            self._dismiss(child)
            await child.communicate()

    async def _in_child(self, events: Sequence[Event]) -> list[Event]:
        if self._idle:
            child, timer = self._idle.popitem()
            timer.cancel()
        else:
            command = (sys.executable, "-P", "-m", "flowstone.derive.child", self._bodies.storage.location)
            pipe = asyncio.subprocess.PIPE
            child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=1 << 22)
        assert child.stdin and child.stdout
        try:
            child.stdin.write(framed(events))
            length = int.from_bytes(await child.stdout.readexactly(LENGTH_BYTES))
            answered = unframed(await child.stdout.readexactly(length))
        except BaseException:
            self._dismiss(child)
            raise
        self._idle[child] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._dismiss, child)
        return answered

    def _dismiss(self, child: asyncio.subprocess.Process) -> None:
        if timer := self._idle.pop(child, None):
            timer.cancel()
        with contextlib.suppress(ProcessLookupError):
            child.terminate()
