"""Judges a finished crawl by its own facts, the last good snapshot and the crawl before it. Pure."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from flowstone.archive.contents import EMPTY_SHA256
from flowstone.events.derived import Document
from flowstone.events.facts import CrawlFetched, Failure, Verdict
from flowstone.events.seed import Options
from flowstone.urls.identity import is_address, site_of, split, url_key
from flowstone.urls.requests import REPEATED, STOPPED, target_of
from flowstone.urls.scope import Scope, is_excluded

MAX_REASON = 1000
GONE = (404, 410)
TRAP = "crawler trap"
BLANK = "blank page"
OUTAGE_SECONDS = 86400  # for how long what looks like an outage must last to count as the site's new state
ALIKE = 0.9  # the share of pages that two crawls must have in common to agree
SHRUNK = 5  # times fewer bytes in the same pages

_DENIED = (401, 403, 407)
_NOTICE = re.compile(
    r"maintenance|unavailable|(be|are|we're) (right )?back|back (soon|shortly)|under construction|suspended"
    r"|\b(log|sign) ?in\b|\b50[0-4]\b|wartung|mantenimiento|manuten[zç]|onderhoud"
    r"|техническ|メンテナンス|维护|維護",
    re.IGNORECASE,
)


class Outcome:
    """What one crawl got, by URL key."""

    def __init__(
        self,
        fetched: CrawlFetched,
        reach: Options,
        documents: Iterable[Document],
        failures: Iterable[Failure],
        redirects: Mapping[str, str],
    ) -> None:
        self.fetched, self.reach = fetched, reach
        documents = list(documents)
        self.urls = {each.url for each in documents if each.sha256}
        self.captured = {url_key(each.url): each for each in documents if each.sha256}
        self.pages = {
            key: each
            for key, each in self.captured.items()
            if each.kind == "page" and each.sha256 != EMPTY_SHA256
        }
        failures = [each for each in failures if (each.url or "").startswith(("http://", "https://"))]
        self.traps = sum(each.reason.startswith(TRAP) for each in failures)
        reasons = (*((e.url, e.reason) for e in failures), *((e.url, e.damage or "") for e in documents))
        # Where a rule's pages or clicks ended before the site's did.
        self.cut = min(
            (f"{url}: {why}" for url, why in reasons if why.startswith(STOPPED) and why != REPEATED),
            default=None,
        )
        failures = [each for each in failures if each.reason != REPEATED]
        self.gone = {each.url for each in failures if each.status in GONE}
        self.failed = {
            key: each for each in failures if (key := url_key(each.url or "")) not in self.captured
        }
        self.redirected = set(map(url_key, redirects))
        self.final_urls = [_final_url(url, redirects) for url in fetched.urls]
        self.seeds = set(map(url_key, self.final_urls))
        self.seeds |= {
            key
            for key, each in self.failed.items()
            if not each.referrer and target_of(each.url or "") != each.url
        }
        homes = {*fetched.urls, *self.final_urls}
        self._hosts = {split(url).host for url in homes}
        self._sites = {site_of(url) for url in homes if not is_address(split(url).hostname)}

    @property
    def curable(self) -> set[str]:
        """Pages that a later run may get. What another site shows in a frame is not this site's to lose."""
        return {
            key
            for key, each in self.failed.items()
            if each.curable and (each.use == "page" or (each.use == "frame" and self.is_own(each)))
        }

    @property
    def failed_seeds(self) -> set[str]:
        return self.seeds & self.failed.keys()

    def is_own(self, failure: Failure) -> bool:
        url = failure.url or ""
        return split(url).host in self._hosts or site_of(url) in self._sites


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str | None
    missing: int
    short_since: float | None


def judge(now: Outcome, baseline: Outcome | None, last: Outcome | None, since: float | None) -> Judgement:
    """`since` is from when `last` and the crawls before it fell short in one way, and null if it was good."""
    collapse, is_outage = _collapse(now, baseline) if baseline else (None, False)
    worse = _worse(now, baseline) if baseline else set()
    is_outage |= any(key not in now.failed or _may_pass(now.failed[key]) for key in worse)
    # What fails in every crawl is broken on the site, and must not keep it from ever being archived.
    new = (now.curable | now.failed_seeds) - (last.failed.keys() if last else set())
    reason = collapse or _shortfall(now, baseline, last, worse, new)
    agrees = last is not None and since is not None and not new and _agree(now, last)
    since = since if agrees and since is not None else now.fetched.at
    is_settled = agrees and (not is_outage or now.fetched.at - since >= OUTAGE_SECONDS)
    if now.cut and not collapse:  # That the crawl before was cut too makes it no better.
        reason, is_settled = now.cut[:MAX_REASON], False
    if reason is None or is_settled or now.fetched.options.accept:
        return Judgement("good", None, len(now.failed_seeds), None)
    return Judgement(
        "suspect" if collapse else "incomplete",
        reason,
        len(worse | now.failed_seeds) or int(bool(now.cut)),
        since,
    )


