"""Crawls rate-limited sites twice, then once with --no-memory, and prints the 429s and the seconds.

    python -m tests.benchmarks.pace [--simulate CASES] [--only KIND]

The seconds run from a site's first request to its last. --simulate tries a random family of limiters
in simulated time instead.
"""

import argparse
import statistics
import tempfile
import threading
import time
from pathlib import Path

from tests.support.command import Flowstone
from tests.support.limiters import KINDS, Case, Limiter, family, is_quieter, meets_target
from tests.support.site import Reply, Site

CASES = [
    Case("bucket", rate=20, pages=100),
    Case("sliding", rate=10, pages=60),
    Case("fixed", rate=20, pages=100, retry_after=None),
    Case("gap", rate=10, pages=60),
]


def simulate(count):
    print("limiter  cases  on target  quieter  no slower  pages lost  seconds over pages/rate, crawls 1 2 3")
    for kind in (*KINDS, "all"):
        runs, ratios = [], []
        for seed, case in enumerate(family(count, seed=2)):
            if kind in (case.kind, "all") and (first := case.crawl(seed=seed)).refusals:
                second = case.crawl(first.learned, seed + count)
                third = case.crawl(second.learned, seed + 2 * count)
                runs.append((first, second))
                ratios.append([run.seconds * case.rate / case.pages for run in (first, second, third)])
        met = statistics.mean(meets_target(*pair) for pair in runs)
        quieter = statistics.mean(is_quieter(*pair) for pair in runs)
        quicker = statistics.mean(second.seconds <= first.seconds for first, second in runs)
        lost = sum(first.lost + second.lost for first, second in runs)
        medians = " ".join(f"{statistics.median(column):.2f}" for column in zip(*ratios, strict=True))
        print(f"{kind:8} {len(runs):5} {met:10.1%} {quieter:8.1%} {quicker:10.1%} {lost:11}  {medians}")


def measure(flowstone, case, host):
    lock, refused, served = threading.Lock(), [], set()

    def answer(request):
        with lock:
            if not limiter.allows(time.monotonic()):
                refused.append(request.path)
                return Reply("Slow down", 429, {"Retry-After": case.retry_after} if case.retry_after else {})
        if request.path == "/":
            return "".join(f"<a href=/p{number}>Page {number}</a>" for number in range(case.pages))
        if request.path.startswith("/p"):
            served.add(request.path)
            return f"<title>{request.path}</title><p>The text of {request.path}.</p>"
        return Reply("Not found", 404)

    with Site({"*": answer}, host) as site:
        for name, flags in (("first", []), ("second", []), ("--no-memory", ["--no-memory"])):
            limiter = Limiter(case.kind, case.rate, case.burst, case.strict)
            for record in (refused, served, site.requests):
                record.clear()
            flowstone.crawl(site.url(), *flags)
            seconds = site.requests[-1].time - site.requests[0].time
            figures = f"{len(refused):3} 429s {seconds:5.1f} s {len(served)} of {case.pages} pages"
            print(f"{case.kind:8} {case.rate:2}/s {name:12} {figures}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulate", type=int, metavar="CASES")
    parser.add_argument("--only", choices=KINDS)
    arguments = parser.parse_args()
    if arguments.simulate:
        simulate(arguments.simulate)
        return
    with tempfile.TemporaryDirectory() as folder:
        flowstone = Flowstone(Path(folder))
        try:
            flowstone.run("up")
            # An address for each site, so that none starts from another's pace.
            for number, case in enumerate(CASES, 1):
                if arguments.only in (None, case.kind):
                    measure(flowstone, case, f"127.0.0.{number}")
        finally:
            flowstone.run("down")


if __name__ == "__main__":
    main()
