"""Turns a lease into an outcome. Nothing a site sends raises; a broken store raises OutageError."""

import asyncio
import contextlib
import functools
import re
import time

from msgspec.structs import replace

from flowstone.content.media import charset_of, media_type_of
from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.work import Captured, Failed, Fetch, Listed, Outcome, Redirected
from flowstone.sanitize.links import may_have_links
from flowstone.storage.bodies import BodyError, BodyStore
from flowstone.storage.credentials import CredentialStore
from flowstone.storage.sessions import Session, SessionError, SessionStore
from flowstone.urls.identity import MAX_URL, resolve, route_of, without_fragment
from flowstone.urls.requests import target_of
from flowstone.web.capture import Fetched, capture, recapture
from flowstone.web.challenges import MAX_CHALLENGE, block_of
from flowstone.web.cookies import Cookies
from flowstone.web.guard import Guard, Refusal, Unresolved
from flowstone.web.headers import redirect_target, retry_after
from flowstone.web.login import Answer, Logins
from flowstone.web.response import ON_THE_LOOP, Cap, Response
from flowstone.web.robots import robots_text
from flowstone.web.sitemap import MAX_SITEMAP, read_sitemap
from flowstone.web.transport import Transport

MAX_PAGE = 32 << 20  # pages and stylesheets are parsed in memory
MAX_ROBOTS = 500 << 10
MAX_QUOTE = 20_000
ROBOTS_HOPS = 5

REDIRECTS = (301, 302, 303, 307, 308)


class Fetcher:
    """At most `limit` fetches run at once. Hand `cookies`, `sessions` and `credentials` to the renderer."""

    def __init__(self, bodies: BodyStore, guard: Guard, limit: int = 64) -> None:
        self.cookies = Cookies()
        self.sessions = SessionStore(bodies.storage)
        self.credentials = CredentialStore(bodies.storage)
        self.quotes_errors = False
        self._bodies = bodies
        self._transport = Transport(guard, self.cookies, connections=2 * limit)
        self._logins = Logins()
        self._slots = asyncio.Semaphore(limit)

    async def fetch(self, fetch: Fetch) -> Fetched:
        # Work topics are open to any producer, so curl is given only the spelling that the guard reads.
        url = resolve(without_fragment(fetch.url), fetch.url)
        if url is None:
            return Fetched(Failed(reason="not an http or https URL", retry=False))
        async with self._slots:
            try:
                session = self.sessions.for_fetch(fetch)
                if fetch.purpose == "robots":
                    return Fetched(await self._robots(url, fetch, session))
                fetched = await self._file(url, fetch, session)
                if session and isinstance(fetched.outcome, Failed) and fetched.outcome.block == "session":
                    self.cookies.forget(fetch.crawl_id)  # a resumed crawl starts from the stored ones
                    if (newest := self.sessions.get(session.name)).revision != session.revision:
                        return await self._file(url, fetch, newest)
                return fetched
            except SessionError as error:
                return Fetched(Failed(reason=str(error), retry=False, block="session"))
            except Refusal as refusal:
                retry = refusal.retry or (fetch.purpose == "robots" and isinstance(refusal, Unresolved))
                return Fetched(Failed(reason=str(refusal), retry=retry))
            except OutageError:
                raise
            except FlowstoneError as error:  # a body that the parser refuses
                return Fetched(Failed(reason=str(error), retry=False))

    async def close(self) -> None:
        await self._transport.close()

    async def _get(self, url: str, fetch: Fetch, session: Session | None, cap: Cap) -> Response:
        """The only place where a seed's secrets go out. None of them comes back."""
        credentials, url = self.credentials.for_fetch(fetch), target_of(url)
        if not credentials.secrets:
            return await self._transport.get(url, fetch, session, cap)
        real = resolve(credentials.reveal_url(url), url) or url
        response = await self._transport.get(real, fetch, credentials.added_to(session), cap)
        await asyncio.to_thread(response.mask, credentials)
        return response

    async def _file(self, url: str, fetch: Fetch, session: Session | None) -> Fetched:
        response = None
        if not fetch.is_reuse:
            response = await self._get(url, fetch, session, functools.partial(_cap, url, fetch))
        if response is None or (fetch.earlier and response.status == 304):
            if response:
                response.close()
            try:
                return await asyncio.to_thread(recapture, self._bodies, fetch, url)
            except BodyError:  # pruned or damaged
                return await self._file(url, replace(fetch, earlier=None), session)
        try:
            block = _block(response)
            login = session if session and session.has_login and fetch.purpose != "sitemap" else None
            if login and (not block or block.block == "forbidden" or response.status == 401):
                ask = functools.partial(self._ask_again, fetch, login)
                block = await self._logins.judge(fetch, login, _answer(response, url), ask) or block
            if outcome := block or _without_body(response, url):
                if self.quotes_errors and isinstance(outcome, Failed) and response.status >= 400:
                    outcome = replace(outcome, quote=response.peek(MAX_QUOTE).decode(errors="replace"))
                return Fetched(outcome)
            if fetch.purpose == "sitemap":
                return Fetched(await asyncio.to_thread(read_sitemap, response.body, url))
            whole = (self._bodies, fetch, url, response.status, response.headers, response.body)
            if response.size <= ON_THE_LOOP and self._bodies.storage.is_local:
                fetched = capture(*whole)
            else:
                fetched = await asyncio.to_thread(capture, *whole)
            if login and isinstance(fetched.outcome, Captured) and fetched.outcome.is_page:
                self._logins.captured(fetch, url)
            return fetched
        finally:
            response.close()

    async def _ask_again(self, fetch: Fetch, session: Session, page: str) -> Answer:
        await asyncio.sleep(fetch.options.delay or 0)
        url = resolve(page, page) or page
        try:
            again = replace(fetch, purpose="page", referrer=None, earlier=None, request=None)
            response = await self._get(url, again, session, lambda *_: MAX_CHALLENGE)
        except Refusal:
            return Answer(url, 0)
        with contextlib.closing(response):
            return _answer(response, url)

    async def _robots(self, url: str, fetch: Fetch, session: Session | None) -> Outcome:
        for _ in range(ROBOTS_HOPS + 1):
            response = await self._get(url, fetch, session, lambda *_: MAX_ROBOTS)
            block = _block(response)
            body, charset = response.body.read(MAX_ROBOTS), charset_of(response.header("content-type"))
            response.close()
            status = response.status
            if block:
                return block
            if status == 429 or status >= 500:
                return _refused(response)
            if status >= 300:
                if not isinstance(outcome := _without_body(response, url), Redirected):
                    break
                url = outcome.target
            elif response.over_cap:  # half a rule could allow or forbid too much
                return Listed(
                    text=robots_text(body[: max(body.rfind(b"\n"), body.rfind(b"\r")) + 1], charset)
                )
            elif response.failure:
                return Failed(reason=response.failure.reason, retry=True)
            else:
                return Listed(text=robots_text(body, charset))
        return Listed()


