"""Tells a login that has ended from one page that the login never opened.

A demand for a login is only a suspicion. It is confirmed when a page that was captured earlier makes
the same demand now.
"""

import re
import urllib.parse
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from flowstone.content.parse import parse_page
from flowstone.events.errors import FlowstoneError
from flowstone.events.work import Failed, Fetch
from flowstone.storage.sessions import Session
from flowstone.urls.identity import is_logout, site_of, split, url_key, without_fragment
from flowstone.web.challenges import readable

MAX_CRAWLS = 256
MAX_WITNESSES = 3  # the first page captured, and the latest

_ENTER = r"(?:(?:log|sign)[-_ ]?(?:in|on)|anmeld(?:en|ung)|connexion|iniciar[-_ ]sesi[oó]n)"
_LOGIN_URL = re.compile(
    rf"//(?:login|signin|sso|auth)\.|[/?&=:](?:(?:wp|user|account|member|service|do)[-_]?)?"
    rf"(?:{_ENTER}(?:[-_]?(?:page|form|required))?|sso|saml2?|auth|authorize|authenticate|sessions?/new)"
    r"(?:\.\w{2,6})?(?:[/?&=;]|$)",
    re.IGNORECASE,
)
_LOGIN_WORDS = re.compile(rf"\b{_ENTER}\b|authenticat|session (?:has )?expired|ログイン|登录", re.IGNORECASE)
_PASSWORD = re.compile(rb"""type\s*=\s*["']?password""", re.IGNORECASE)


class Answer(NamedTuple):
    """What matters here of a response. `status` is 0 where there was none."""

    url: str
    status: int
    target: str | None = None  # of a redirect
    html: bytes = b""


def demand_of(answer: Answer) -> str | None:
    """How the answer asks for a login, if it does. A login page that was asked for by name does not."""
    if _is_login_url(answer.url):
        return None
    if answer.status == 401:
        return "answers HTTP 401"
    if answer.target:
        return "redirects to a login page" if _is_login_url(answer.target) else None
    return "shows a login form" if answer.status in (200, 403) and _is_login_form(answer) else None


def _is_login_url(url: str) -> bool:
    parts = split(url)
    # The value of "?next=/login" says nothing about this page.
    query = "&".join(pair for pair in urllib.parse.unquote(parts.query).split("&") if "/" not in pair)
    return _LOGIN_URL.search(f"//{parts.host}{parts.path}?{query}") is not None


def _is_login_form(answer: Answer) -> bool:
    """Not a page with a login box at its side, nor a form that changes the password."""
    if not _PASSWORD.search(answer.html):
        return False
    try:
        document = parse_page(answer.html, None, "text/html")
    except FlowstoneError:
        return False
    links = [link.attr("href") or "" for link in document.select("a[href]")]
    if len(document.select("input[type=password i]")) != 1:
        return False
    if any(is_logout(f"https://host/{link}") for link in links):
        return False
    size = len(readable(document, 3000))
    if any(_LOGIN_WORDS.search(heading.text) for heading in document.select("title, h1")):
        return size <= 3000
    return size < 300 and len(links) < 4


class Logins:
    """Remembers a few captured pages of each crawl, to ask for again."""

    def __init__(self) -> None:
        self._captured: dict[str, list[str]] = {}

    def captured(self, fetch: Fetch, url: str) -> None:
        pages = self._captured.pop(fetch.crawl_id, [])
        self._captured[fetch.crawl_id] = pages
        if url not in pages and not _is_login_url(url):
            pages.append(url)
            del pages[1 : 1 - MAX_WITNESSES]
        if len(self._captured) > MAX_CRAWLS:
            del self._captured[next(iter(self._captured))]

    async def judge(
        self, fetch: Fetch, session: Session, answer: Answer, ask: Callable[[str], Awaitable[Answer]]
    ) -> Failed | None:
        """None unless the answer is a login wall."""
        url, referrer = answer.url, fetch.referrer and without_fragment(fetch.referrer)
        if referrer and site_of(referrer) != site_of(url):
            return None
        recent = [page for page in reversed(self._captured.get(fetch.crawl_id, ())) if page != url]
        demand = demand_of(answer)
        if demand is None:
            # Some sites send a stranger to their front page, or to a login page under any name.
            is_moved = answer.target and url_key(answer.target) != url_key(url) and not _is_login_url(url)
            if is_moved and recent and _same_target(answer, await ask(recent[0])):
                return _lost(session, answer, "redirects elsewhere, as does a page captured before")
            return None
        if referrer is None and fetch.purpose == "page":  # a seed
            return _lost(session, answer, demand)
        is_sure = True
        for page in dict.fromkeys([referrer, *recent] if referrer else recent):
            again = await ask(page)
            if demand_of(again) or (page in recent and again.target == url):
                return _lost(session, answer, demand)
            is_sure &= 0 < again.status < 500 and again.status != 429
        reason = f"{demand}: the session {session.name!r} does not open it"
        return Failed(reason=reason, retry=not is_sure, status=answer.status)


def _same_target(one: Answer, other: Answer) -> bool:
    return bool(one.target and other.target and split(one.target)[:3] == split(other.target)[:3])


def _lost(session: Session, answer: Answer, demand: str) -> Failed:
    parts = split(answer.url)
    domains = (f".{cookie['domain'].lstrip('.')}" for cookie in session.cookies)
    is_covered = session.headers_for(answer.url) or f".{parts.hostname}".endswith(tuple(domains))
    fault = "is not logged in" if is_covered else f"has no cookie or header for {parts.origin}"
    reason = (
        f"The session {session.name!r} {fault}: {answer.url[:200]} {demand}. "
        f"Log in again and run `flowstone session add {session.name}`."
    )
    return Failed(reason=reason, retry=False, status=answer.status, block="session")
