"""Drives the frontier against an in-memory web, with a fake clock and no broker.

It keeps the real order of a batch: handle, send the outputs, write the table, acknowledge the inputs.
"""

import hashlib
import heapq
import itertools
import random
from dataclasses import dataclass

from msgspec.structs import replace

from flowstone.events.base import event_id
from flowstone.events.facts import Asset, CrawlFetched, Failure, Page
from flowstone.events.seed import Options
from flowstone.events.work import (
    LEASE,
    RENEW_EVERY,
    Captured,
    Failed,
    Fetch,
    Listed,
    Redirected,
    Ref,
    Render,
    Renewal,
    Start,
    Stop,
    Visit,
)
from flowstone.frontier.machine import Frontier, tick
from flowstone.urls.identity import resolve, seed_url, site_of, without_fragment
from flowstone.web.capture import capture

HOME = "https://site.test"
LATENCY = 0.01
UNRENDERABLE = object()
LOST = object()  # the worker dies before it answers


def at(path):
    return resolve(path, HOME)


def short(url):
    return url.removeprefix(HOME)


@dataclass
class Body:
    refs: tuple = ()
    is_page: bool = True
    size: int = 100
    template: str = ""
    drawn: object = None  # what a browser makes of it: a Body, or UNRENDERABLE. None: the same.
    loaded: tuple = ()  # the files that the browser has already


@dataclass
class Html:
    """A page that is read as a fetcher reads it. Text stands for one with no headers."""

    text: str
    headers: tuple = ()


class _Hashes:
    """A body store that keeps nothing."""

    def put(self, data):
        return hashlib.sha256(data).hexdigest()


@dataclass
class Walled:
    """The tiers in `blocked` meet the wall."""

    answer: object
    blocked: tuple = ("http",)
    block: str = "challenge"


@dataclass
class Slow:
    seconds: float
    answer: object
    renews: bool = True


def page(*links, assets=(), frames=(), size=100):
    uses = (("page", links), ("asset", assets), ("frame", frames))
    return Body(tuple((href, use) for use, hrefs in uses for href in hrefs), size=size)


def file(size=100):
    return Body(is_page=False, size=size)


def redirect(target):
    return Redirected(status=301, target=target)


def error(status, retry_after=None):
    retry = status == 429 or status >= 500
    return Failed(reason=f"HTTP {status}", retry=retry, status=status, retry_after=retry_after)


def robots(text):
    return Listed(text=text)


def sitemap(*pages, children=()):
    return Listed(refs=(*(Ref(at(p), "page") for p in pages), *(Ref(at(c), "sitemap") for c in children)))


