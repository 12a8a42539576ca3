"""Scores relocation on real and synthetic redesigns. See docs/benchmarks.md."""

import argparse
import json
import statistics
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tests.benchmarks.healing.trials import load, selector, trials

from flowstone.extract.relocation import relocate, relocate_in, remember, remember_elements
from flowstone.extract.relocation.weights import WEIGHTS


def tally(counts, trial, found):
    accepted = set(trial.accepted)
    if not accepted:
        counts.update(gone=1, answered=bool(found))
        return not found
    right = bool(found) and found[0] in accepted
    counts.update(cases=1, exact=right, wrong=bool(found) and not right)
    if len(trial.targets) > 1:
        counts.update(members=len(accepted), found=len(accepted.intersection(found)), returned=len(found))
    return right


def score(site, sites, folds, verbose):
    if folds:
        WEIGHTS.update(folds[site])
    groups = defaultdict(Counter)
    for trial in trials(site, sites, seed="score"):
        matches = relocate_in(trial.new, remember_elements(trial.old, trial.targets))
        if not tally(groups[trial.group], trial, [match.element for match in matches]) and verbose:
            shown = [trial.targets, trial.accepted, [match.element for match in matches]]
            parts = [
                f"{len(part)} {' '.join(part[0].html.split())[:verbose]}" if part else "-" for part in shown
            ]
            print(trial.group, site, *parts, matches[0].confidence if matches else "", sep=" | ")
    return groups


def show(name, counts):
    def share(part, whole):
        return f"{part} {counts[part]}/{counts[whole]} ({counts[part] / counts[whole]:.1%})"

    pairs = [("exact", "cases"), ("wrong", "cases"), ("answered", "gone"), ("found", "members")]
    shares = [share(*pair) for pair in pairs if counts[pair[1]]]
    print(f"{name:17}", *shares, f"returned {counts['returned']}", sep="  ")


def ten_fields(cases):
    return [selector(cases[index * len(cases) // 10]) for index in range(10)]


def cpu_seconds(old, new, cases):
    """From markup and stored marks to selectors, with nothing about the new page or the marks cached."""
    stored = json.dumps([remember(old, css) for css in ten_fields(cases)])
    start = time.process_time()
    for mark in json.loads(stored):
        [match.css for match in relocate(new, mark)]
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", type=Path, help="score each site with the weights fitted without it")
    parser.add_argument("--failures", type=int, default=0, metavar="WIDTH", help="print each failure")
    options = parser.parse_args()
    sites = load(options.data)
    print(
        f"CPU for ten fields: {statistics.mean(cpu_seconds(*data) for data in sites.values()) * 1000:.0f} ms"
    )
    folds = options.folds and json.loads(options.folds.read_text())
    totals = defaultdict(Counter)
    with ProcessPoolExecutor(2) as pool:
        scored = list(pool.map(partial(score, sites=sites, folds=folds, verbose=options.failures), sites))
    for site, groups in zip(sites, scored, strict=True):
        show(site, groups["real"])
        for name, counts in groups.items():
            totals[name].update(counts)
    for name, counts in totals.items():
        show(name, counts)


if __name__ == "__main__":
    main()
