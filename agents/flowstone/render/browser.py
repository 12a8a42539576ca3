"""One browser, with a context for each crawl and reusable tabs.

Only changes travel, so that neither side overwrites a newer cookie with its stale copy.
"""

import asyncio
import contextlib
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from playwright import async_api as playwright

from flowstone.events.work import Fetch
from flowstone.render import stealth
from flowstone.render.launch import CLOSE_SECONDS, START_SECONDS, Launch, only_through
from flowstone.render.proxy import GuardingProxy, login
from flowstone.render.tab import Tab
from flowstone.storage.sessions import Session
from flowstone.web.cookies import Cookie, Jar
from flowstone.web.guard import Guard
from flowstone.web.proxies import Rotation

_State = dict[tuple[str, str, str], Cookie]

PAGES_FOR_A_TAB = 50
PAGES_FOR_A_BROWSER = 1000
TAB_SECONDS = 20.0  # to open or close one, which is slow on a busy machine


class Context:
    def __init__(self, context: playwright.BrowserContext, proxy: GuardingProxy | None) -> None:
        self.playwright = context
        self.proxy = proxy
        self._in_jar: _State = {}
        self._in_browser: _State = {}
        self._turn = asyncio.Lock()

    async def load_cookies(self, jar: Jar) -> None:
        async with self._turn:
            before, self._in_jar = self._in_jar, _state(jar.all())
            for cookie in _changes(before, self._in_jar):
                # One at a time, as Chromium rejects a whole list for one cookie that it dislikes.
                with contextlib.suppress(playwright.Error):
                    await self.playwright.add_cookies([_for_browser(cookie)])
                    _apply(self._in_browser, cookie)

    async def save_cookies(self, jar: Jar) -> None:
        async with self._turn:
            now = _state([_from_browser(cookie) for cookie in await self.playwright.cookies()])
            changes = _changes(self._in_browser, now)
            self._in_browser = now
            jar.add(changes)
            for cookie in changes:
                _apply(self._in_jar, cookie)


def _state(cookies: list[Cookie]) -> _State:
    return {_key(cookie): cookie for cookie in cookies}


def _key(cookie: Cookie) -> tuple[str, str, str]:
    return cookie.domain, cookie.path, cookie.name


def _changes(before: _State, after: _State) -> list[Cookie]:
    """A removal is a cookie that expired long ago."""
    changed = [
        cookie for key, cookie in after.items() if key not in before or before[key].value != cookie.value
    ]
    return changed + [cookie._replace(expires=1) for key, cookie in before.items() if key not in after]


def _apply(state: _State, cookie: Cookie) -> None:
    if cookie.expires == 1:
        state.pop(_key(cookie), None)
    else:
        state[_key(cookie)] = cookie


def _for_browser(cookie: Cookie) -> Any:
    fields = cookie._asdict()
    return {"httpOnly": fields.pop("http_only"), **fields, "expires": cookie.expires or -1}


def _from_browser(cookie: playwright.Cookie) -> Cookie:
    return Cookie(
        name=cookie["name"],
        value=cookie["value"],
        domain=cookie["domain"],
        path=cookie["path"],
        expires=max(int(cookie["expires"]), 0),
        secure=cookie["secure"],
        http_only=cookie["httpOnly"],
    )


class _Identity(NamedTuple):
    """Tabs are shared only between pages that agree on all of these."""

    crawl_id: str
    allow_private: bool
    user_agent: str | None
    session: tuple[str, str] | None


class Loan(NamedTuple):
    tab: Tab
    page: playwright.Page
    context: Context
    identity: _Identity