def is_narrower(now: Options, before: Options) -> bool:
    """Whether the options hide links that `before` saw, in a way that no URL tells."""
    return (
        now.no_sitemaps > before.no_sitemaps
        or (now.max_depth is not None and now.max_depth != before.max_depth)
        or (now.render == "never") > (before.render == "never")
        or (now.rulebook is not None and now.rulebook != before.rulebook)
        or now.no_robots < before.no_robots
        or now.no_robots_tags < before.no_robots_tags
        or now.session != before.session
    )


def is_accident(failure: Failure) -> bool:
    """False where the site itself says that the URL is gone, or is not for crawlers."""
    return failure.status not in GONE and not failure.reason.startswith("disallowed")


def _collapse(now: Outcome, baseline: Outcome) -> tuple[str | None, bool]:
    """How the crawl is far worse, if it is, and whether that looks like an outage."""
    expected, name = _expected(now, baseline), f"crawl {baseline.fetched.crawl_id}"
    shared = [(baseline.pages[key], now.pages[key]) for key in sorted(expected & now.pages.keys())]
    old, new = [pair[0] for pair in shared], [pair[1] for pair in shared]
    retitled = [b for a, b in shared if a.title != b.title and url_key(b.url) in now.seeds]
    if len({each.title for each in now.pages.values()}) <= 2:
        known = {each.title for each in baseline.pages.values()}
        for each in now.pages.values():
            if _NOTICE.search(each.title) and not any(map(_NOTICE.search, known)):
                return f"the site shows a notice, {each.title[:100]!r}, which {name} did not meet", True
    excused = sum(not now.failed[key].reason.startswith(BLANK) for key in expected & now.curable)
    count = len(now.pages) + excused
    if 2 * count < len(expected) + bool(retitled) or (expected and not shared and not excused and count <= 1):
        were = f"{len(now.pages):,} page{'s' * (len(now.pages) != 1)}"
        return f"it has {were}, where {name} had {len(expected):,}", not shared
    if any(2 * len({getattr(each, by) for each in new}) < len({getattr(each, by) for each in old})
           for by in ("title", "sha256")):  # fmt: skip
        return f"pages that differed in {name} are now all alike", True
    if SHRUNK * sum(each.bytes for each in new) < sum(each.bytes for each in old):
        return f"its pages have less than a fifth of their size in {name}", False
    return None, False


def _expected(now: Outcome, baseline: Outcome) -> set[str]:
    """The baseline's pages that this crawl set out to get too."""
    options, before = now.reach, baseline.reach
    is_lone = len(now.pages) <= 1 and options.max_depth is None and options.rulebook is None
    if now.fetched.skipped or (is_narrower(options, before) and not is_lone):
        return baseline.pages.keys() & (now.captured.keys() | now.failed.keys() | now.redirected)
    keys = {key for key, each in baseline.pages.items() if not is_excluded(each.url, options.exclude)}
    if (options.scope_prefix, options.subdomains) == (before.scope_prefix, before.subdomains):
        return keys
    seeds = zip(baseline.fetched.urls, baseline.final_urls, strict=True)
    scopes = {Scope.of(url, options, final_url) for url, final_url in seeds}
    return {key for key in keys if any(scope.holds(baseline.pages[key].url) for scope in scopes)}


def _worse(now: Outcome, baseline: Outcome) -> set[str]:
    """What the baseline has and this crawl failed to get, though the site does not say that it is gone."""
    failed = {
        key
        for key, each in now.failed.items()
        if key in baseline.captured
        and is_accident(each)
        and (each.use in ("page", "style") or now.is_own(each))
    }
    if now.fetched.options.render == "never":
        return failed
    unrendered = (key for key, each in now.pages.items() if each.unrendered and key in baseline.pages)
    return failed | {key for key in unrendered if not baseline.pages[key].unrendered}


def _shortfall(
    now: Outcome, baseline: Outcome | None, last: Outcome | None, worse: set[str], new: set[str]
) -> str | None:
    if baseline and worse:
        return f"it did not get {_some(worse, now)}, which crawl {baseline.fetched.crawl_id} has"
    if new:
        return f"it did not get {_some(new, now)}"
    if now.traps and not (last and last.traps):
        return "a part of the site was cut short as a crawler trap"
    if baseline and now.fetched.skipped and len(now.pages) < ALIKE * len(baseline.pages):
        return f"a budget ended it with fewer pages than crawl {baseline.fetched.crawl_id} has"
    return None


def _agree(one: Outcome, other: Outcome) -> bool:
    same = [
        key for key, each in one.pages.items() if key in other.pages and each.title == other.pages[key].title
    ]
    return len(same) >= ALIKE * max(len(one.pages), len(other.pages))


def _may_pass(failure: Failure) -> bool:
    return failure.curable or failure.status in _DENIED


def _some(keys: set[str], outcome: Outcome) -> str:
    first = outcome.failed.get(min(keys)) or outcome.captured[min(keys)]
    return (first.url or "")[:300] + (f" and {len(keys) - 1:,} more" if len(keys) > 1 else "")


def _final_url(url: str, redirects: Mapping[str, str]) -> str:
    seen = {url}
    while (target := redirects.get(url, url)) not in seen and target.startswith(("http://", "https://")):
        seen.add(url := target)
    return url