class Simulation:
    """`site` maps a URL, or a path on HOME, to an answer or to a list of answers given in turn.

    `otherwise` answers any other page. With `timed`, workers say how long a request took, which lets the
    frontier fill its lanes.
    """

    def __init__(self, site, otherwise=lambda url: error(404), timed=False):
        self._timed, self._lanes = timed, {}  # when each is free
        self.site = {at(path): answer for path, answer in site.items()}
        self.otherwise = otherwise
        self.now = 1000.0
        self.table, self.log, self.events, self.fetches = {}, [], [], []
        self.renders, self.changelog = [], []
        self.acknowledged = 0
        self.frontier = Frontier(self.table, self.now)
        self._arrivals, self._serial = [], itertools.count()

    def start(self, *seeds, crawl_id="c", private=(), refused=None, **options):
        self.now += 0.001
        urls = tuple(seed_url(at(seed)) for seed in seeds or ("/",))
        fields = {"urls": urls, "private": private, "refused": refused or {}, "options": Options(**options)}
        self.log.append(Start(**self._envelope(crawl_id, self.now), site=site_of(urls[0]), **fields))
        return self

    def stop(self, crawl_id="c", abandon=False):
        self.log.append(Stop(**self._envelope(crawl_id, self.now), abandon=abandon))
        return self

    def run(self, seconds=None, step=None):
        """For so many seconds, or until every crawl has finished. `step` stands in for `self.step`."""
        end = self.now + (seconds or 5000)
        while True:
            while self.acknowledged < len(self.log):
                (step or self.step)()
            if seconds is None and not self.frontier.crawls:
                return self
            arrival = self._arrivals[0][0] if self._arrivals else float("inf")
            self.now = min(max(self.now, min(arrival, self.frontier.wake_at)), end)
            if self.now == end:
                assert seconds, "the crawl never finished"
                return self
            while self._arrivals and self._arrivals[0][0] <= self.now:
                self.log.append(heapq.heappop(self._arrivals)[2])
            if self.frontier.wake_at <= self.now:
                self.log.append(tick(0, self.now))

    def step(self, batch=200, written=None):
        """With `written`, it crashes after sending its outputs and writing that share of its rows."""
        inputs = self.log[self.acknowledged : self.acknowledged + batch]
        for message in inputs:
            self.frontier.handle(message, self.now)
        journal = self.frontier.settle(self.now)
        for event in journal.events:
            if isinstance(event, Fetch):
                self._work(event)
            elif isinstance(event, Render):
                self._work(event.fetch, event)
            else:
                self.events.append(event)
        rows = journal.rows if written is None else journal.rows[: round(written * len(journal.rows))]
        self.table.update(rows)
        self.changelog += rows
        if written is None:
            self.acknowledged += len(inputs)
        else:
            self.rebuild()

    def rebuild(self, redeliver=0):
        self.frontier = Frontier(self.table, self.now)
        self.acknowledged = max(0, self.acknowledged - redeliver)
        return self

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def times(self, path):
        return [fetch.at for fetch in self.fetches if fetch.url == at(path)]

    @property
    def asked(self):
        """The pages requested, in order."""
        return [short(fetch.url) for fetch in self.fetches if fetch.purpose == "page"]

    @property
    def pages(self):
        return sorted(short(event.url) for event in self.of(Page))

    @property
    def assets(self):
        return sorted(short(event.url) for event in self.of(Asset))

    @property
    def failures(self):
        return {short(event.url): event.reason for event in self.of(Failure)}

    @property
    def summary(self):
        (summary,) = self.of(CrawlFetched)
        return summary

    def _work(self, fetch, render=None):
        (self.renders if render else self.fetches).append(fetch)
        answer = self.site.get(fetch.url)
        if answer is None:
            missing = Listed() if fetch.purpose == "robots" else error(404)
            answer = self.otherwise(fetch.url) if fetch.purpose == "page" else missing
        if isinstance(answer, list):
            answer = answer.pop(0) if len(answer) > 1 else answer[0]
        if isinstance(answer, Walled):
            reason = "HTTP 403" if answer.block == "forbidden" else "blocked"
            block = Failed(reason=reason, retry=False, status=403, block=answer.block)
            answer = block if fetch.tier in answer.blocked else answer.answer
        slow = answer if isinstance(answer, Slow) else Slow(LATENCY, answer, renews=False)
        lease = {"key": fetch.key, "attempt": fetch.attempt}
        for number in range(int(slow.seconds / RENEW_EVERY) if slow.renews else 0):
            when = self.now + (number + 1) * RENEW_EVERY
            self._send(Renewal(**self._envelope(fetch.crawl_id, when), **lease))
        assert fetch.deadline == self.now + LEASE
        if slow.answer is not LOST:
            began = max(self.now, self._lanes.get(fetch.lane, 0))
            self._lanes[fetch.lane or fetch.id] = began + slow.seconds
            envelope = self._envelope(fetch.crawl_id, began + slow.seconds)
            lease["took"] = slow.seconds if self._timed and not render else 0
            outcome = _outcome(slow.answer, fetch)
            if render and isinstance(outcome, Captured) and outcome.is_page:
                outcome = _rendered(slow.answer, fetch, outcome)
            stage = "render" if render else "fetch"
            self._send(Visit(**envelope, **lease, url=fetch.url, stage=stage, outcome=outcome))

    def _envelope(self, crawl_id, when):
        return {"id": str(next(self._serial)), "crawl_id": crawl_id, "at": when}

    def _send(self, message):
        heapq.heappush(self._arrivals, (message.at, next(self._serial), message))


def _outcome(answer, fetch):
    if isinstance(answer, Redirected):
        return redirect(resolve(answer.target, fetch.url))
    if isinstance(answer, str | Html):
        html = Html(answer) if isinstance(answer, str) else answer
        headers = [("content-type", "text/html"), *html.headers]
        return capture(_Hashes(), fetch, fetch.url, 200, headers, html.text.encode()).outcome
    if not isinstance(answer, Body):
        return answer
    if answer.is_page and fetch.purpose in ("asset", "style"):
        return Failed(reason="a web page came instead of a file", retry=False)
    return Captured(
        status=200,
        headers=(),
        media_type="text/html" if answer.is_page else "image/png",
        charset=None,
        sha256=event_id(answer),
        bytes=answer.size,
        is_page=answer.is_page,
        template=answer.template,
        refs=tuple(Ref(without_fragment(resolve(href, fetch.url)), use) for href, use in answer.refs),
    )


def _rendered(body, fetch, served):
    if body.drawn is UNRENDERABLE:
        return served
    if body.drawn is None:
        return replace(served, rendered_sha256="dom", static=True)
    loaded = {at(path): _outcome(file(), fetch) for path in body.loaded}
    return replace(_outcome(body.drawn, fetch), rendered_sha256="dom", loaded=loaded)


def crashing(run, seed):
    """Runs it to its end through kills, half-written batches and inputs that come again."""
    chance = random.Random(seed)

    def step():
        luck, batch = chance.random(), chance.choice([1, 3, 200])
        if luck < 0.15:
            run.step(batch, written=chance.choice([0, 1, chance.random()]))
        elif luck < 0.18:
            run.rebuild(redeliver=chance.randrange(20))
        else:
            run.step(batch)

    return run.run(step=step)


def crawl(site, *seeds, **options):
    return Simulation(site).start(*seeds, **options).run()


def star(count, host="", answer=None):
    """A front page that links to so many others."""
    leaves = [f"{host}/p{number}" for number in range(count)]
    return {f"{host}/": page(*leaves)} | dict.fromkeys(leaves, answer or page())
