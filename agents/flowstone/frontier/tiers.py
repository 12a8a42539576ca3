"""Which tier a URL starts on, and whether one that met a bot challenge tries the next."""

from collections import Counter

from flowstone.events.facts import TIERS, Tier
from flowstone.events.seed import Options
from flowstone.events.work import Failed
from flowstone.frontier.records import Entry

CONVINCING = 2  # A single challenge often leaves a cookie with which plain HTTP works again.
HOPELESS = 3


def count(tally: Counter[str], entry: Entry, sign: int) -> None:
    """For an entry that has met a bot challenge. The tally is its host's."""
    if entry.state == "failed":
        tally["lost"] += sign * (not entry.guessed)
        tally["lost pages"] += sign * (entry.purpose == "page")
    elif entry.state != "open" and entry.tier != "http":
        tally[entry.tier] += sign


def first(tally: Counter[str], entry: Entry, options: Options) -> Tier:
    """Files start on HTTP whatever the host, since a tab cannot stream a large one."""
    if options.render == "never":
        return "http"
    if entry.purpose in ("asset", "style") or entry.served:
        return entry.tier
    proven = [tier for tier in TIERS if tally[tier] >= CONVINCING]
    return max([entry.tier, *proven], key=TIERS.index)


def named(value: object) -> Tier | None:
    """A lesson's value came in an event, so it may be anything."""
    return next((tier for tier in TIERS if tier == value), None)


def above(
    tally: Counter[str], entry: Entry, block: Failed, options: Options, needs_browser: bool
) -> Tier | None:
    """`needs_browser` says that memory knows the host to need a browser."""
    if options.render == "never" or entry.tier == TIERS[-1]:
        return None
    if not (needs_browser or any(tally[tier] for tier in TIERS)):
        is_minor = entry.guessed or entry.purpose in ("asset", "style")
        if tally["lost"] >= HOPELESS or (is_minor and block.block == "forbidden"):
            return None
    return TIERS[TIERS.index(entry.tier) + 1]
