"""Scores healing on real redesigns, by the values in the rows of `rules run`. See docs/benchmarks.md.

python -m tests.benchmarks.healing.real DATA [--folds FOLDS.json] [--scrapling PYTHON] [--failures]
"""

import argparse
import json
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import turbohtml
from tests.benchmarks.healing.peer import scrapling_values
from tests.benchmarks.healing.runs import Home
from tests.benchmarks.healing.trials import load, selector

from flowstone.content.text import text_of
from flowstone.extract.relocation.weights import WEIGHTS


def value_of(element, attr):
    return text_of(element) if attr == "text" else (element.attr(attr) or "").strip()


def trials(old_html, new_html, cases):
    """A field, the new page, and the right values, of which there are none where the target is deleted."""
    old, new = turbohtml.parse(old_html), turbohtml.parse(new_html)
    for case in cases:
        paths, target = case.get("accept_css", [case["new_css"]]), old.select_one(selector(case))
        readable = (name for name in ("text", "href", "src", "value", "name", "outer_html"))
        accepted = [new.select_one(path) for path in paths]
        attr = next(
            (n for n in readable if value_of(target, n) and any(value_of(e, n) for e in accepted)), None
        )
        if attr:
            field = {"selector": selector(case), "attr": attr, "many": case["kind"] == "list"}
            yield field, new_html, {value_of(element, attr) for element in accepted}
            without = turbohtml.parse(new_html)
            for element in [without.select_one(path) for path in paths]:
                element.extract()
            yield field, without.html, set()


def healed(old, new, field):
    with Home() as home:
        home.run({"fields": {"value": field}}, old)
        [rows] = home.run({"fields": {"value": field}}, new)
    return rows and (rows[0]["value"][0] if field["many"] else rows[0]["value"])


def score(site, sites, folds, python, failures):
    WEIGHTS.update(folds[site] if folds else {})
    old, counts = sites[site][0], Counter()
    jobs = list(trials(*sites[site]))
    if python:
        values = [
            rows[0] for rows in scrapling_values(python, [([old], [new], field) for field, new, _ in jobs])
        ]
    else:
        values = [healed(old, new, field) for field, new, _ in jobs]
    for (field, _, right), value in zip(jobs, values, strict=True):
        outcome = (
            ("right" if value in right else "wrong") if right and value else "invented" if value else "null"
        )
        counts.update([outcome, "cases"] if right else [f"gone {outcome}", "gone"])
        if failures and outcome != ("right" if right else "null"):
            print(
                site,
                outcome,
                field["selector"][-60:],
                repr(value)[:50],
                repr(right)[:50],
                sep=" | ",
                flush=True,
            )
    return counts


def show(name, counts):
    shares = [("right", "cases"), ("wrong", "cases"), ("gone invented", "gone")]
    print(f"{name:12}", *(f"{n} {counts[n]}/{counts[of]} ({counts[n] / counts[of]:.1%})" for n, of in shares))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", type=Path, help="score each site with the weights fitted without it")
    parser.add_argument("--scrapling", metavar="PYTHON", help="score Scrapling, with this interpreter")
    parser.add_argument("--only", action="append", metavar="SITE")
    parser.add_argument("--failures", action="store_true")
    options = parser.parse_args()
    sites, folds = load(options.data), options.folds and json.loads(options.folds.read_text())
    work = partial(score, sites=sites, folds=folds, python=options.scrapling, failures=options.failures)
    with ProcessPoolExecutor(2) as pool:
        scored = dict(zip(names := options.only or sites, pool.map(work, names), strict=True))
    for site, counts in {**scored, "all": sum(scored.values(), Counter())}.items():
        show(site, counts)


if __name__ == "__main__":
    main()
