import pytest
from msgspec.structs import replace
from tests.materialize.samples import SEED, make

from flowstone.archive.contents import EMPTY_SHA256
from flowstone.events.derived import Document
from flowstone.events.facts import CrawlFetched, Failure
from flowstone.events.seed import Options
from flowstone.finish.verdict import OUTAGE_SECONDS, Outcome, judge

PATHS = ["", *(f"p{n}" for n in range(20))]


def page(path, title=None, **fields):
    title = title or f"On {path}"
    return make(Document, path, **{"sha256": title, "title": title, "bytes": 4000} | fields)


def failure(path, status, **fields):
    known = {"use": "page", "curable": status >= 500, "reason": f"HTTP {status}"}
    return make(Failure, path, status=status, **known | fields)


def crawl(pages=PATHS, failures=(), redirects=None, at=0.0, skipped=0, **options):
    documents = [page(each) if isinstance(each, str) else each for each in pages]
    fetched = make(CrawlFetched, at=at, skipped=skipped, options=Options(**options))
    return Outcome(fetched, fetched.options, documents, failures, redirects or {})


def verdicts(*crawls):
    """Each judged after those before it."""
    baseline, last, since, found = None, None, None, []
    for each in crawls:
        verdict, _, _, since = judge(each, baseline, last, since)
        baseline, last = each if verdict == "good" else baseline, each
        found.append(verdict)
    return found


def later(outcome, seconds):
    outcome.fetched = replace(outcome.fetched, at=seconds)
    return outcome


OUTAGES = {
    "notice": lambda: crawl([page("", "Down for maintenance")]),
    "empty": lambda: crawl([page("", sha256=EMPTY_SHA256)]),
    "redirect": lambda: crawl([page("status/", "Status")], redirects={SEED: SEED + "status/"}),
    "denied inside": lambda: crawl([""], [failure(path, 401) for path in PATHS[1:]]),
    "one page everywhere": lambda: crawl([page(path, "Sorry", sha256=path + "id") for path in PATHS]),
}


@pytest.mark.parametrize("outage", OUTAGES.values(), ids=OUTAGES)
def test_outage_is_suspect_until_it_has_lasted_a_day(outage):
    found = verdicts(crawl(), outage(), later(outage(), 60), later(outage(), OUTAGE_SECONDS))
    assert found == ["good", "suspect", "suspect", "good"]


@pytest.mark.parametrize(
    ("second", "verdict"),
    [
        (crawl(PATHS[:15]), "good"),
        (crawl(["", *(f"new/{path}" for path in PATHS)]), "good"),
        (crawl(PATHS[:-1], [failure(PATHS[-1], 404)]), "good"),
        (crawl(PATHS[:3], exclude=("/p1*", "/p[2-9]")), "good"),
        (crawl([""], max_depth=0), "good"),
        (crawl(PATHS[:3], rulebook="follows"), "good"),
        (crawl(PATHS[:3], accept=True), "good"),
        (crawl(failures=[failure("ad", 503, use="frame", url="https://ads.test/")]), "good"),
        (crawl(PATHS[:3], skipped=18), "incomplete"),
        (crawl(PATHS[:-1], [failure(PATHS[-1], 503)]), "incomplete"),
        (crawl(PATHS[:-1], [failure(PATHS[-1], 403)]), "incomplete"),
        (crawl([""], [failure(path, 503) for path in PATHS[1:]]), "incomplete"),
        (crawl([*PATHS[1:], page("", unrendered="no Chromium")]), "incomplete"),
        (crawl(failures=[failure("cal", 0, reason="crawler trap: a chain")]), "incomplete"),
        (crawl(PATHS[:3]), "suspect"),
        (crawl([page("", "Hello")], render="never"), "suspect"),
        (crawl([page(path, bytes=300) for path in PATHS]), "suspect"),
    ],
)
def test_second_crawl_is_measured_against_what_it_set_out_to_get(second, verdict):
    assert verdicts(crawl(), second) == ["good", verdict]


def test_site_that_shrank_is_accepted_when_the_next_crawl_agrees():
    assert verdicts(crawl(), crawl(PATHS[:3]), crawl(PATHS[:3]))[1:] == ["suspect", "good"]
    assert verdicts(crawl(), crawl(PATHS[:3]), crawl(PATHS[:8]))[1:] == ["suspect", "suspect"]


def test_page_that_always_fails_does_not_keep_a_site_from_being_good():
    broken = [crawl(failures=[failure("broken", 500)]) for _ in range(3)]
    assert verdicts(*broken) == ["incomplete", "good", "good"]


def test_page_that_the_baseline_has_is_missed_for_as_long_as_an_outage_may_last():
    short = [crawl(PATHS[:-1], [failure(PATHS[-1], 503)]) for _ in range(2)]
    assert verdicts(crawl(), *short) == ["good", "incomplete", "incomplete"]
