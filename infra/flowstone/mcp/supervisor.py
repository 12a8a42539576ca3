"""The process behind one crawl: holds the broker and workers until the crawl ends or its input closes.

A client gives a server a few seconds to exit and then kills it, which is too short to stop Kafka. This
process has its own session and sees the pipe close however the server ends, so it always cleans up.
It reads one seed, and writes JSON Lines: the crawl's progress, or an error.
"""

import asyncio
import contextlib
import json
import os
import signal
import sys
import threading

from flowstone.cli.display import Display
from flowstone.cli.watch import Watch
from flowstone.client.connection import services_for
from flowstone.events import codec
from flowstone.events.errors import FlowstoneError
from flowstone.events.seed import Seed
from flowstone.events.work import Progress
from flowstone.settings import Settings


class _Piped(Display):
    def show(self, progress: Progress) -> None:
        _tell({name: getattr(progress, name) for name in ("pages", "assets", "failures", "pending")})

    def phase(self, text: str) -> None:
        pass


def _tell(news: dict[str, object]) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{json.dumps(news)}\n".encode())


def _stop_when_closed() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _keep(seed: Seed) -> None:
    services = services_for(Settings.load())
    try:
        settings = services.hold()
        threading.Thread(target=_stop_when_closed, daemon=True).start()
        if services.is_local:
            services.broker.wait_ready()
        asyncio.run(Watch(seed, settings, services, _Piped(), round=0).run(abandon=None))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        services.release()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _keep(codec.decode_seed(sys.stdin.buffer.readline()))
    except FlowstoneError as error:
        _tell({"state": "stopped", "reason": str(error)})
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
