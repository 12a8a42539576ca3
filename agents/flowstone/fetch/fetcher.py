"""Turns a lease into an outcome. Nothing a site sends raises; a broken store raises OutageError."""

import asyncio
import functools
import re
import time
from typing import NamedTuple

from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.work import Captured, Failed, Fetch, Listed, Outcome, Redirected
from flowstone.fetch.cookies import Cookies
from flowstone.fetch.guard import Guard, Refusal, Unresolved
from flowstone.fetch.headers import recorded, redirect_target, retry_after
from flowstone.fetch.media import charset_of, media_type_of
from flowstone.fetch.response import ON_THE_LOOP, Response
from flowstone.fetch.sitemap import LARGEST_SITEMAP, read_sitemap
from flowstone.fetch.transport import Transport
from flowstone.render.shell import needs_browser
from flowstone.sanitize.parse import parse_page
from flowstone.sanitize.survey import is_page, needs_survey, survey, survey_page
from flowstone.storage.bodies import CHUNK, BodyStore
from flowstone.urls.identity import LONGEST_URL, resolve

LARGEST_PAGE = 32 << 20  # pages and stylesheets are parsed in memory
LARGEST_ROBOTS = 500 << 10
ROBOTS_HOPS = 5

_REDIRECTS = (301, 302, 303, 307, 308)


class Fetched(NamedTuple):
    outcome: Outcome
    needs_browser: bool = False


class Fetcher:
    """At most `limit` fetches run at once. Hand `cookies` to the renderer."""

    def __init__(self, bodies: BodyStore, guard: Guard, limit: int = 64) -> None:
        self.cookies = Cookies()
        self._bodies = bodies
        self._transport = Transport(guard, self.cookies, connections=2 * limit)
        self._slots = asyncio.Semaphore(limit)

    async def fetch(self, fetch: Fetch) -> Fetched:
        # Work topics are open to any producer, so curl is given only the spelling that the guard reads.
        url = resolve(fetch.url, fetch.url)
        if url is None:
            return Fetched(Failed(reason="not an http or https URL", retry=False))
        async with self._slots:
            try:
                if fetch.purpose == "robots":
                    return Fetched(await self._robots(url, fetch))
                return await self._file(url, fetch)
            except Refusal as refusal:
                retry = refusal.retry or (fetch.purpose == "robots" and isinstance(refusal, Unresolved))
                return Fetched(Failed(reason=str(refusal), retry=retry))
            except OutageError:
                raise
            except FlowstoneError as error:  # a body that the parser refuses
                return Fetched(Failed(reason=str(error), retry=False))

    async def close(self) -> None:
        await self._transport.close()

    async def _file(self, url: str, fetch: Fetch) -> Fetched:
        response = await self._transport.get(url, fetch, functools.partial(_cap, url, fetch))
        try:
            if outcome := _without_body(response, url):
                return Fetched(outcome)
            if fetch.purpose == "sitemap":
                return Fetched(await asyncio.to_thread(read_sitemap, response.body, url))
            if response.size <= ON_THE_LOOP and self._bodies.storage.is_local:
                return self._capture(response, url, fetch)
            return await asyncio.to_thread(self._capture, response, url, fetch)
        finally:
            response.close()

    async def _robots(self, url: str, fetch: Fetch) -> Outcome:
        for _ in range(ROBOTS_HOPS + 1):
            response = await self._transport.get(url, fetch, lambda *_: LARGEST_ROBOTS)
            text = response.body.read(LARGEST_ROBOTS).decode("utf-8-sig", errors="replace")
            response.close()
            status = response.status
            if status == 429 or status >= 500:
                return _refused(response)
            if status >= 300:
                if not isinstance(outcome := _without_body(response, url), Redirected):
                    break
                url = outcome.target
            elif response.over_cap:  # half a rule could allow or forbid too much
                return Listed(text=text[: max(text.rfind("\n"), text.rfind("\r")) + 1])
            elif response.failure:
                return Failed(reason=response.failure.reason, retry=True)
            else:
                return Listed(text=text)
        return Listed()

    def _capture(self, response: Response, url: str, fetch: Fetch) -> Fetched:
        content_type = response.header("content-type")
        media_type = media_type_of(content_type, response.head, url, fetch.purpose)
        charset = charset_of(content_type)
        page = is_page(media_type)
        if page and fetch.purpose in ("asset", "style"):
            wanted = "a stylesheet" if fetch.purpose == "style" else "a file"
            return Fetched(Failed(reason=f"a web page came instead of {wanted}", retry=False))
        found, browser = None, False
        if needs_survey(media_type):
            body = response.body.read()
            if page:
                document = parse_page(body, charset, media_type)
                browser = needs_browser(fetch.options.render, document)
                found = survey_page(document, url)
            else:
                found = survey(body, url, media_type, charset)
            sha256 = self._bodies.put(body)
        elif response.size <= CHUNK:
            sha256 = self._bodies.put(response.body.read())
        else:
            with self._bodies.writer() as writer:
                while chunk := response.body.read(CHUNK):
                    writer.write(chunk)
                sha256 = writer.commit()
        captured = Captured(
            status=response.status,
            headers=recorded(response.headers),
            media_type=media_type,
            charset=charset,
            sha256=sha256,
            bytes=response.size,
            is_page=page,
            title=found.title if found else "",
            refs=tuple(found.refs) if found else (),
        )
        return Fetched(captured, browser)


def _cap(url: str, fetch: Fetch, content_type: str, head: bytes) -> int:
    if fetch.purpose == "sitemap":
        return LARGEST_SITEMAP
    media_type = media_type_of(content_type, head, url, fetch.purpose)
    largest = fetch.options.max_file_bytes
    return min(largest, LARGEST_PAGE) if needs_survey(media_type) else largest


def _without_body(response: Response, url: str) -> Redirected | Failed | None:
    """The outcome of any response but a whole 2xx body."""
    status = response.status
    if status in _REDIRECTS and (location := response.header("location")):
        target = redirect_target(location, url)
        if target and len(target) <= LONGEST_URL:
            return Redirected(status=status, target=target)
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
