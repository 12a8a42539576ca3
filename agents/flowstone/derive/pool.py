"""Answers captures in child processes, so that none can crash, exhaust or hang the worker itself.

A child answers one capture at a time, so its death points at one. That capture is tried again in a new child,
and in the end set aside. The worker's own death counts against nothing.
"""

import asyncio
import contextlib
import logging
import os
import sys
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

import psutil

from flowstone.derive.handler import answers, given_up, job_of
from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.storage.bodies import BodyStore
from flowstone.storage.child import Child, ChildDied, time_limit
from flowstone.storage.files import Storage

MAX_CHILDREN = 8
MAX_TRIES = 3
MAX_SECONDS = 60  # of CPU for one capture, and
MAX_SECONDS_PER_MB = 10
WALL_TIME = 5  # times the limit on CPU, so that a busy machine runs out of neither
BACKLOG = 16  # captures in a batch: fewer are not worth another child's start
IDLE_SECONDS = 30
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def pool_size() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, MAX_CHILDREN)


def max_memory() -> int:
    """Half of what there is. A container that reaches its limit may be killed whole, worker and all."""
    limits = [psutil.virtual_memory().total]
    for path in CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits) // 2


def serve(batches: Iterator[list[bytes]], location: str) -> Iterator[list[bytes]]:
    """In the child: an empty reply once it is ready, and then one for each capture."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
    try:
        bodies = BodyStore(Storage(location))
        yield []
        for batch in batches:
            for event in map(codec.decode, batch):
                job = job_of(event)
                seconds = MAX_SECONDS + MAX_SECONDS_PER_MB * (job[0].bytes if job else 0) / 1e6
                with time_limit(seconds * WALL_TIME, cpu=seconds):
                    derived = [codec.encode(each) for each in answers([event], bodies)]
                yield derived
    except FlowstoneError as error:
        raise OutageError(str(error)) from None


class Pool:
    """Give it at most `pool_size()` batches at once. One child stays, and the others end when idle."""

    def __init__(self, bodies: BodyStore) -> None:
        self._bodies, self._memory = bodies, max_memory()
        self._first = asyncio.Lock()  # small batches queue for one child
        self._idle: dict[Child, asyncio.TimerHandle] = {}

    async def warm_up(self) -> None:
        async with self._first, self._child():
            pass

    async def answer(self, events: Sequence[Event]) -> list[Event]:
        left, answered = deque(filter(job_of, events)), list[Event]()
        tries, blamed = 0, None
        is_spare = self._first.locked() and (self._idle or len(left) >= BACKLOG)
        async with contextlib.nullcontext() if is_spare else self._first:
            while left:
                async with self._child() as child:
                    try:
                        child.send([codec.encode(each) for each in left])
                        while left:
                            answered += map(codec.decode, await child.receive_async())
                            left.popleft()
                    except ChildDied as cause:
                        tries, blamed = tries + 1 if blamed is left[0] else 1, left[0]
                        if tries == MAX_TRIES:
                            reason = f"set aside after {tries} tries: the process that read it {cause}"
                            answered += given_up(left.popleft(), self._bodies, reason)
        return answered

    async def close(self) -> None:
        while child := self._take_idle():
            child.close()

    @contextlib.asynccontextmanager
    async def _child(self) -> AsyncIterator[Child]:
        child = self._take_idle() or await self._start()
        try:
            yield child
        except BaseException:
            child.close()
            raise
        if child.is_alive:
            self._idle[child] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._retire, child)

    def _take_idle(self) -> Child | None:
        while self._idle:
            child, timer = self._idle.popitem()
            timer.cancel()
            if child.is_alive:
                return child
            child.close()
        return None

    async def _start(self) -> Child:
        """A child that dies before it says that it is ready counts against no capture."""
        for _ in range(MAX_TRIES):
            try:
                with contextlib.ExitStack() as unready:
                    child = Child(__name__, self._bodies.storage.location, max_memory=self._memory)
                    await unready.enter_context(child).receive_async()
                    unready.pop_all()
                    return child
            except OSError as error:
                raise OutageError(f"Cannot start a process for deriving: {error.strerror}.") from None
            except ChildDied as death:
                cause = str(death)
        raise OutageError(f"Cannot start a process for deriving: it {cause}.")

    def _retire(self, child: Child) -> None:
        if len(self._idle) > 1:
            del self._idle[child]
            child.close()
