"""Runs work that may crash, hang or exhaust memory in a child process, which ends with its parent.

The child imports a module and runs its generator `serve(requests, *arguments)`. Requests and the replies that
it yields are pickled. If the parent dies, the module's `tidy_up(*arguments)` runs, where there is one.
Unlike `multiprocessing`, this never imports the user's script a second time.
"""

import asyncio
import contextlib
import gc
import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

import psutil

from flowstone.events.errors import FlowstoneError

WATCH_EVERY = 0.05

_COMMAND = (sys.executable, "-P", "-c", f"import {__name__} as child; child.main()")


class ChildDied(Exception):
    """Its text goes on from "the process"."""


class OutOfTime(ChildDied):
    pass


class OutOfMemory(ChildDied):
    pass


class Child:
    """For one thread at a time, but any may close it. What it prints goes to `log`, or to standard error."""

    def __init__(
        self,
        module: str,
        *arguments: str,
        max_memory: int | None = None,
        log: IO[bytes] | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self._max_memory, self._watched = max_memory, 0.0
        self._pipe, far_end = multiprocessing.Pipe()
        with far_end:
            self._process = subprocess.Popen(
                [*_COMMAND, str(far_end.fileno()), module, *arguments],
                stdin=subprocess.PIPE,  # never written: it closes when we end, however we do
                stdout=log or 2,
                stderr=log,
                pass_fds=[far_end.fileno()],
                env={**os.environ, **(variables or {})},
                process_group=0,  # Ctrl-C is for the parent, and must not be taken for a crash
            )

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, request: object) -> None:
        try:
            self._pipe.send(request)
        except OSError:
            raise self._death() from None

    def receive(self) -> Any:
        """The next reply. Raises ChildDied, or the FlowstoneError that ended `serve`."""
        try:
            while not self._has_replied(WATCH_EVERY):
                pass
            reply = self._pipe.recv()
        except (EOFError, OSError):
            raise self._death() from None
        if isinstance(reply, FlowstoneError):
            raise reply
        return reply

    async def receive_async(self) -> Any:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        while not self._has_replied(0):
            loop.add_reader(descriptor := self._pipe.fileno(), readable.set)
            timer = loop.call_later(WATCH_EVERY, readable.set)
            try:
                await readable.wait()
            finally:
                readable.clear()
                timer.cancel()
                loop.remove_reader(descriptor)
        return self.receive()

    def close(self) -> None:
        with self._process, self._pipe:
            self._process.kill()

    def _has_replied(self, timeout: float) -> bool:
        if self._max_memory and (now := time.monotonic()) >= self._watched + WATCH_EVERY / 2:
            self._watched = now
            with contextlib.suppress(psutil.Error):
                if psutil.Process(self._process.pid).memory_info().rss > self._max_memory:
                    self.close()
                    raise OutOfMemory(f"took over {self._max_memory >> 20:,} MiB of memory")
        return self._pipe.poll(timeout)

    def _death(self) -> ChildDied:
        status = self._process.wait()
        if status in (-signal.SIGPROF, -signal.SIGALRM):
            return OutOfTime("ran out of time")
        if status == -signal.SIGKILL:
            return ChildDied("was killed, perhaps for lack of memory")
        return ChildDied(f"crashed ({signal.strsignal(-status) if status < 0 else f'status {status}'})")


@contextlib.contextmanager
def time_limit(seconds: float, *, cpu: float = 0) -> Iterator[None]:
    """For `serve`. The kernel ends the process, even in a loop in C and with the parent gone."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_PROF, cpu)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)


def main() -> None:
    descriptor, name, *arguments = sys.argv[1:]
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    with contextlib.suppress(OSError):  # When memory runs out, Linux is to take this process and no other.
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.set_inheritable(int(descriptor), False)
    gc.set_threshold(50_000, 10, 100)  # as in the command
    pipe, module = Connection(int(descriptor)), importlib.import_module(name)
    drained = threading.Event()

    def end_with_parent() -> None:
        os.read(0, 1)
        try:
            if hasattr(module, "tidy_up"):
                drained.wait(1)  # A request that is still in the pipe may name what is to be tidied.
                module.tidy_up(*arguments)
        finally:
            os._exit(1)

    def requests() -> Iterator[Any]:
        with contextlib.suppress(EOFError, OSError):
            while True:
                yield pipe.recv()
        drained.set()
        watcher.join()  # `serve` must not take the parent's death for the end of its work

    def send(reply: object) -> None:
        try:
            pipe.send(reply)
        except OSError:
            watcher.join()

    watcher = threading.Thread(target=end_with_parent, daemon=True)
    watcher.start()
    try:
        for reply in module.serve(requests(), *arguments):
            send(reply)
    except FlowstoneError as error:
        send(error)
