"""Whether a host with a 10 s Crawl-delay and 1,000 queued URLs slows another crawl. Exits with 1 above 20%.

python -m tests.benchmarks.neighbours [--rounds 5] [--pages 500] [--partitions 1 4]

With one partition, both crawls share one frontier and every queue.
"""

import argparse
import json
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.command import Flowstone, eventually
from tests.support.site import Reply, Site

QUEUED = 1000
MAX_SLOWDOWN = 0.2
PLAIN = ("--render", "never", "--no-memory", "--no-sitemaps", "--fresh", "--json")


def routes(pages, robots=""):
    return {
        "/robots.txt": Reply(robots, media_type="text/plain"),
        "/": "<title>Index</title>" + "".join(f'<a href="/p{n}.html">{n}</a>' for n in range(pages)),
        "*": lambda request: f"<title>{request.path}</title><p>{request.path * 200}",
    }


def timed(flowstone, site, pages):
    began = time.monotonic()
    summary = json.loads(flowstone.run("crawl", site.url(), *PLAIN).stdout)
    assert summary["pages"] == pages + 1, summary
    return time.monotonic() - began


def timed_beside_slow_host(flowstone, site, pages):
    # Another address, so that the two share no host's limits.
    with Site(routes(QUEUED, "User-agent: *\nCrawl-delay: 10\n"), host="127.0.0.2") as slow:
        neighbour = flowstone.start("crawl", slow.url(), "--no-archive", *PLAIN)
        try:
            eventually(lambda: "/" in slow.paths)
            time.sleep(1)  # for its links to be queued
            seconds = timed(flowstone, site, pages)
            assert neighbour.poll() is None, "the slow crawl ended"
            assert len(slow.paths) <= 4 + seconds / 10, "the delay was not kept"
            return seconds
        finally:
            neighbour.send_signal(signal.SIGINT)
            neighbour.communicate(timeout=60)


def slowdown(partitions, rounds, pages):
    times = {timed: [], timed_beside_slow_host: []}
    with tempfile.TemporaryDirectory() as folder, Site(routes(pages)) as site:
        flowstone = Flowstone(Path(folder), partitions=partitions)
        flowstone.run("up")
        try:
            timed(flowstone, site, pages)  # warms the broker and the workers
            for turn in range(rounds):
                for run in reversed(times) if turn % 2 else times:
                    times[run].append(round(run(flowstone, site, pages), 2))
        finally:
            flowstone.run("down")
    alone, beside = times.values()
    change = statistics.median(beside) / statistics.median(alone) - 1
    print(f"partitions {partitions}: alone {alone} s, beside {beside} s, median {change:+.0%}", flush=True)
    return change


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pages", type=int, default=500)
    parser.add_argument("--partitions", type=int, nargs="+", default=[1, 4])
    given = parser.parse_args()
    sys.exit(max(slowdown(count, given.rounds, given.pages) for count in given.partitions) > MAX_SLOWDOWN)


if __name__ == "__main__":
    main()
