"""Turns a URL that needs a browser into an outcome.

A served page that cannot be rendered is kept as served under "auto", and fails under "always".
"""

import asyncio
import logging

from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.work import Captured, Failed, Outcome, Redirected, Render
from flowstone.fetch.fetcher import Fetcher
from flowstone.fetch.guard import Guard
from flowstone.render import outcomes
from flowstone.render.pool import Pool, Unavailable
from flowstone.render.results import Received, Rendered, Unreadable
from flowstone.sanitize.parse import parse_page
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyError, BodyStore

LONGEST_WAIT = 15.0  # for a page to settle; a shorter `timeout` option lowers it

log = logging.getLogger(__name__)


class Renderer:
    """It shares the fetcher's cookies and sessions."""

    def __init__(
        self, settings: Settings, bodies: BodyStore, guard: Guard, fetcher: Fetcher, tabs: int = 4
    ) -> None:
        self.pool = Pool(settings, guard, fetcher.cookies, tabs)
        self._bodies = bodies
        self._sessions = fetcher.sessions
        self._hints: set[str] = set()

    async def render(self, job: Render) -> Outcome:
        """Raises only OutageError."""
        fallback = job.served if job.fetch.options.render == "auto" else None
        try:
            result = await self._in_browser(job)
            if isinstance(result, Rendered | Received):
                result = await asyncio.to_thread(outcomes.outcome_of, job, result, self._bodies)
        except BodyError as error:
            return Failed(reason=str(error), retry=True)
        except Unavailable as error:
            if str(error) not in self._hints:
                self._hints.add(str(error))
                log.warning("%s", error)
            return fallback or Failed(reason=str(error), retry=False)
        except OutageError:
            raise
        except (Unreadable, FlowstoneError) as error:
            result = Failed(reason=str(error), retry=False)
        if isinstance(result, Failed) and fallback and not result.wall:
            log.warning("%r is kept as served: %s.", job.fetch.url, result.reason)
            return fallback
        return result

    async def close(self) -> None:
        await self.pool.close()

    async def _in_browser(self, job: Render) -> Rendered | Received | Outcome:
        fetch = job.fetch
        try:
            session = self._sessions.for_fetch(fetch)
        except OutageError:
            raise
        except FlowstoneError as error:
            return Failed(reason=str(error), retry=False, wall="session")
        stored = await asyncio.to_thread(self._stored, job.served) if job.served else None
        seconds = min(fetch.options.timeout, LONGEST_WAIT)
        for _ in range(2):  # the crash may have been another page's doing
            try:
                async with self.pool.tab(fetch, session, seconds) as tab:
                    result: Rendered | Received | Redirected = await tab.render(fetch.url, stored, seconds)
                return result
            except (Unavailable, Unreadable):
                raise
            except Exception:  # Playwright raises a bare Exception when its driver dies
                log.debug("The browser failed on %r.", fetch.url, exc_info=True)
        return Failed(reason="the browser failed on this page", retry=True)

    def _stored(self, served: Captured) -> tuple[bytes, str]:
        body = self._bodies.get(served.sha256)
        charset = served.charset
        if served.media_type == "text/html":  # the browser must read the same text as the parser
            charset = parse_page(body, charset).encoding
        return body, served.media_type + (f"; charset={charset}" if charset else "")
