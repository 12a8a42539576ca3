"""What the outcome of a fetch does to its crawl.

It depends only on the table and the order of the visits, never on leases or the clock, so a visit
that is read again after a crash has the same effect. The visited entry is written last.
"""

from msgspec.structs import replace

from flowstone.events.facts import TIERS, Request
from flowstone.events.seed import Options
from flowstone.events.work import Captured, Failed, Listed, Redirected, Visit
from flowstone.frontier import admission, captures, duplicates, lessons
from flowstone.frontier.crawl import Crawl
from flowstone.frontier.records import Entry
from flowstone.urls import requests
from flowstone.urls.identity import MAX_URL, split
from flowstone.web import retries, robots, tiers

MAX_REASON = 1000
MAX_TRIES = 12  # that a lesson can ask for


def bounded(visit: Visit) -> Visit:
    """With every text that a site can choose cut to a size that fits any event."""
    outcome = visit.outcome
    match outcome:
        case Failed() if len(outcome.reason) > MAX_REASON:
            outcome = replace(outcome, reason=_shorten(outcome.reason))
        case Captured(unrendered=str(why)) if len(why) > MAX_REASON:
            outcome = replace(outcome, unrendered=_shorten(why))
        case Captured(damage=str(why)) if len(why) > MAX_REASON:
            outcome = replace(outcome, damage=_shorten(why))
        case Redirected() if len(outcome.target) > MAX_URL:
            outcome = Failed(reason="redirects to a URL that is too long", retry=False, status=outcome.status)
        case Redirected() if len(outcome.fragment) > MAX_URL:
            outcome = replace(outcome, fragment="")
        case _:
            return visit
    return replace(visit, outcome=outcome)


def _shorten(reason: str) -> str:
    """The cause may stand after a long URL."""
    return f"{reason[: MAX_REASON // 2 - 1]}…{reason[-MAX_REASON // 2 :]}"


def accept(crawl: Crawl, entry: Entry, visit: Visit) -> None:
    if _judge_tier(crawl, entry, visit):
        return
    match visit.outcome:
        case Captured() as captured:
            captures.receive(crawl, entry, visit, captured)
        case Listed() as listed:
            unread = admission.follow(crawl, entry, listed.refs, visit.at)
            with crawl.changing(entry):
                _answer(entry, visit)
                entry.text, entry.unread = listed.text, unread
                entry.state = "open" if admission.is_worth_rereading(crawl, entry) else "done"
        case Redirected() as redirected:
            _redirect(crawl, entry, visit, redirected)
        case Failed(block="session"):  # The crawl pauses, and the URL waits for it.
            with crawl.changing(entry):
                _answer(entry, visit)
        case Failed() as failed:
            if block := tiers.block_behind(failed, entry.block if entry.tier != "http" else None):
                _meet_block(crawl, entry, visit, block)
            else:
                _fail(crawl, entry, visit, failed)


def _judge_tier(crawl: Crawl, entry: Entry, visit: Visit) -> bool:
    """True if a remembered tier failed the URL, which then starts again from the default."""
    if entry.tier_lesson is None:
        return False
    outcome = visit.outcome
    failed = (
        isinstance(outcome, Failed)
        and outcome.block != "session"
        and not outcome.curable
        and (outcome.block or not outcome.status)
    )
    if entry.purpose == "page":
        lessons.judge(crawl, entry, "tier", not failed, visit.at)
    if failed and entry.tier != "http":
        with crawl.changing(entry):
            _answer(entry, visit)
            entry.lessons = tuple(lesson for lesson in entry.lessons if lesson != entry.tier_lesson)
            entry.tier, entry.tier_lesson, entry.tier_lesson_failed = "http", None, True
        return True
    entry.tier_lesson, entry.tier_lesson_failed = None, bool(failed)
    return False


def _cure(crawl: Crawl, entry: Entry, failed: Failed, kind: str) -> object:
    """What cured a like failure before, if it is of that kind."""
    hint = lessons.hint(crawl, entry, lessons.failure_subject(failed.reason))
    cure = hint.value.get("cure") if hint else None
    if hint and isinstance(cure, dict) and kind in cure:
        lessons.apply(entry, hint)
        return cure[kind]
    return None


def _fail(crawl: Crawl, entry: Entry, visit: Visit, failed: Failed) -> None:
    tries = retries.allowed(failed, crawl.options.retries)
    if failed.retry and entry.errors >= tries and crawl.options.retries == Options().retries:
        enough = _cure(crawl, entry, failed, "tries")
        tries = max(tries, min(enough, MAX_TRIES)) if isinstance(enough, int) else tries
    admission.follow(crawl, entry, failed.refs, visit.at)
    with crawl.changing(entry):
        _answer(entry, visit)
        entry.errors += 1
        entry.trouble = entry.trouble or lessons.failure_subject(failed.reason)
        if entry.errors <= (0 if entry.guessed and not retries.is_refusal(failed) else tries):
            delay = retries.delay(failed, entry.errors, entry.key)
            entry.not_before = delay and visit.at + delay
        elif entry.spares:
            admission.switch(entry, *entry.spares[0])
        elif entry.request and entry.request.is_guess and failed.status in (404, 410):
            entry.state = "done"
        else:
            entry.curable = retries.is_curable(failed)
            reason = requests.STOPPED * bool(entry.request and entry.request.page) + failed.reason
            crawl.report(entry, reason, visit.at, visit.stage, failed.status)


