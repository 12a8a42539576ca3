"""Answers captures in child processes, so that none can crash, exhaust or hang the worker itself.

A child answers one capture at a time, so its death points at one. That capture is tried again in a new child,
and in the end set aside. The worker's own death counts against nothing.
"""

import asyncio
import contextlib
import os
import signal
import sys
from collections import deque
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import msgspec
import psutil

from flowstone.derive.child import LENGTH_BYTES, Reply, Request, framed
from flowstone.derive.handler import given_up, job_of
from flowstone.events import codec
from flowstone.events.base import Event
from flowstone.events.errors import OutageError
from flowstone.storage.bodies import BodyStore

COMMAND = (sys.executable, "-P", "-m", "flowstone.derive.child")
MAX_CHILDREN = 8
MAX_TRIES = 3
MAX_SECONDS = 60  # of CPU for one capture, and
MAX_SECONDS_PER_MB = 10
BACKLOG = 16  # captures in a batch: fewer are not worth another child's start
IDLE_SECONDS = 30
WATCH_EVERY = 0.1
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


class _Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process
        self._excess = ""
        self._watching: asyncio.TimerHandle | None = None

    async def answer(self, events: deque[Event], answered: list[Event], memory: int) -> None:
        """Moves through `events`, so that after an EOFError the first one is the one it died over."""
        assert self.process.stdin
        self.process.stdin.write(framed([Request(codec.encode(each), _seconds(each)) for each in events]))
        self._watch(memory)
        try:
            while events:
                answered += map(codec.decode, await self.read())
                events.popleft()
        finally:
            if self._watching:
                self._watching.cancel()

    async def read(self) -> list[bytes]:
        assert self.process.stdout
        length = int.from_bytes(await self.process.stdout.readexactly(LENGTH_BYTES))
        reply = msgspec.msgpack.decode(await self.process.stdout.readexactly(length), type=Reply)
        if reply.outage:
            raise OutageError(reply.outage)
        return reply.events

    async def cause_of_death(self) -> str:
        status = await self.process.wait()
        if status in (-signal.SIGPROF, -signal.SIGALRM):
            return "ran out of time"
        if status == -signal.SIGKILL:
            return self._excess or "was killed, perhaps for lack of memory"
        return f"crashed ({signal.strsignal(-status) if status < 0 else f'status {status}'})"

    def kill(self) -> None:
        # Not process.kill(), which may reap it behind the back of asyncio's watcher.
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGKILL)

    async def end(self) -> None:
        self.kill()
        await self.process.communicate()

    def _watch(self, memory: int) -> None:
        def look() -> None:
            with contextlib.suppress(psutil.Error):
                if psutil.Process(self.process.pid).memory_info().rss > memory:
                    self._excess = f"took over {memory >> 20:,} MiB of memory"
                    self.kill()
            self._watch(memory)

        self._watching = asyncio.get_running_loop().call_later(WATCH_EVERY, look)


class Pool:
    """Give it at most `pool_size()` batches at once. One child stays, and the others end when idle."""

    def __init__(self, bodies: BodyStore) -> None:
        self._bodies, self._memory = bodies, max_memory()
        self._first = asyncio.Lock()  # small batches queue for one child
        self._idle: dict[_Child, asyncio.TimerHandle] = {}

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
                        await child.answer(left, answered, self._memory)
                    except EOFError:
                        cause = await child.cause_of_death()
                        tries, blamed = tries + 1 if blamed is left[0] else 1, left[0]
                        if tries == MAX_TRIES:
                            reason = f"set aside after {tries} tries: the process that read it {cause}"
                            answered += given_up(left.popleft(), self._bodies, reason)
        return answered

    async def close(self) -> None:
        while self._idle:
            child, timer = self._idle.popitem()
            timer.cancel()
            await child.end()

    @contextlib.asynccontextmanager
    async def _child(self) -> AsyncIterator[_Child]:
        child = self._take_idle() or await self._start()
        try:
            yield child
        except BaseException:
            await child.end()
            raise
        if child.process.returncode is None:
            self._idle[child] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._retire, child)

    def _take_idle(self) -> _Child | None:
        while self._idle:
            child, timer = self._idle.popitem()
            timer.cancel()
            if child.process.returncode is None:
                return child
        return None

    async def _start(self) -> _Child:
        """A child that dies before it says that it is ready counts against no capture."""
        command, pipe = (*COMMAND, self._bodies.storage.location), asyncio.subprocess.PIPE
        for _ in range(MAX_TRIES):
            try:
                child = _Child(
                    await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=1 << 22)
                )
            except OSError as error:
                raise OutageError(f"Cannot start a process for deriving: {error.strerror}.") from None
            try:
                await child.read()
                return child
            except EOFError:
                cause = await child.cause_of_death()
            except BaseException:
                await child.end()
                raise
        raise OutageError(f"Cannot start a process for deriving: it {cause}.")

    def _retire(self, child: _Child) -> None:
        if len(self._idle) > 1:
            del self._idle[child]
            child.kill()


def _seconds(event: Event) -> float:
    job = job_of(event)
    return MAX_SECONDS + MAX_SECONDS_PER_MB * (job[0].bytes if job else 0) / 1e6
