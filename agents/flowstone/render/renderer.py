"""Turns a URL that needs a browser into an outcome.

A page that does not come out whole gets a second try, alone and with more time. After that a blank
page fails. Under "auto" any other is kept with the reason, as rendered or as served.
"""

import asyncio
import dataclasses
import functools
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from flowstone.content.encoding import encoding_of
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.work import Captured, Failed, Fetch, Outcome, Redirected, Render
from flowstone.render import outcomes, study
from flowstone.render.politeness import Politeness
from flowstone.render.pool import Crashed, Pool, Unavailable
from flowstone.render.results import (
    Acting,
    Exploring,
    Landmark,
    Received,
    Rendered,
    Result,
    TooSlow,
    Unreadable,
    masked,
)
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyError, BodyStore
from flowstone.storage.sessions import Session
from flowstone.urls.identity import site_of
from flowstone.web.fetcher import Fetcher
from flowstone.web.guard import Guard
from flowstone.web.login import Answer, Logins

if TYPE_CHECKING:
    from flowstone.extract.guide import Script

ALLOWANCE = 120.0  # seconds
SHARE = 0.1  # of the time since the crawl's first such try, on top of that
MIN_COST = 10.0  # seconds: the other tabs stood idle before the try began
MAX_CRAWLS = 256

MAX_WAIT = 15.0  # for a page to settle; a shorter `timeout` option lowers it
RETRY_FACTOR = 4  # the second try has this many times as long, or `timeout` if that is longer
UNTRIED = "its controls could not be tried: a press hung or broke the page"

log = logging.getLogger(__name__)


@dataclass
class _Account:
    since: float
    wasted: float = 0


class Retries:
    """Limits the time spent in vain. A second try has the browser to itself, so a site could take days."""

    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}

    def allows(self, crawl_id: str, now: float) -> bool:
        account = self._accounts[crawl_id] = self._accounts.pop(crawl_id, _Account(now))
        if len(self._accounts) > MAX_CRAWLS:
            del self._accounts[next(iter(self._accounts))]
        return account.wasted < ALLOWANCE + SHARE * (now - account.since)

    def wasted(self, crawl_id: str, seconds: float) -> None:
        if account := self._accounts.get(crawl_id):
            account.wasted += max(seconds, MIN_COST)


