"""The process behind one crawl: holds the broker and workers until the crawl ends or its input closes.

A client gives a server a few seconds to exit and then kills it, which is too short to stop Kafka. This
process has its own session and sees the pipe close however the server ends, so it always cleans up.
It reads one seed, and writes JSON Lines: the crawl's progress, or an error.
"""

import contextlib
import json
import os
import signal
import sys
import threading

from flowstone.client import Client, CrawlError
from flowstone.events import codec
from flowstone.events.errors import FlowstoneError
from flowstone.events.work import Progress


def _watch(news: object) -> None:
    if isinstance(news, Progress):
        _tell({name: getattr(news, name) for name in ("pages", "assets", "failures", "pending")})


def _tell(news: dict[str, object]) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{json.dumps(news)}\n".encode())


def _stop_when_closed() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Client() as client:
        try:
            seed = codec.decode_seed(sys.stdin.buffer.readline())
            threading.Thread(target=_stop_when_closed, daemon=True).start()
            client.crawl(seed, watcher=_watch)
        except (CrawlError, KeyboardInterrupt):
            pass  # The tables say how it ended.
        except FlowstoneError as error:
            _tell({"state": "stopped", "reason": str(error)})
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)


if __name__ == "__main__":
    main()