def _cap(url: str, fetch: Fetch, content_type: str, head: bytes) -> int:
    if fetch.purpose == "sitemap":
        return MAX_SITEMAP
    media_type = media_type_of(content_type, head, url, fetch.purpose)
    largest = fetch.options.max_file_bytes
    return min(largest, MAX_PAGE) if may_have_links(media_type) else largest


def _answer(response: Response, url: str) -> Answer:
    location = response.header("location") if response.status in REDIRECTS else ""
    is_read = "html" in (response.header("content-type").lower() or "html") and response.size <= MAX_CHALLENGE
    html = response.peek(MAX_CHALLENGE) if is_read else b""
    return Answer(url, response.status, redirect_target(location, url) if location else None, html)


def _block(response: Response) -> Failed | None:
    # The first part of a long page can look as bare as a bot challenge.
    is_judged = response.status >= 400 or not (response.failure or response.size > MAX_CHALLENGE)
    return block_of(response.status, response.headers, response.peek(MAX_CHALLENGE) if is_judged else b"")


def _without_body(response: Response, url: str) -> Redirected | Failed | None:
    """The outcome of any response but a whole 2xx body."""
    status = response.status
    if status in REDIRECTS and (location := response.header("location")):
        target = redirect_target(location, url)
        if target and len(target) <= MAX_URL:
            fragment = "#" + location.partition("#")[2][:500] if "#" in location else ""
            return Redirected(status=status, target=target, fragment="" if route_of(fragment) else fragment)
        fault = "too long" if target else "not http or https"
        return Failed(reason=f"redirects to a URL that is {fault}", retry=False, status=status)
    if status >= 300 or status in (204, 205):
        return _refused(response)
    if response.over_cap:
        return Failed(reason=f"larger than the limit of {response.cap:,} bytes", retry=False)
    if response.failure:
        return response.failure
    if not status:
        return Failed(reason="the headers were cut short", retry=True)
    if status == 206 and not re.fullmatch(rf"bytes 0-\d+/{response.size}", response.header("content-range")):
        return Failed(reason="only a part of the body was sent", retry=False, status=status)
    return None


def _refused(response: Response) -> Failed:
    status = response.status
    retry = status in (408, 425, 429) or status >= 500
    wait = (
        retry_after(response.header("retry-after"), response.header("date"), time.time()) if retry else None
    )
    return Failed(reason=f"HTTP {status}", retry=retry, status=status, retry_after=wait)
