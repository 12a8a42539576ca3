"""What a page costs, with its share of the assets: CPU by process, bytes stored, and frontier memory.

python -m tests.benchmarks.costs /usr/share/doc/python3.11/html /usr/share/doc/postgresql-doc-15/html
"""

import contextlib
import dataclasses
import functools
import gc
import sys
import tempfile
import threading
import time
import tracemalloc
from collections import Counter
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
from tests.support.command import Flowstone

from flowstone.broker.server import LocalBroker
from flowstone.events.seed import Options
from flowstone.frontier import records
from flowstone.frontier.machine import Frontier
from flowstone.settings import Settings

URLS = 10_000


class Quiet(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/index.html"
        server.shutdown()


def cpu_seconds(flowstone):
    broker = LocalBroker(dataclasses.replace(Settings.load(), home=flowstone.home))
    processes = {"Kafka": psutil.Process(broker.pid)}
    for process in flowstone.processes():
        if "--roles" in (words := process.cmdline()):
            processes[words[words.index("--roles") + 1]] = process
    return Counter({name: _with_children(process) for name, process in processes.items()})


def _with_children(process):
    """Those that have ended, and those that still run."""
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


def size(folder, pattern):
    return sum(path.stat().st_size for path in folder.glob(pattern))


def log_sizes(home):
    sizes = Counter()
    for segment in home.glob("**/flowstone*-[0-9]*/*.log"):
        topic = segment.parent.name.rpartition("-")[0].removeprefix("flowstone")[1:]
        is_work = topic in ("frontier", "fetches", "renders", "progress") or "table" in topic
        sizes["Kafka, work and state" if is_work else "Kafka, kept"] += segment.stat().st_size
    return sizes


def crawl_costs(folders):
    with tempfile.TemporaryDirectory() as place, contextlib.ExitStack() as stack:
        flowstone, totals = Flowstone(Path(place)), Counter()
        flowstone.run("up")
        try:
            before = cpu_seconds(flowstone)
            for number, folder in enumerate(folders):
                url = stack.enter_context(served(folder))
                summary = flowstone.crawl(url, "--render", "never", "-o", f"{number}.zim")
                totals.update(pages=summary["pages"], assets=summary["assets"])
            cpu = cpu_seconds(flowstone) - before
            [(downloaded,)] = flowstone.rows(
                "select sum(bytes) from (select bytes from pages union all select bytes from assets)"
            )
        finally:
            flowstone.run("down")
        stored = {"downloaded": downloaded, **log_sizes(flowstone.home)}
        stored["bodies"] = size(flowstone.home, "bodies/*/*.zst")
        stored["Parquet, as written"] = size(flowstone.home, "tables/**/g0-*.parquet")
        stored["archives"] = size(flowstone.folder, "*.zim")
        files = len(list(flowstone.home.glob("bodies/*/*.zst")))
    pages = totals["pages"]
    print(f"{pages} pages, {totals['assets']} assets, {files / pages:.1f} body files a page")
    for name, seconds in cpu.items():
        print(f"{name}: {seconds / pages * 1000:.1f} CPU ms a page")
    for name, count in stored.items():
        print(f"{name}: {count / pages / 1000:.2f} kB a page")


def frontier_memory():
    """The Python heap of a frontier that is rebuilt from a table of queued URLs, with that table."""
    seed = "https://docs.example.org/"
    record = records.Record(state="running", site="example.org", urls=(seed,), options=Options())
    tracemalloc.start()
    rows = {records.row_key("c"): records.encode(record)}
    for number in range(URLS):
        url = f"{seed}manual/chapter-{number // 100}/section-{number}.html"
        entry = records.Entry(key=url.removeprefix("https://"), url=url, depth=1, referrer=seed)
        rows[records.row_key("c", entry.key)] = records.encode(entry)
    frontier = Frontier(rows, time.time())
    gc.collect()
    print(f"frontier: {tracemalloc.get_traced_memory()[0] / URLS:.0f} bytes a queued URL", flush=True)
    tracemalloc.stop()
    return frontier


if __name__ == "__main__":
    frontier_memory()
    crawl_costs(sys.argv[1:])
