"""How long memory takes to answer with 100,000 lessons: python tests/benchmarks/recall.py"""

import random
import statistics
import sys
import time

from flowstone.events.memory import Observation
from flowstone.memory.palace import Palace

SITES, EACH, NOW = 5000, 20, 1000.0


def filled():
    palace = Palace()
    for site in range(SITES):
        for n in range(EACH):
            about = {"room": "structures", "site": f"site{site}", "value": {"render": False}}
            about["subject"] = f"template:{n}" if n else "profile"
            about["tags"] = () if n else (f"generator:g{site % 50}", f"{site}.js", "jquery.js")
            palace.fold(Observation(id=f"{site}/{n}", crawl_id="c", at=NOW, outcome="learned", **about))
    return palace


def measure(name, ask, times):
    chance, taken = random.Random(1), []
    for _ in range(times):
        site = f"site{chance.randrange(SITES)}"
        began = time.perf_counter()
        answer = ask(site)
        taken.append((time.perf_counter() - began) * 1000)
        assert answer
    slow = statistics.quantiles(taken, n=100)[98]
    print(f"{name}: median {statistics.median(taken):.4f} ms, 99th percentile {slow:.4f} ms")
    return slow


if __name__ == "__main__":
    began = time.perf_counter()
    palace = filled()
    print(f"folded {SITES * EACH:,} lessons in {time.perf_counter() - began:.1f} s")
    slow = measure("recall", lambda site: palace.recall("structures", site, "template:7", NOW), 20_000)
    measure("lessons_of", lambda site: palace.lessons_of(site, NOW), 5_000)
    measure("similar", lambda site: palace.similar(("generator:g1", "jquery.js"), site, NOW), 100)
    sys.exit(slow >= 1)
