"""Decides, from what rendering did to a template's other pages, whether this one needs a browser."""

from typing import Literal, NamedTuple

from flowstone.events.work import Hint
from flowstone.frontier import lessons
from flowstone.frontier.crawl import Crawl
from flowstone.frontier.records import Entry
from flowstone.urls.identity import split

FIRST_SAMPLES = 2
MAX_ERRORS = 3
EARLY_CHECKS: tuple[int, ...] = (16, 64)  # pages taken as served
CHECK_EVERY = 200
HEAVY = 100_000  # bytes: such a page can cost a browser seconds, so a check waits for a lighter one
MAX_PUT_OFF = 12  # pages


class Choice(NamedTuple):
    action: Literal["render", "sample", "wait", "accept"]
    hint: Hint | None = None  # the lesson behind it


def choose(crawl: Crawl, entry: Entry, template: str, size: int) -> Choice:
    """One change settles it. An error gives no verdict, and in doubt a page is rendered."""
    tally, host = crawl.templates[template], crawl.samples[split(entry.url).host]
    own = lessons.hint(crawl, entry, f"template:{template}")
    if tally["changed"] or (own and own.value.get("render")):
        return Choice("render", None if tally["changed"] else own)
    hint = None if host["surprise"] else own or lessons.hint(crawl, entry, "kin")
    needed, checks, watched = (1, EARLY_CHECKS[1:], tally) if hint else (FIRST_SAMPLES, EARLY_CHECKS, tally)
    if hint and hint is own and hint.proven:
        # Samples vouched for it before, so one page shows that the site has not changed.
        watched, checks = host, ()
    if watched["same"] < needed:
        is_free = watched["same"] + watched["taken"] < needed or watched["void"] >= MAX_ERRORS
        return Choice("sample" if is_free else "wait", hint)
    served = max(0, tally["served"] - MAX_PUT_OFF * (size > HEAVY))
    due = needed * (watched is tally) + sum(served >= at for at in checks) + served // CHECK_EVERY
    return Choice("sample" if tally["same"] + tally["taken"] + tally["void"] < due else "accept", hint)


def record(crawl: Crawl, entry: Entry, result: Literal["same", "changed", "void"], at: float) -> None:
    """Call it inside `crawl.changing`."""
    entry.sample = result
    subject = f"template:{entry.template}"
    own = lessons.hint(crawl, entry, subject)
    if result == "void":
        return
    if own and own.value.get("render"):
        # A template that was seen to need a browser may need it for only a few of its pages.
        if not own.proven:
            lessons.judge(crawl, entry, subject, result == "changed", at)
    elif own:
        entry.surprise = result == "changed"
        lessons.judge(crawl, entry, subject, result == "same", at)
    else:
        entry.surprise = result == "changed" and lessons.hint(crawl, entry, "kin") is not None