def _meet_block(crawl: Crawl, entry: Entry, visit: Visit, block: Failed) -> None:
    host = split(entry.url).host
    tally = crawl.blocks[host]
    is_minor = entry.guessed or entry.purpose in ("asset", "style")
    tier = None
    if crawl.may_browse(entry):
        tier = tiers.above(tally, entry.tier, block, is_minor, bool(lessons.hint(crawl, entry, "tier")))
    if tier and not entry.tier_lesson_failed:
        tier = max(tier, tiers.named(_cure(crawl, entry, block, "tier")) or tier, key=TIERS.index)
    if tier or (entry.purpose == "robots" and robots.is_absent(block)):
        with crawl.changing(entry):
            _answer(entry, visit)
            entry.block = block if tier else None
            entry.trouble = (entry.trouble or lessons.failure_subject(block.reason)) if tier else ""
            entry.tier, entry.state = tier or entry.tier, "open" if tier else "done"
        return
    if (
        block.block == "forbidden"
        and entry.purpose == "page"
        and tally["lost pages"] >= max(crawl.totals["page"], 1)
    ):
        block = replace(block, reason="blocked: HTTP 403 for most pages", block="challenge")
    if block.block == "challenge" and not entry.guessed:
        crawl.note(f"{host} is blocking this crawl")
    entry.block = block
    _fail(crawl, entry, visit, block)


def _answer(entry: Entry, visit: Visit) -> None:
    """For any outcome but a capture."""
    entry.answer(visit.attempt)
    entry.served, entry.bytes = None, 0
    if entry.sample == "taken":
        entry.sample = "changed" if isinstance(visit.outcome, Redirected) else "void"


def _redirect(crawl: Crawl, entry: Entry, visit: Visit, redirected: Redirected) -> None:
    request = requests.redirected(entry.request, entry.url, redirected.status, redirected.target)
    target = requests.identity(redirected.target, request)
    key = admission.key_for(target, entry.purpose)
    if entry.duplicate_of and duplicates.duplicate_key(target) == entry.key:
        key = entry.key
    problem = _loop(crawl, entry, key, target)
    if problem:
        _fail(crawl, entry, visit, Failed(reason=problem, retry=False, status=redirected.status))
        return
    if entry.is_seed:
        _move_scope(crawl, entry, redirected.target)
    seed = (
        entry.seed if entry.is_seed else admission.owner(crawl, entry, target, entry.purpose, entry.followed)
    )
    if key != entry.key and seed is not None:
        _admit_target(crawl, entry, key, target, seed, visit.at, request)
    with crawl.changing(entry):
        _answer(entry, visit)
        if entry.purpose != "sitemap" and entry.url != target:
            crawl.redirect(entry, redirected.status, target + redirected.fragment, visit.at)
        if key == entry.key:
            entry.hops += 1
            admission.switch(entry, target, entry.purpose)
        else:
            entry.state, entry.target = "redirect", key


def _loop(crawl: Crawl, entry: Entry, key: str, target: str) -> str | None:
    """A site may send us round once to set a cookie. The second time it is a loop."""
    if entry.hops >= retries.MAX_REDIRECTS:
        return f"more than {retries.MAX_REDIRECTS} redirects"
    if key == entry.key:
        return "redirect loop" if [url for url, _ in entry.tried].count(target) >= 2 else None
    return "redirect loop" if _leads_to(crawl, key, entry) and crawl.entries[key].reopened else None


def _leads_to(crawl: Crawl, key: str, entry: Entry) -> bool:
    for _ in range(retries.MAX_REDIRECTS):
        step = crawl.entries.get(key)
        if step is None or step.state != "redirect":
            return step is entry
        key = step.target
    return False


def _admit_target(
    crawl: Crawl, entry: Entry, key: str, target: str, seed: int, at: float, request: Request | None
) -> None:
    if _leads_to(crawl, key, entry):
        with crawl.changing(start := crawl.entries[key]):
            start.state, start.url, start.reopened = "open", target, True
        return
    inherited = (
        "purpose",
        "depth",
        "referrer",
        "is_seed",
        "guessed",
        "is_linked",
        "followed",
        "nesting",
        "lineage",
        "run",
        "chain",
    )
    fields = {name: getattr(entry, name) for name in inherited}
    admission.admit(
        crawl, Entry(key=key, url=target, seed=seed, hops=entry.hops + 1, request=request, **fields), at
    )


def _move_scope(crawl: Crawl, seed: Entry, final_url: str) -> None:
    if not (scope := crawl.move_scope(seed.seed, final_url)):
        return
    if crawl.options.url_list:
        seed.final_url = final_url
    else:
        crawl.record.final_urls[seed.seed] = final_url
        crawl.save()
        crawl.note(f"The seed redirects, so the scope is now {scope}")
