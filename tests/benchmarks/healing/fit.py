"""Fits the weights of relocation: python -m tests.benchmarks.healing.fit DATA FOLDS.json

Rewrites weights.py from all sites. FOLDS.json gets, for each site, the weights fitted without it.
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from tests.benchmarks.healing.trials import load, trials

from flowstone.extract.relocation import lists, weights
from flowstone.extract.relocation.clues import Page
from flowstone.extract.relocation.outline import outline
from flowstone.extract.relocation.pairing import FEATURES, Pairing

# Agreement may only count for a pair and disagreement against it, whatever these few sites suggest.
SIGNS = np.array([1 if name.startswith(("same", "similar")) else -1 for name in FEATURES])
DECAY = 0.05
IMPORTANCE = {"real": 1.0, "clue overwritten": 0.3}
SYNTHETIC_IMPORTANCE = 0.5


@lru_cache(maxsize=3)
def survey(document):
    elements, rows = outline(document)
    return {element: index for index, element in enumerate(elements)}, Page(rows)


def examples(site, sites):
    """Each target's importance and candidates: whether right, then its own and its rivals' features."""
    found = []
    for trial in trials(site, sites, seed="fit"):
        (was, old), (now, new) = survey(trial.old), survey(trial.new)
        targets = [was[element] for element in trial.targets]
        accepted = {now[element] for element in trial.accepted}
        pairing = Pairing(old, new, len(targets) > 1)
        sample = lists.voters(targets)[:2]
        for target in sample:
            options = [
                (
                    c in accepted,
                    np.array([pairing.features(o, c) for o in [target, *pairing.rivals(c, targets)]], "f4"),
                )
                for c in pairing.candidates(target)
            ]
            if options and (not accepted or any(right for right, _ in options)):
                found.append((IMPORTANCE.get(trial.group, SYNTHETIC_IMPORTANCE) / len(sample), options))
    return site, found


def fit(found, start, steps):
    """Maximises the likelihood that Pairing.chances gives to the right answers, by Adam."""
    importance = np.array([weight for weight, _ in found])
    options = [option for _, options in found for option in options]
    owner = np.repeat(np.arange(len(found)), [len(options) for _, options in found])
    right = np.array([right for right, _ in options], float)
    own = np.array([rows[0] for _, rows in options])
    rivals = np.concatenate([rows[1:] for _, rows in options])
    claimed = np.repeat(np.arange(len(options)), [len(rows) - 1 for _, rows in options])
    w, mean, square = start.copy(), 0, 0
    for step in range(1, steps + 1):
        claims = np.exp(rivals @ w.astype("f4"), dtype=float)
        contest = 1 + np.bincount(claimed, claims, len(options))
        odds = np.exp(own @ w) / contest
        wanted = odds * right / (np.bincount(owner, odds * right)[owner] + 1e-300)
        pull = importance[owner] * (wanted - odds / (1 + np.bincount(owner, odds))[owner])
        slope = pull @ own - (claims * (pull / contest)[claimed]).astype("f4") @ rivals
        slope[:-1] -= DECAY * w[:-1]
        mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
        w += 0.3 * (1.02 - step / steps) * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        w = np.where(w * SIGNS < 0, 0, w)
    return {name: round(float(value), 2) for name, value in zip(FEATURES, w, strict=True)}


def fold(found):
    return fit(found, SIGNS.astype(float), 200)


def main(folder, folds):
    sites = load(Path(folder))
    with ProcessPoolExecutor(2) as pool:
        by_site = dict(pool.map(partial(examples, sites=sites), sites))
    fitted = {
        left_out: fold([example for site, found in by_site.items() if site != left_out for example in found])
        for left_out in [None, *by_site]
    }
    lines = "".join(f'    "{name}": {value},\n' for name, value in fitted.pop(None).items())
    header = '"""Log odds for each feature of a pair. Written by tests/benchmarks/healing/fit.py."""'
    Path(weights.__file__).write_text(f"{header}\n\nWEIGHTS = {{\n{lines}}}\n")
    Path(folds).write_text(json.dumps(fitted))


if __name__ == "__main__":
    main(*sys.argv[1:])
