"""Decides, from what rendering did to a template's other pages, whether this one needs a browser."""

from collections import Counter
from typing import Literal

from flowstone.frontier.records import Entry

FIRST_SAMPLES = 2
MOST_ERRORS = 3
EARLY_CHECKS = (16, 64)  # pages taken as served
CHECK_EVERY = 200

Choice = Literal["render", "sample", "wait", "accept"]


def count(tally: Counter[str], entry: Entry, sign: int) -> None:
    if entry.sample and (entry.sample != "taken" or entry.state == "open"):
        tally[entry.sample] += sign
    elif entry.state == "page":
        tally["served"] += sign


def choose(tally: Counter[str]) -> Choice:
    """One change settles it. An error gives no verdict, and in doubt a page is rendered."""
    if tally["changed"]:
        return "render"
    asked = tally["same"] + tally["taken"]
    if tally["same"] < FIRST_SAMPLES:
        return "sample" if asked < FIRST_SAMPLES or tally["void"] >= MOST_ERRORS else "wait"
    served = tally["served"]
    due = FIRST_SAMPLES + sum(served >= at for at in EARLY_CHECKS) + served // CHECK_EVERY
    return "sample" if asked + tally["void"] < due else "accept"
