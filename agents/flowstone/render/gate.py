"""Answers the requests that Chromium pauses for one tab.

Playwright's own routing would turn the HTTP cache off, and fetch a site's scripts for every page.
"""

import base64
import contextlib
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

from playwright import async_api as playwright

from flowstone.events.work import Redirected
from flowstone.render.results import Received, Unreadable
from flowstone.sanitize.links import is_page
from flowstone.urls.identity import MAX_URL, is_logout, resolve, site_of, without_fragment
from flowstone.web.challenges import block_of
from flowstone.web.fetcher import MAX_PAGE, REDIRECTS

_HOSTS = """
    2mdn.net adform.net adnxs.com adroll.com ads-twitter.com ads.linkedin.com adsafeprotected.com adsrvr.org
    amazon-adsystem.com analytics.tiktok.com api.amplitude.com api.mixpanel.com bat.bing.com carbonads.com
    casalemedia.com chartbeat.com clarity.ms cloudflareinsights.com connect.facebook.net crazyegg.com
    criteo.com criteo.net demdex.net doubleclick.net doubleverify.com fullstory.com google-analytics.com
    googleadservices.com googlesyndication.com googletagmanager.com googletagservices.com heapanalytics.com
    hm.baidu.com hotjar.com hs-analytics.net mc.yandex.ru moatads.com mouseflow.com nr-data.net omtrdc.net
    openx.net outbrain.com pubmatic.com quantserve.com rubiconproject.com scorecardresearch.com
    snap.licdn.com statcounter.com stats.wp.com taboola.com
"""
_SUFFIXES = tuple(f".{host}" for host in _HOSTS.split())
_LOGOUT_HINTS = ("out", "off", "session", "ausloggen", "abmeld", "connexion", "sesion")

# Only a request that matches one of these is paused, which takes time; `is_blocked` then decides.
GLOBS = [f"*{host}*" for host in _HOSTS.split()] + [
    f"*{spelling}*" for word in _LOGOUT_HINTS for spelling in (word, word.title(), word.upper())
]

MAX_LOADS = 5  # of the page itself: a challenge may take a few rounds
MAX_HOPS = 16

HeadersFor = Callable[[str], dict[str, str]]
OnPress = Callable[
    [str, str, bool], Awaitable[bool]
]  # takes a URL, its kind, and whether it is safe to ask for

_SNIFFED = re.compile(rb"\s*<(?:!doctype html|html|head|body|script)\b", re.IGNORECASE)
# The body is handed over decoded, its cookies are already set, and no download may start.
_SPENT = ("content-encoding", "content-length", "transfer-encoding", "set-cookie", "content-disposition")
_CLOSED_ROOT = re.compile(rb"""(<template\s[^<>]{0,200}?shadowrootmode=["']?)closed""", re.IGNORECASE)


def is_blocked(url: str, page_url: str) -> bool:
    """A tracker's own site may load its own files."""
    host, page_host = (f".{urlsplit(each).hostname}" for each in (url, page_url))
    if host.endswith(_SUFFIXES):
        return not any(host.endswith(suffix) and page_host.endswith(suffix) for suffix in _SUFFIXES)
    return url != page_url and is_logout(url)


class Navigation:
    def __init__(self, url: str, stored: tuple[bytes, str] | None) -> None:
        self.url = without_fragment(url)
        self.stored = stored
        self.document: Received | None = None
        self.outcome: Received | Redirected | Unreadable | None = None  # ends the visit with no DOM
        self.loads = 0
        self.hops = 0
        self.in_flight = False
        self.was_posted = False  # the page tried to leave by a form that posts
        self._detour: str | None = None

    def may_request(self, url: str, method: str) -> bool:
        self.hops += 1
        if self.hops == 1:
            return True
        target = self._target(url, self.url)
        is_own = target in (None, self.url)
        if self.stored is None and self.outcome is None and self.hops <= MAX_HOPS:
            if is_own:
                self._detour = None
                return self.loads < MAX_LOADS
            # A challenge may hand its answer to another URL, which redirects back. Where any other page
            # leads is the frontier's to fetch, once robots.txt and the scope have allowed it.
            page = self.document
            if page and (page.status >= 400 or block_of(page.status, page.headers, page.body)):
                self._detour = self._detour or target
                return True
        if target and not is_own and method == "GET":
            self.end(Redirected(status=302, target=self._detour or target))
        self.was_posted |= method != "GET"
        return False

    def on_response(self, url: str, status: int, location: str | None) -> str:
        """One of "follow", "read" and "stop"."""
        target = self._target(location, url) if location and status in REDIRECTS else None
        if target and (self._detour or (self.loads and target == self.url)):
            return "follow"
        if self._detour:
            self.end(Redirected(status=302, target=self._detour))
        elif target:
            self.end(Redirected(status=status, target=target))
        return "stop" if self.outcome else "read"

    def end(self, outcome: Received | Redirected | Unreadable) -> None:
        self.outcome = self.outcome or outcome

    @staticmethod
    def _target(href: str, base: str) -> str | None:
        url = without_fragment(resolve(href, base) or "")
        return url if 0 < len(url) <= MAX_URL else None


