"""A crawl's browser context, whose cookies are kept level with the fetcher's jar.

Only changes travel, so that neither side overwrites a newer cookie with its stale copy.
"""

import asyncio
import contextlib
from typing import Any

from playwright import async_api as playwright

from flowstone.render.proxy import GuardingProxy
from flowstone.web.cookies import Cookie, Jar

_State = dict[tuple[str, str, str], Cookie]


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
