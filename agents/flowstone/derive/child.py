"""A child process of `pool`, run with the storage as its argument. It ends when its input closes."""

import contextlib
import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from flowstone.derive.handler import answers
from flowstone.events import codec
from flowstone.events.errors import FlowstoneError
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage

LENGTH_BYTES = 8
WALL_TIME = 5  # times the limit on CPU, so that a busy machine runs out of neither


class Request(msgspec.Struct, array_like=True):
    event: bytes
    seconds: float  # of CPU


class Reply(msgspec.Struct, array_like=True):
    """An empty one when the child is ready, and then one for each request."""

    events: list[bytes] = []
    outage: str = ""


def framed(message: list[Request] | Reply) -> bytes:
    data = msgspec.msgpack.encode(message)
    return len(data).to_bytes(LENGTH_BYTES) + data


def main(location: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the worker.
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
    gc.set_threshold(50_000, 10, 100)
    with contextlib.suppress(OSError):  # When memory runs out, Linux is to take this process and no other.
        Path("/proc/self/oom_score_adj").write_text("1000")
    # What a plug-in prints must not land among the answers.
    with contextlib.suppress(BrokenPipeError), os.fdopen(os.dup(sys.stdout.fileno()), "wb") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        for reply in _replies(location):
            output.write(framed(reply))
            output.flush()


def _replies(location: str) -> Iterator[Reply]:
    try:
        bodies, requests = BodyStore(Storage(location)), sys.stdin.buffer
        yield Reply()
        while length := int.from_bytes(requests.read(LENGTH_BYTES)):
            for request in msgspec.msgpack.decode(requests.read(length), type=list[Request]):
                _limit(request.seconds)
                events = [codec.encode(each) for each in answers([codec.decode(request.event)], bodies)]
                _limit(0)
                yield Reply(events)
    except FlowstoneError as error:
        yield Reply(outage=str(error))


def _limit(seconds: float) -> None:
    """The kernel ends the process, even in a loop in C and with the worker gone."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, seconds * WALL_TIME)


if __name__ == "__main__":
    main(sys.argv[1])
