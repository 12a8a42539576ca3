"""Decides, from what rendering did to a template's other pages, whether this one needs a browser.

Samples are taken one at a time, since each tests and refines what those before it showed.
"""

from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from flowstone.events.work import Captured, Hint, Study
from flowstone.frontier import lessons
from flowstone.frontier.crawl import Crawl
from flowstone.frontier.records import Entry
from flowstone.urls.identity import split

FIRST_SAMPLES = 2
MAX_ERRORS = 3
EARLY_CHECKS: tuple[int, ...] = (16, 64)  # pages taken as served
CHECK_EVERY = 200
LIGHT = 40_000  # bytes
HEAVY = 100_000  # bytes: such a page can cost a browser seconds, so a check waits for a lighter one
MAX_PUT_OFF = 12  # pages


class Choice(NamedTuple):
    action: Literal["render", "sample", "wait", "accept"]
    hint: Hint | None = None  # the lesson behind it


def study_of(crawl: Crawl, entry: Entry, template: str) -> Study:
    own = lessons.hint(crawl, entry, f"template:{template}")
    return crawl.studies.get(template) or msgspec.convert(own.value.get("study", {}) if own else {}, Study)


def choose(crawl: Crawl, entry: Entry, template: str, page: Captured) -> Choice:
    """One change settles it. An error gives no verdict, and in doubt a page is rendered."""
    tally, host = crawl.templates[template], crawl.samples[split(entry.url).host]
    own, study = lessons.hint(crawl, entry, f"template:{template}"), study_of(crawl, entry, template)
    if tally["changed"] or (own and own.value.get("render")):
        return Choice("render", None if tally["changed"] else own)
    if tally["void"] >= MAX_ERRORS and not tally["same"]:
        return Choice("render")
    if not set(study.drawn).isdisjoint(page.features):
        return Choice("render")
    hint = None if host["surprise"] else own or lessons.hint(crawl, entry, "kin")
    needed, checks, watched = (1, EARLY_CHECKS[1:], tally) if hint else (FIRST_SAMPLES, EARLY_CHECKS, tally)
    if hint and hint is own and hint.proven:
        # Samples vouched for it before, so one page shows that the site has not changed.
        watched, checks = host, ()
    # The first sample's patch also has what is true of that page alone.
    is_unproven = study.samples < (FIRST_SAMPLES if study.patch else 1)
    if watched["same"] < needed or is_unproven or study.unknown(page.features):
        is_busy = tally["taken"] or (watched["same"] < needed and watched["taken"] and not is_unproven)
        return Choice("wait" if is_busy else "sample", hint)
    served = max(0, tally["served"] - MAX_PUT_OFF * (page.bytes > HEAVY))
    due = needed * (watched is tally) + sum(served >= at for at in checks) + served // CHECK_EVERY
    return Choice("sample" if not tally["taken"] and tally["same"] + tally["void"] < due else "accept", hint)


def record(crawl: Crawl, entry: Entry, captured: Captured, at: float) -> None:
    """Call it inside `crawl.changing`."""
    known = study_of(crawl, entry, entry.template)
    found = captured.study or replace(known, samples=known.samples + 1)
    entry.sample = "void" if captured.rendered_sha256 is None else "same" if captured.static else "changed"
    features = entry.served.features if entry.served else ()
    # Where the template has proved static, the blame goes to what this page has and its samples had not.
    is_special = known.samples and not set(found.drawn).isdisjoint(features)
    if is_special and entry.sample == "changed":
        entry.sample = "apart"
    entry.study = found if entry.sample in ("same", "apart") else None
    subject = f"template:{entry.template}"
    own = lessons.hint(crawl, entry, subject)
    if entry.sample in ("void", "apart"):
        return
    is_changed = entry.sample == "changed"
    if own and own.value.get("render"):
        # A template that was seen to need a browser may need it for only a few of its pages.
        if not own.proven:
            lessons.judge(crawl, entry, subject, is_changed, at)
    elif own:
        entry.surprise = is_changed
        lessons.judge(crawl, entry, subject, not is_changed, at)
    else:
        entry.surprise = is_changed and lessons.hint(crawl, entry, "kin") is not None
