"""Visits URLs one by one with a crawl's fetcher, browser and politeness, but with no frontier and no log."""

import asyncio
import math
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from flowstone.events.errors import InputError
from flowstone.events.facts import Request, Tier
from flowstone.events.seed import Options
from flowstone.events.work import Captured, Failed, Fetch, Listed, Outcome, Redirected, Render
from flowstone.fetch import TierChoice
from flowstone.fetch.page import FetchError, Headers, Page
from flowstone.render.renderer import Renderer
from flowstone.settings import Settings
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.storage.sessions import SessionStore
from flowstone.urls import requests
from flowstone.urls.identity import is_logout, page_url, seed_url, split
from flowstone.web import retries, tiers
from flowstone.web.fetcher import Fetcher
from flowstone.web.guard import Guard, Refusal, endpoint, kind_of
from flowstone.web.pace import MAX_BACKOFF, Pace
from flowstone.web.robots import Robots, is_absent

if TYPE_CHECKING:
    from flowstone.extract.guide import Script
    from flowstone.extract.rules.rule import Rule

MAX_BODY = 256 << 20  # it is held in memory
HOST_SECONDS = 3600  # for which a host's robots.txt and bot challenges are remembered

T = TypeVar("T")


@dataclass
class _Host:
    pace: Pace = field(default_factory=Pace)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    robots: dict[str, Robots] = field(default_factory=dict)  # by origin
    blocks: Counter[str] = field(default_factory=Counter)
    refusal: Failed | None = None  # the last
    expires: float = 0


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
            self._options = msgspec.convert(given | {"no_archive": True}, Options)
        except msgspec.ValidationError as error:
            raise InputError(f"Bad argument: {str(error).replace('$.', '')}.") from None
        self._tier = _checked(tier)
        self._allow_private = allow_private
        self._guard = guard or Guard()
        self.settings = settings = settings or Settings.load()
        sessions = SessionStore(settings.files())
        if session:
            sessions.get(session)
        self._folder = tempfile.TemporaryDirectory(prefix="flowstone-")
        self._bodies = BodyStore(Storage(self._folder.name))
        self._fetcher = Fetcher(self._bodies, self._guard)
        self._fetcher.sessions, self._fetcher.quotes_errors = sessions, True
        self._renderer = Renderer(settings, self._bodies, self._guard, self._fetcher)
        self._hosts: dict[str, _Host] = {}
        self._visits = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        with self._folder:
            await self._renderer.close()
            await self._fetcher.close()

    async def visit(
        self,
        url: str,
        tier: TierChoice | None = None,
        linked_from: Page | None = None,
        *,
        rules: "Sequence[Rule]" = (),
        request: Request | None = None,
    ) -> Page:
        """Raises FetchError. With `linked_from`, a public page cannot lead to a private address.

        `rules` may act on the page, and take the JSON that it fetches. `request` is one of theirs.
        """
        url, choice = requests.identity(page_url(seed_url(url)), request), _checked(tier or self._tier)
        lease = Fetch(
            id="visit",
            crawl_id="visitor",
            at=0,
            site="",
            key=url,
            url=url,
            purpose="page",
            attempt=1,
            deadline=math.inf,
            options=replace(
                self._options,
                render="auto" if choice == "auto" else "never" if choice == "http" else "always",
            ),
            referrer=linked_from.url if linked_from else None,
            allow_private=linked_from.private if linked_from else await self._may_be_private(url),
            tier="http" if choice == "auto" or (request and request.is_special) else choice,
            request=request,
        )
        self._visits += 1
        try:
            return await self._follow(lease, rules)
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

    async def _follow(self, lease: Fetch, rules: "Sequence[Rule]") -> Page:
        first = lease.url
        for _ in range(retries.MAX_REDIRECTS + 1):
            if lease.options.session and is_logout(lease.url):
                raise FetchError(lease.url, "it would end the session")
            if not lease.options.no_robots and not (await self._robots_of(lease)).allows(
                requests.target_of(lease.url)
            ):
                raise FetchError(lease.url, "robots.txt forbids it")
            script = None
            if rules:
                from flowstone.extract.guide import script_of

                script = script_of(rules, lease.url, lease.request)
            outcome, lease = await self._persist(lease, script)
            if isinstance(outcome, Failed):
                is_curable = retries.is_curable(outcome) or bool(outcome.block)
                raise FetchError(lease.url, outcome.reason, outcome.status, is_curable, outcome.quote)
            if isinstance(outcome, Captured):
                return await asyncio.to_thread(self._page, lease, outcome)
            assert isinstance(outcome, Redirected)
            if self._allow_private is False:  # the browser's guard refuses too, but cannot say why
                await self._may_be_private(outcome.target)
            request = requests.redirected(lease.request, lease.url, outcome.status, outcome.target)
            lease = replace(lease, url=requests.identity(outcome.target, request), request=request)
        raise FetchError(first, f"it redirects more than {retries.MAX_REDIRECTS} times")

    def _host(self, url: str) -> _Host:
        host = self._hosts.setdefault(split(url).host, _Host())
        if time.monotonic() > host.expires:
            host.robots, host.blocks, host.expires = {}, Counter(), time.monotonic() + HOST_SECONDS
        return host

    async def _robots_of(self, lease: Fetch) -> Robots:
        origin, known = split(lease.url).origin, self._host(lease.url).robots
        if origin not in known:
            outcome, _ = await self._persist(
                replace(lease, url=f"{origin}/robots.txt", purpose="robots", request=None)
            )
            if isinstance(outcome, Failed) and not is_absent(outcome):
                why = (
                    f"its robots.txt cannot be read ({outcome.reason})" if outcome.status else outcome.reason
                )
                raise FetchError(lease.url, why, outcome.status, is_curable=True)
            known[origin] = Robots(
                outcome.text if isinstance(outcome, Listed) else "", lease.options.user_agent
            )
        return known[origin]

    async def _persist(self, lease: Fetch, script: "Script | None" = None) -> tuple[Outcome, Fetch]:
        """Tries again after a passing fault, and a tier higher at a bot challenge."""
        host, errors, block = self._host(lease.url), 0, None
        may_climb, is_minor = lease.options.render == "auto", lease.purpose == "robots"
        may_climb &= not (lease.request and lease.request.is_special)
        if may_climb:
            lease = replace(lease, tier=tiers.first(host.blocks, lease.tier))
        deadline = math.inf
        while isinstance(outcome := await self._ask(lease, host, deadline, script), Failed):
            if met := tiers.block_behind(outcome, block):
                if not (may_climb and (tier := tiers.above(host.blocks, lease.tier, met, is_minor))):
                    host.blocks["lost"] += may_climb and not is_minor
                    return met, lease
                block, lease = met, replace(lease, tier=tier)
            elif (errors := errors + 1) <= retries.allowed(outcome, lease.options.retries):
                deadline = min(deadline, time.monotonic() + MAX_BACKOFF)
                await asyncio.sleep(retries.delay(outcome, errors, lease.url))
            else:
                return outcome, lease
        host.blocks[lease.tier] += bool(block)
        return outcome, lease

    async def _ask(self, lease: Fetch, host: _Host, deadline: float, script: "Script | None") -> Outcome:
        """A crawl sits out any pause. Here a caller is waiting, so one that ends after `deadline` fails."""
        robots = host.robots.get(split(lease.url).origin)
        delay = max(lease.options.delay or 0, robots.delay if robots else 0)
        async with host.turn:
            now, resumes = time.monotonic(), host.pace.not_before
            if host.refusal and resumes > max(now, min(deadline, now + MAX_BACKOFF)):
                reason = f"{host.refusal.reason}; try again in {resumes - now:,.0f} s"
                return Failed(reason=reason, retry=False, status=host.refusal.status, curable=True)
            await asyncio.sleep(max(0, host.pace.ready_at(delay) - now))
            released_at = time.monotonic()
            if lease.purpose != "robots":  # which does not delay the first page
                host.pace.requested(released_at)
        outcome = await self._request(lease, script)
        if isinstance(outcome, Failed) and retries.is_refusal(outcome):
            host.refusal = outcome
            host.pace.refused(outcome.retry_after, released_at, time.monotonic())
        else:
            host.pace.served(released_at, time.monotonic())
        return outcome

    async def _request(self, lease: Fetch, script: "Script | None") -> Outcome:
        served = None
        if lease.tier == "http":
            outcome, needs_browser = await self._fetcher.fetch(lease)
            needs_browser |= bool(
                script and script.actions and isinstance(outcome, Captured) and outcome.is_page
            )
            if not (isinstance(outcome, Captured) and (needs_browser or outcome.template)):
                return outcome
            served = outcome
        job = Render(id=lease.id, crawl_id=lease.crawl_id, at=0, fetch=lease, served=served)
        return await self._renderer.render(job, script)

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
            damage=captured.damage,
            request=lease.request,
            data=[
                self._page(replace(lease, url=url, request=None), each) for url, each in captured.data.items()
            ],
        )


class BlockingVisitor:
    """A Visitor for code that blocks. Use it in a `with`."""

    def __init__(self, visitor: Visitor) -> None:
        self._visitor, self._runner = visitor, asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        def close() -> None:
            with self._runner:
                self._runner.run(self._visitor.close())

        _outside_loop(close)

    def visit(
        self,
        url: str,
        linked_from: Page | None = None,
        rules: "Sequence[Rule]" = (),
        request: Request | None = None,
    ) -> Page:
        return _outside_loop(
            lambda: self._runner.run(
                self._visitor.visit(url, linked_from=linked_from, rules=rules, request=request)
            )
        )


def _outside_loop(job: Callable[[], T]) -> T:
    """A notebook's thread runs a loop already, and cannot enter a second."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(job).result()
    return job()


def _checked(tier: TierChoice) -> TierChoice:
    if tier not in get_args(TierChoice):
        raise InputError(f"There is no tier {tier!r}. Choose from {', '.join(get_args(TierChoice))}.")
    return tier
