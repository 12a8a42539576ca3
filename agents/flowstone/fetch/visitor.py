"""Visits URLs one by one with a crawl's fetcher, browser and politeness, but with no frontier and no log."""

import asyncio
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Self, get_args

import msgspec
from msgspec.structs import replace

from flowstone.events.errors import InputError
from flowstone.events.facts import TIERS, Tier
from flowstone.events.seed import Options
from flowstone.events.work import Captured, Failed, Fetch, Listed, Outcome, Redirected, Render
from flowstone.fetch import TierChoice
from flowstone.fetch.page import FetchError, Headers, Page
from flowstone.render.renderer import Renderer
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.storage.sessions import SessionStore
from flowstone.urls.identity import is_logout, page_url, seed_url, split
from flowstone.web.fetcher import Fetcher
from flowstone.web.guard import Guard, Refusal, endpoint, kind_of
from flowstone.web.pace import MAX_BACKOFF, Pace, retry_delay
from flowstone.web.robots import Robots

MAX_REDIRECTS = 20
MAX_BODY = 256 << 20  # it is held in memory
ROBOTS_SECONDS = 3600


class Visitor:
    """`async with Visitor() as visitor: await visitor.visit(url)`. Visits share cookies and one browser.

    tier: "auto" renders a page whose scripts may matter, and climbs when blocked. Others do as named.
    allow_private: None lets only a URL that is itself private reach private addresses.
    """

    def __init__(
        self,
        tier: TierChoice = "auto",
        *,
        session: str | None = None,
        timeout: float = 30,
        allow_private: bool | None = None,
        robots: bool = True,
        retries: int = 2,
        delay: float = 0,
        user_agent: str | None = None,
        settings: Settings | None = None,
        guard: Guard | None = None,
    ) -> None:
        given = {"session": session, "timeout": timeout, "no_robots": not robots, "retries": retries}
        given |= {"delay": delay, "user_agent": user_agent, "max_file_bytes": MAX_BODY, "no_assets": True}
        try:
            self._options = msgspec.convert(given, Options)
        except msgspec.ValidationError as error:
            raise InputError(f"Bad argument: {str(error).replace('$.', '')}.") from None
        self._tier = _checked(tier)
        self._allow_private = allow_private
        self._guard = guard or Guard()
        settings = settings or Settings.load()
        sessions = SessionStore(Storage(settings.storage))
        if session:
            sessions.get(session)
        self._folder = tempfile.TemporaryDirectory(prefix="flowstone-")
        self._bodies = BodyStore(Storage(self._folder.name))
        self._fetcher = Fetcher(self._bodies, self._guard)
        self._fetcher.sessions = sessions
        self._renderer = Renderer(settings, self._bodies, self._guard, self._fetcher)
        self._robots: dict[str, tuple[float, Robots]] = {}  # by origin, like the next two
        self._paces: dict[str, Pace] = defaultdict(Pace)
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._visits = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        with self._folder:
            await self._renderer.close()
            await self._fetcher.close()

    async def visit(self, url: str, tier: TierChoice | None = None, linked_from: Page | None = None) -> Page:
        """Raises FetchError. With `linked_from`, a public page cannot lead to a private address."""
        url, choice = page_url(seed_url(url)), _checked(tier or self._tier)
        lease = Fetch(
            id="visit",
            crawl_id="visitor",
            at=0,
            site="",
            key=url,
            url=url,
            purpose="page",
            attempt=1,
            deadline=float("inf"),
            options=replace(
                self._options,
                render="auto" if choice == "auto" else "never" if choice == "http" else "always",
            ),
            referrer=linked_from.url if linked_from else None,
            allow_private=linked_from.private if linked_from else await self._may_be_private(url),
            tier="http" if choice == "auto" else choice,
        )
        self._visits += 1
        try:
            return await self._follow(lease)
        finally:
            self._visits -= 1
            if not self._visits:
                shutil.rmtree(Path(self._folder.name, "bodies"), ignore_errors=True)

    async def _may_be_private(self, url: str) -> bool:
        try:
            addresses = await self._guard.addresses(*endpoint(url), allow_private=True)
        except Refusal as refusal:
            raise FetchError(url, str(refusal)) from None
        is_private = all(kind_of(address) == "private" for address in addresses)
        if is_private and self._allow_private is False:
            raise FetchError(url, "it is a private address, and those are not allowed")
        return is_private or bool(self._allow_private)

    async def _follow(self, lease: Fetch) -> Page:
        first = lease.url
        for _ in range(MAX_REDIRECTS + 1):
            if lease.options.session and is_logout(lease.url):
                raise FetchError(lease.url, "it would end the session")
            if not lease.options.no_robots and not (await self._robots_of(lease)).allows(lease.url):
                raise FetchError(lease.url, "robots.txt forbids it")
            outcome, lease = await self._persist(lease)
            if isinstance(outcome, Failed):
                raise FetchError(
                    lease.url,
                    outcome.reason,
                    outcome.status,
                    outcome.retry or outcome.curable or bool(outcome.block),
                )
            if isinstance(outcome, Captured):
                return await asyncio.to_thread(self._page, lease, outcome)
            assert isinstance(outcome, Redirected)
            if self._allow_private is False:  # the browser's guard refuses too, but cannot say why
                await self._may_be_private(outcome.target)
            lease = replace(lease, url=outcome.target)
        raise FetchError(first, f"it redirects more than {MAX_REDIRECTS} times")

    async def _robots_of(self, lease: Fetch) -> Robots:
        origin = split(lease.url).origin
        until, robots = self._robots.get(origin, (0.0, None))
        if robots and time.monotonic() < until:
            return robots
        outcome, _ = await self._persist(replace(lease, url=f"{origin}/robots.txt", purpose="robots"))
        if isinstance(outcome, Failed) and not (outcome.block and (outcome.status or 0) < 500):
            cause = f"its robots.txt cannot be read ({outcome.reason})" if outcome.status else outcome.reason
            raise FetchError(lease.url, cause, outcome.status, is_curable=True)
        robots = Robots(outcome.text if isinstance(outcome, Listed) else "", lease.options.user_agent)
        self._robots[origin] = time.monotonic() + ROBOTS_SECONDS, robots
        return robots

    async def _persist(self, lease: Fetch) -> tuple[Outcome, Fetch]:
        """Tries again after a passing fault, and a tier higher at a bot challenge."""
        errors, block = 0, None
        # Many hosts answer 403 for any file that they lack, robots.txt among them.
        blocks = ("challenge",) if lease.purpose == "robots" else ("challenge", "forbidden")
        while isinstance(outcome := await self._ask(lease), Failed):
            if outcome.block in blocks and lease.options.render == "auto" and lease.tier != TIERS[-1]:
                block, lease = outcome, replace(lease, tier=TIERS[TIERS.index(lease.tier) + 1])
            elif outcome.retry and errors < lease.options.retries and not outcome.block:
                errors += 1
                if (wait := outcome.retry_after or retry_delay(errors, lease.url)) > MAX_BACKOFF:
                    return replace(outcome, reason=f"{outcome.reason}; try again in {wait:,.0f} s"), lease
                self._paces[split(lease.url).origin].not_before = time.monotonic() + wait
            else:  # where the browser could not even try, the bot challenge is the cause
                has_tried = outcome.status or outcome.block or outcome.curable
                return (block if block and not has_tried else outcome), lease
        return outcome, lease

    async def _ask(self, lease: Fetch) -> Outcome:
        await self._wait_turn(split(lease.url).origin)
        served = None
        if lease.tier == "http":
            outcome, needs_browser = await self._fetcher.fetch(lease)
            if not (isinstance(outcome, Captured) and (needs_browser or outcome.template)):
                return outcome
            served = outcome
        job = Render(id=lease.id, crawl_id=lease.crawl_id, at=0, fetch=lease, served=served)
        return await self._renderer.render(job)

    async def _wait_turn(self, origin: str) -> None:
        _, robots = self._robots.get(origin, (0.0, None))
        pace, delay = self._paces[origin], max(self._options.delay or 0, robots.delay if robots else 0)
        async with self._turns[origin]:
            await asyncio.sleep(max(0, pace.ready_at(delay) - time.monotonic()))
            if robots or self._options.no_robots:  # reading robots.txt does not delay the first page
                pace.last_request = time.monotonic()

    def _page(self, lease: Fetch, captured: Captured) -> Page:
        dom = None if captured.static else captured.rendered_sha256
        tier: Tier = "browser" if dom and lease.tier == "http" else lease.tier
        return Page(
            url=lease.url,
            body=self._bodies.get(captured.sha256),
            media_type=captured.media_type,
            charset=captured.charset,
            status=captured.status,
            headers=Headers(captured.headers),
            rendered=self._bodies.get(dom) if dom else None,
            tier=tier,
            unrendered=captured.unrendered,
            private=lease.allow_private,
        )


def _checked(tier: TierChoice) -> TierChoice:
    if tier not in get_args(TierChoice):
        raise InputError(f"There is no tier {tier!r}. Choose from {', '.join(get_args(TierChoice))}.")
    return tier