class Browser:
    """Starts opening at once. The caller awaits `opened`, and holds at most `tabs` tabs."""

    _chromium: playwright.Browser

    def __init__(self, guard: Guard, tabs: int, executable: str, is_stealthy: bool, cdp: str | None) -> None:
        self.users = 0
        self.has_failed = False
        self.launch = Launch()
        self._guard = guard
        self._most_tabs = tabs
        self._is_stealthy = is_stealthy
        self._is_remote = cdp is not None
        self._dead_end = GuardingProxy(guard, "nothing")  # for what Chromium asks on its own account
        self._rotation = Rotation()
        self._contexts: dict[_Identity, Context] = {}
        self._loans: list[Loan] = []
        self._idle: list[Loan] = []
        self._crashed: set[playwright.Page] = set()
        self._pages_left = PAGES_FOR_A_BROWSER
        self._turn = asyncio.Lock()
        # A task of its own: a page cancelled halfway through the start would orphan the processes.
        self.opened = asyncio.create_task(self._open(executable, cdp))

    @property
    def is_spent(self) -> bool:
        return self.has_failed or self._pages_left <= 0

    async def take(self, fetch: Fetch, session: Session | None) -> Loan:
        named = (session.name, session.revision) if session else None
        identity = _Identity(fetch.crawl_id, fetch.allow_private, fetch.options.user_agent, named)
        self._pages_left -= 1
        async with self._turn:
            while dead := next((each for each in self._idle if each.page in self._crashed), None):
                self._idle.remove(dead)
                await self._drop(dead)
            if loan := next((each for each in self._idle if each.identity == identity), None):
                self._idle.remove(loan)
                return loan
            try:
                async with asyncio.timeout(TAB_SECONDS):
                    return await self._new_tab(identity, session)
            except BaseException:
                self.has_failed = True  # a half-made tab can be closed only with its browser
                raise

    async def give_back(self, loan: Loan, reusable: bool, is_awaited: bool) -> None:
        """`is_awaited` says that another page of its crawl is waiting for a tab."""
        try:
            if reusable and loan.tab.pages < PAGES_FOR_A_TAB:
                with contextlib.suppress(Exception):
                    if not (is_awaited and loan.tab.is_calm):  # Parking costs as much as a small page.
                        await asyncio.wait_for(loan.tab.park(), CLOSE_SECONDS)
                    self._idle.append(loan)
        finally:
            if loan not in self._idle:
                await self._drop(loan)

    async def close(self) -> None:
        await asyncio.gather(self.opened, return_exceptions=True)
        await self.launch.end()
        for proxy in filter(None, [self._dead_end, *(each.proxy for each in self._contexts.values())]):
            await proxy.close()

    async def _open(self, executable: str, cdp: str | None) -> None:
        try:
            async with asyncio.timeout(START_SECONDS + CLOSE_SECONDS):
                if cdp:
                    self._chromium = await self.launch.join(cdp)
                else:
                    proxy = await self._dead_end.open()
                    self._chromium = await self.launch.start(executable, proxy, self._is_stealthy)
        except BaseException:
            self.has_failed = True
            raise
        self._chromium.on("disconnected", lambda _: setattr(self, "has_failed", True))

    async def _new_tab(self, identity: _Identity, session: Session | None) -> Loan:
        if self._idle and len(self._loans) >= self._most_tabs:
            await self._drop(self._idle.pop(0))
        for unused in self._contexts.keys() - {identity, *(loan.identity for loan in self._loans)}:
            context = self._contexts[unused]
            await context.playwright.close()
            if context.proxy:
                await context.proxy.close()
            del self._contexts[unused]
        if identity not in self._contexts:
            self._contexts[identity] = await self._new_context(identity, session)
        context = self._contexts[identity]
        tab = await Tab.open(context.playwright, session.headers_for if session and session.headers else None)
        page = context.playwright.pages[-1]
        if self._is_stealthy and not identity.user_agent:
            devtools = await context.playwright.new_cdp_session(page)
            await devtools.send("Emulation.setUserAgentOverride", stealth.OVERRIDE)
        loan = Loan(tab, page, context, identity)
        self._loans.append(loan)
        page.on("crash", lambda _: self._crashed.add(page))
        return loan

    async def _drop(self, loan: Loan) -> None:
        self._loans.remove(loan)
        try:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(loan.tab.close(), TAB_SECONDS)
        finally:
            self.has_failed |= not loan.page.is_closed()  # closing hides that the driver has died

    async def _new_context(self, identity: _Identity, session: Session | None) -> Context:
        proxies = session.proxies if session else ()
        options: dict[str, Any] = {"accept_downloads": False, "user_agent": identity.user_agent}
        options |= {"no_viewport": True} if self._is_stealthy else {"service_workers": "block"}
        if session and session.origins:  # its cookies come by way of the jar
            options["storage_state"] = {"cookies": [], "origins": list(session.origins)}
        guarding = None
        if not self._is_remote:
            guarding = GuardingProxy(self._guard, "private" if identity.allow_private else "public", proxies)
            options["proxy"] = only_through(await guarding.open())
            options["user_agent"] = identity.user_agent or stealth.USER_AGENT
        elif proxies:  # a remote browser cannot reach our loopback
            options["proxy"] = _for_chromium(self._rotation.order(proxies)[0])
        try:
            context = await self._chromium.new_context(**options)
            if self._is_stealthy:
                await context.add_init_script(stealth.SCRIPT)
        except BaseException:
            if guarding:
                await guarding.close()
            raise
        return Context(context, guarding)


def _for_chromium(url: str) -> playwright.ProxySettings:
    proxy = urlsplit(url)
    settings = only_through(f"{proxy.scheme.removesuffix('h')}://{proxy.netloc.rpartition('@')[2]}")
    if proxy.username:
        settings["username"], settings["password"] = login(proxy)
    return settings
