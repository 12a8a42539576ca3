"""Kills workers and the broker during a crawl, and compares the result with an unbroken run's.

python -m tests.benchmarks.chaos [--pages 2000] [--kills 20] [--seeds 1 2 3 4 5] [--jobs 1]
"""

import argparse
import random
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from tests.support import chaos
from tests.support.command import Flowstone


def run(pages, kills, seed):
    with tempfile.TemporaryDirectory(prefix=f"chaos-{seed}-") as folder:
        flowstone = Flowstone(Path(folder))
        try:
            return chaos.crawl(flowstone, pages, random.Random(seed).choices(chaos.VICTIMS, k=kills), seed)
        finally:
            flowstone.run("down")


def report(seed, expected, found):
    problems = chaos.differences(expected, found)
    print(f"Seed {seed}: {'; '.join(problems) or 'equal'}. {found.repeated} repeated requests.")
    for victim in chaos.VICTIMS:
        if times := [seconds for who, seconds in found.recoveries if who == victim]:
            median = statistics.median(times)
            print(f"  {victim}: {len(times)} kills, median {median:.1f} s, longest {max(times):.1f} s")
    return not problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--jobs", type=int, default=1, help="crawls at once")
    options = parser.parse_args()
    passed = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        unbroken = pool.submit(run, options.pages, 0, 0)
        runs = {pool.submit(run, options.pages, options.kills, seed): seed for seed in options.seeds}
        expected = unbroken.result()
        assert expected.contents["pages"].total() == options.pages
        print("Unbroken:", {name: rows.total() for name, rows in expected.contents.items()})
        for done in as_completed(runs):
            if error := done.exception():
                print(f"Seed {runs[done]} failed: {error!r}")
            else:
                passed += report(runs[done], expected, done.result())
    sys.exit(passed < len(runs))


if __name__ == "__main__":
    main()
