"""Which tier a URL starts on, and whether one that met a bot challenge tries the next. Pure.

A host's tally counts its challenged URLs: by the tier that got through, or as "lost".
"""

from collections import Counter

from flowstone.events.facts import TIERS, Tier
from flowstone.events.work import Failed

CONVINCING = 2  # A single challenge often leaves a cookie with which plain HTTP works again.
HOPELESS = 3


def first(tally: Counter[str], lowest: Tier) -> Tier:
    proven = [tier for tier in TIERS if tally[tier] >= CONVINCING]
    return max([lowest, *proven], key=TIERS.index)


def named(value: object) -> Tier | None:
    """A lesson's value came in an event, so it may be anything."""
    return next((tier for tier in TIERS if tier == value), None)


def block_behind(failed: Failed, earlier: Failed | None) -> Failed | None:
    """The bot challenge behind a failure. Where the browser could not even try, it is the earlier one."""
    if failed.block:
        return None if failed.block == "session" else failed
    return None if failed.status or failed.retry or failed.curable else earlier


def above(
    tally: Counter[str], tier: Tier, block: Failed, is_minor: bool, needs_browser: bool = False
) -> Tier | None:
    """`is_minor`: a file, or a guessed URL. Many hosts answer 403 for any that they lack.

    `needs_browser` says that memory knows the host to need a browser.
    """
    is_passable = needs_browser or any(tally[each] for each in TIERS)
    is_vain = tally["lost"] >= HOPELESS or (is_minor and block.block == "forbidden")
    return None if tier == TIERS[-1] or (is_vain and not is_passable) else TIERS[TIERS.index(tier) + 1]