class Gate:
    def __init__(self, session: playwright.CDPSession, frame: str, headers_for: HeadersFor | None) -> None:
        self.navigation = Navigation("", None)
        self._on_press: OnPress | None = None
        self.is_acting = False
        self._session = session
        self._frame = frame
        self._headers_for = headers_for
        session.on("Fetch.requestPaused", self._on_paused)

    @property
    def is_pressing(self) -> bool:
        return self._on_press is not None

    async def open(self, on_press: OnPress | None = None, is_acting: bool = False) -> None:
        """With `on_press`, the page stays where it is, and that decides on each of its requests.

        While a rule `is_acting`, other sites are only read.
        """
        self._on_press, self.is_acting = on_press, is_acting
        globs = ["*"] if self._headers_for or on_press or is_acting else GLOBS
        patterns = [{"resourceType": "Document", "requestStage": "Request"}]
        await self._session.send("Fetch.enable", {"patterns": patterns + [{"urlPattern": g} for g in globs]})

    async def _on_paused(self, event: dict[str, Any]) -> None:
        navigation = self.navigation
        with contextlib.suppress(playwright.Error):  # the tab has moved on
            if "responseStatusCode" in event or "responseErrorReason" in event:
                await self._on_response(event, navigation)
            elif self._on_press:
                request, is_page = event["request"], event["resourceType"] == "Document"
                is_safe = request["method"] == "GET" and not is_blocked(request["url"], navigation.url)
                if not is_page and await self._on_press(request["url"], event["resourceType"], is_safe):
                    await self._continue(event)
                else:
                    await self._send("failRequest", event, errorReason="Aborted")
            elif event["resourceType"] == "Document" and event["frameId"] == self._frame:
                await self._on_navigation(event, navigation)
            elif is_blocked(event["request"]["url"], navigation.url) or (
                self.is_acting and _writes_elsewhere(event["request"], navigation.url)
            ):
                await self._send("failRequest", event, errorReason="BlockedByClient")
            else:
                await self._continue(event)

    async def _on_navigation(self, event: dict[str, Any], navigation: Navigation) -> None:
        url, method = event["request"]["url"], event["request"]["method"]
        is_refused = navigation.hops and is_blocked(url, navigation.url)
        if is_refused or not navigation.may_request(url, method):
            await self._stay(event, navigation)
        elif navigation.stored:
            body, content_type = navigation.stored
            await self._show(event, navigation, Received(200, [("content-type", content_type)], body))
        else:
            navigation.in_flight = True
            await self._continue(event, interceptResponse=True)

    async def _on_response(self, event: dict[str, Any], navigation: Navigation) -> None:
        if "responseErrorReason" in event:
            if navigation.loads:
                return await self._stay(event, navigation)
            return await self._send("continueRequest", event)
        status = event["responseStatusCode"]
        headers = [(each["name"].lower(), each["value"]) for each in event.get("responseHeaders", ())]
        named = dict(headers)
        step = navigation.on_response(event["request"]["url"], status, named.get("location"))
        if step == "follow":
            return await self._send("continueRequest", event)
        if step == "read":
            try:
                received = Received(status, headers, await self._body(event))
            except Unreadable as error:
                navigation.end(error)
            except playwright.Error:
                return await self._send("failRequest", event, errorReason="ConnectionAborted")
            else:
                if _is_page(received):
                    navigation.document = received
                    return await self._show(event, navigation, received)
                navigation.end(received)
        return await self._stay(event, navigation)

    async def _body(self, event: dict[str, Any]) -> bytes:
        taken = await self._session.send("Fetch.takeResponseBodyAsStream", {"requestId": event["requestId"]})
        body = bytearray()
        try:
            while len(body) <= MAX_PAGE:
                piece = await self._session.send("IO.read", {"handle": taken["stream"], "size": 1 << 20})
                data = piece["data"]
                body += base64.b64decode(data) if piece.get("base64Encoded") else data.encode()
                if piece["eof"] and len(body) <= MAX_PAGE:
                    return bytes(body)
        finally:
            await self._session.send("IO.close", {"handle": taken["stream"]})
        raise Unreadable(f"the answer is larger than {MAX_PAGE >> 20} MiB")

    async def _show(self, event: dict[str, Any], navigation: Navigation, page: Received) -> None:
        headers = {"content-type": "text/html"} | {k: v for k, v in page.headers if k not in _SPENT}
        # No script can reach a closed root that the parser made, ours included.
        body = _CLOSED_ROOT.sub(rb"\1open", page.body)
        navigation.loads += 1
        navigation.in_flight = False
        await self._send(
            "fulfillRequest",
            event,
            responseCode=page.status,
            responsePhrase="OK",  # Chromium knows none for such codes as 520
            responseHeaders=_pairs(headers),
            body=base64.b64encode(body).decode(),
        )

    async def _stay(self, event: dict[str, Any], navigation: Navigation) -> None:
        """An aborted navigation leaves the page where it is."""
        navigation.in_flight = False
        await self._send("failRequest", event, errorReason="Aborted")

    async def _continue(self, event: dict[str, Any], **options: Any) -> None:
        request = event["request"]
        # Chromium drops these at a redirect, and pauses the next hop afresh.
        if added := self._headers_for and self._headers_for(request["url"]):
            names = {name.lower() for name in added}
            kept = {name: value for name, value in request["headers"].items() if name.lower() not in names}
            options["headers"] = _pairs(kept | added)
        await self._send("continueRequest", event, **options)

    async def _send(self, verb: str, event: dict[str, Any], **options: Any) -> None:
        await self._session.send(f"Fetch.{verb}", {"requestId": event["requestId"], **options})


def _writes_elsewhere(request: dict[str, Any], page: str) -> bool:
    return request["method"] not in ("GET", "HEAD", "OPTIONS") and site_of(request["url"]) != site_of(page)


def _pairs(headers: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in headers.items()]


def _is_page(received: Received) -> bool:
    media_type = dict(received.headers).get("content-type", "").partition(";")[0].strip()
    is_html = is_page(media_type) if media_type else bool(_SNIFFED.match(received.body))
    return is_html and bool(received.body)
