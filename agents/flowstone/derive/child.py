"""A child process of `crew`, run with the storage as its argument. It ends when its input closes."""

import contextlib
import gc
import os
import signal
import sys

from flowstone.derive.answer import answers
from flowstone.derive.crew import LENGTH_BYTES, framed, unframed
from flowstone.events.errors import FlowstoneError
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage


def main(location: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.set_threshold(50_000, 10, 100)
    # What a plug-in prints must not land among the answers.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as replies:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        bodies, requests = BodyStore(Storage(location)), sys.stdin.buffer
        while length := int.from_bytes(requests.read(LENGTH_BYTES)):
            replies.write(framed(answers(unframed(requests.read(length)), bodies)))
            replies.flush()


if __name__ == "__main__":
    # The parent is gone, or meets the same error and reports it.
    with contextlib.suppress(BrokenPipeError, FlowstoneError):
        main(sys.argv[1])