class Renderer:
    """It shares the fetcher's cookies and sessions."""

    def __init__(
        self, settings: Settings, bodies: BodyStore, guard: Guard, fetcher: Fetcher, tabs: int = 4
    ) -> None:
        self.pool = Pool(settings, guard, fetcher.cookies, tabs)
        self._bodies = bodies
        self._cookies = fetcher.cookies
        self._sessions = fetcher.sessions
        self._credentials = fetcher.credentials
        self._politeness = Politeness(fetcher)
        self._logins = Logins()
        self._retries = Retries()
        self._retry_turn = asyncio.Lock()
        self._hints: set[str] = set()

    async def render(self, job: Render, script: "Script | None" = None) -> Outcome:
        """`script` stands in for that of a crawl's rules. Raises only OutageError."""
        try:
            if script is None and job.fetch.options.rulebook:
                from flowstone.extract.guide import script_for

                script = await asyncio.to_thread(script_for, job.fetch, self._bodies)
            acting = Acting(*script, job.fetch.options.delay or 0) if script else Acting()
            outcome = await self._persist(job, acting)
            if isinstance(outcome, Failed) and acting.actions:  # As served, it would give too few rows.
                outcome = replace(outcome, curable=outcome.curable or not outcome.status)
            elif isinstance(outcome, Failed) and job.served and not (outcome.block or outcome.status):
                outcome = await asyncio.to_thread(outcomes.as_served, job, outcome, self._bodies)
        except BodyError as error:
            return Failed(reason=str(error), retry=True)
        return outcome

    async def close(self) -> None:
        await self.pool.close()

    async def _persist(self, job: Render, acting: Acting) -> Outcome:
        fetch = job.fetch
        try:
            session = self._sessions.for_fetch(fetch)
        except OutageError:
            raise
        except FlowstoneError as error:
            return Failed(reason=str(error), retry=False, block="session")
        first = await self._try(job, session, _seconds(fetch), acting)
        if not _is_flawed(first) or _is_foreign_frame(fetch):
            return first
        async with self._retry_turn:
            if not self._retries.allows(fetch.crawl_id, time.monotonic()):
                return first
            async with self.pool.alone():
                began = time.monotonic()
                seconds = max(RETRY_FACTOR * _seconds(fetch), fetch.options.timeout)
                second = await self._try(job, session, seconds, acting)
            if _is_flawed(second):
                self._retries.wasted(fetch.crawl_id, time.monotonic() - began)
        return first if isinstance(first, Captured) and isinstance(second, Failed) else second

    async def _try(self, job: Render, session: Session | None, seconds: float, acting: Acting) -> Outcome:
        """A failure is `curable` where the browser may do better alone."""
        fetch = job.fetch
        try:
            stored = await asyncio.to_thread(self._stored, job.served) if job.served else None
            exploring = None
            if not (fetch.options.no_archive or _is_foreign_frame(fetch)):
                may_request = functools.partial(self._politeness.may_request, fetch)
                exploring = Exploring(may_request, wants_landmarks=bool(job.served and job.served.template))
            result = await self._in_browser(fetch, session, stored, seconds, exploring, acting)
            outcome = result if isinstance(result, Redirected) else await self._judge(job, session, result)
            if session and session.has_login and fetch.purpose in ("page", "frame"):
                return await self._login_block(fetch, session, result, outcome) or outcome
            return outcome
        except Unavailable as error:
            if str(error) not in self._hints:
                self._hints.add(str(error))
                log.warning("%s", error)
            return Failed(reason=str(error), retry=False)
        except Crashed as error:
            # Where the tab fetches the page, the network may be the cause, and the frontier tries again.
            return Failed(reason=str(error), retry=not job.served, curable=bool(job.served))
        except (OutageError, BodyError):
            raise
        except (Unreadable, FlowstoneError) as error:
            return Failed(reason=str(error), retry=False, curable=isinstance(error, TooSlow))

    async def _judge(self, job: Render, session: Session | None, result: Rendered | Received) -> Outcome:
        outcome, static = await asyncio.to_thread(outcomes.judge, job, result, self._bodies)
        if not (job.served and isinstance(outcome, Captured) and isinstance(result, Rendered)):
            return outcome
        patch = None
        if static and job.fetch.options.no_archive:
            outcome = static
        elif static and job.study:
            fits = functools.partial(self._fits, job.fetch, session, result.landmarks)
            patch = await study.patch_for(job.served, result.html, job.study, self._bodies, fits)
            outcome = outcome if patch is None else replace(static, patch_sha256=patch or None)
        if job.study:
            known = job.study if patch is None else replace(job.study, patch=patch or None)
            outcome = replace(outcome, study=study.noted(known, job.served, result.sought, outcome.static))
        return outcome

    async def _fits(
        self, fetch: Fetch, session: Session | None, landmarks: Sequence[Landmark], markup: bytes
    ) -> bool:
        credentials = self._credentials.for_fetch(fetch)
        url, markup = credentials.reveal_url(fetch.url), credentials.reveal(markup, fetch.url)
        try:
            async with self.pool.tab(fetch, credentials.added_to(session), _seconds(fetch)) as tab:
                return await tab.has_landmarks(url, markup, landmarks)
        except Exception:  # In doubt, the rendered page stands.
            log.debug("The browser failed on %r, with scripts off.", fetch.url, exc_info=True)
            return False

    async def _in_browser(
        self,
        fetch: Fetch,
        session: Session | None,
        stored: tuple[bytes, str] | None,
        seconds: float,
        exploring: Exploring | None = None,
        acting: Acting | None = None,
    ) -> Result:
        credentials = self._credentials.for_fetch(fetch)
        url = credentials.reveal_url(fetch.url)
        served, stored = stored, stored and (credentials.reveal(stored[0], fetch.url), stored[1])
        for _ in range(2):  # the crash may have been another page's doing
            tab = None
            try:
                async with self.pool.tab(fetch, credentials.added_to(session), seconds) as tab:
                    result = await tab.render(
                        url, stored, seconds, _is_foreign_frame(fetch), exploring, acting
                    )
                    return masked(credentials, result)
            except Exception as error:  # Playwright raises a bare Exception when its driver dies
                log.debug("The browser failed on %r.", fetch.url, exc_info=True)
                if tab and tab.is_pressing:
                    plain = await self._in_browser(fetch, session, served, seconds, None, acting)
                    return (
                        dataclasses.replace(plain, damage=UNTRIED) if isinstance(plain, Rendered) else plain
                    )
                if isinstance(error, Unavailable | Unreadable):
                    raise
        raise Crashed("the browser failed on this page")

    async def _login_block(
        self, fetch: Fetch, session: Session, result: Result, outcome: Outcome
    ) -> Failed | None:
        if isinstance(outcome, Failed) and outcome.block == "challenge" and outcome.status != 401:
            return None
        ask = functools.partial(self._ask_again, fetch, session)
        block = await self._logins.judge(fetch, session, _answer(fetch.url, result), ask)
        if block and block.block == "session":
            self._cookies.forget(fetch.crawl_id)  # a resumed crawl starts from the stored ones
        elif not block and isinstance(outcome, Captured) and outcome.is_page:
            self._logins.captured(fetch, fetch.url)
        return block

    async def _ask_again(self, fetch: Fetch, session: Session, url: str) -> Answer:
        await asyncio.sleep(fetch.options.delay or 0)
        again = replace(fetch, url=url, purpose="page")
        try:
            return _answer(url, await self._in_browser(again, session, None, _seconds(fetch)))
        except (Unreadable, Crashed):
            return Answer(url, 0)

    def _stored(self, served: Captured) -> tuple[bytes, str]:
        body = self._bodies.get(served.sha256)
        # The browser must read the same text as the parser.
        return body, f"{served.media_type}; charset={encoding_of(body, served.charset, served.media_type)}"


def _seconds(fetch: Fetch) -> float:
    return min(fetch.options.timeout, MAX_WAIT)


def _is_flawed(outcome: Outcome) -> bool:
    if isinstance(outcome, Captured):
        return outcome.unrendered is not None
    return isinstance(outcome, Failed) and outcome.curable


def _is_foreign_frame(fetch: Fetch) -> bool:
    """Many are blank by design, and poll for ever."""
    return fetch.purpose == "frame" and site_of(fetch.referrer or fetch.url) != site_of(fetch.url)


def _answer(url: str, result: Result) -> Answer:
    match result:
        case Redirected():
            return Answer(url, result.status, result.target)
        case Received():
            return Answer(url, result.status)
        case Rendered():
            return Answer(url, result.document.status if result.document else 200, None, result.html)
