"""Flowstone beside its peers: `make bench`, or `make bench ARGS="python --rounds 1"`.

It prints Markdown tables, and fails only if the tools did not get the same pages.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.speed import sites
from tests.benchmarks.speed.cases import CASES, COLD, RATIOS, ROWS, TOOLS, WARM
from tests.benchmarks.speed.meter import Meter, Usage
from tests.benchmarks.speed.server import serving
from tests.support.command import Flowstone

LONG_RUN = 60  # seconds: such a run is not repeated


class Run(NamedTuple):
    usage: Usage
    pages: int
    first_request: float


def measure(case, tools, rounds, work):
    """The runs of each tool, fastest first. The tools take turns, so that a noisy minute hits them alike."""
    runs, expected = {tool: [] for tool in tools}, None
    with serving(case.make(work / "site"), work / "nginx", case.latency) as server:
        meter = Meter([server.pid])
        for turn, tool in enumerate(tools * rounds):
            if runs[tool] and runs[tool][0].usage.block > LONG_RUN:
                continue
            server.forget()
            (folder := work / f"run-{turn}").mkdir()
            usage = TOOLS[tool](meter, server, folder)
            pages = server.pages()
            if pages != (expected := expected or pages):
                sys.exit(f"{tool} and {tools[0]} differ in {sorted(pages ^ expected)[:10]}")
            runs[tool].append(Run(usage, len(pages), float(server.requests()[0][0]) - usage.began))
    return {tool: sorted(each, key=lambda run: run.usage.block) for tool, each in runs.items()}


def report(name, tool, runs):
    run, spread = _median(runs), f"{runs[0].usage.block:.1f}–{runs[-1].usage.block:.1f}"
    block = f"{run.usage.block:.1f}" + (f" ({spread})" if len(runs) > 1 else "")
    cells = name, f"{run.pages:,}", tool, block, f"{run.usage.cpu:.1f}", f"{run.usage.memory / 1e6:,.0f}"
    print(f"| {' | '.join(cells)} |", flush=True)
    return run


def command_times(work):
    """Of --help, and of a query on a small crawl. The crawl also caches Kafka's jars and classes."""
    flowstone, times = Flowstone(work), {}
    with serving(sites.static(work / "site", 50), work / "nginx") as server:
        flowstone.run("crawl", server.url)
    for arguments in (["--help"], ["query", "select url, title from pages limit 5"]):
        times[arguments[0]] = statistics.median(_timed(flowstone, arguments) for _ in range(9))
    return times


def verdicts(results, times):
    """Each target that was measured: what it is, the figure and its limit."""
    for ours, theirs, limit in RATIOS:
        if ours in results and theirs in results:
            each = [results[key].usage.block / results[key].pages for key in (ours, theirs)]
            yield f"{' '.join(ours)} ÷ {' '.join(theirs)}", each[0] / each[1], limit
    if cold := results.get(("python", COLD)):
        yield "Cold start to the first request, s", cold.first_request, 8
    yield "`flowstone --help`, s", times["--help"], 0.3
    yield "`query` on a small crawl, s", times["query"], 1
    if warm := results.get(("python", WARM)):
        yield "Peak memory, python, GB", warm.usage.memory / 1e9, 1.3
    for tool in WARM, ROWS:
        if (large := results.get(("300k", tool))) and (small := results.get(("30k", tool))):
            for roles, memory in sorted(large.usage.workers.items()):
                yield f"{tool}: memory of `{roles}`, 300k ÷ 30k", memory / small.usage.workers[roles], 1.3


def _timed(flowstone, arguments):
    began = time.monotonic()
    flowstone.run(*arguments)
    return time.monotonic() - began


def _median(runs):
    return runs[len(runs) // 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tool", action="append", help="only the tools whose name holds this")
    given, results = parser.parse_args(), {}
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    # Nothing is removed before the end: after many deletions, ext4 with no journal is slow to make files.
    with tempfile.TemporaryDirectory() as folder:
        times = command_times(Path(folder))
        print("| Site | Pages | Tool | Wall s (range) | CPU s | Peak MB |\n|---|---|---|---|---|---|")
        for name in given.cases or CASES:
            tools = [tool for tool in CASES[name].tools if any(part in tool for part in given.tool or [""])]
            (work := Path(folder, name)).mkdir()
            for tool, runs in measure(CASES[name], tools, given.rounds, work).items():
                results[name, tool] = report(name, tool, runs)
    print("\n| Measure | Result | At most | Met |\n|---|---|---|---|")
    for what, figure, limit in verdicts(results, times):
        print(f"| {what} | {figure:.2f} | {limit:g} | {'yes' if figure <= limit else '**no**'} |")


if __name__ == "__main__":
    main()
