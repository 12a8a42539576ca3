"""Answers the requests that Chromium pauses for one tab.

Playwright's own routing would turn the HTTP cache off, and fetch a site's scripts for every page.
"""

import base64
import contextlib
import re
from collections.abc import Callable
from typing import Any

from playwright import async_api as playwright

from flowstone.render import blocking
from flowstone.render.navigation import Navigation
from flowstone.render.results import Received, Unreadable
from flowstone.sanitize.links import is_page
from flowstone.web.fetcher import MAX_PAGE

HeadersFor = Callable[[str], dict[str, str]]

_SNIFFED = re.compile(rb"\s*<(?:!doctype html|html|head|body|script)\b", re.IGNORECASE)
# The body is handed over decoded, its cookies are already set, and no download may start.
_SPENT = ("content-encoding", "content-length", "transfer-encoding", "set-cookie", "content-disposition")
_CLOSED_ROOT = re.compile(rb"""(<template\s[^<>]{0,200}?shadowrootmode=["']?)closed""", re.IGNORECASE)


class Gate:
    def __init__(self, session: playwright.CDPSession, frame: str, headers_for: HeadersFor | None) -> None:
        self.navigation = Navigation("", None)
        self._session = session
        self._frame = frame
        self._headers_for = headers_for
        session.on("Fetch.requestPaused", self._on_paused)

    async def open(self) -> None:
        globs = ["*"] if self._headers_for else blocking.GLOBS
        patterns = [{"resourceType": "Document", "requestStage": "Request"}]
        await self._session.send("Fetch.enable", {"patterns": patterns + [{"urlPattern": g} for g in globs]})

    async def _on_paused(self, event: dict[str, Any]) -> None:
        navigation = self.navigation
        with contextlib.suppress(playwright.Error):  # the tab has moved on
            if "responseStatusCode" in event or "responseErrorReason" in event:
                await self._on_response(event, navigation)
            elif event["resourceType"] == "Document" and event["frameId"] == self._frame:
                await self._on_navigation(event, navigation)
            elif blocking.is_blocked(event["request"]["url"], navigation.url):
                await self._send("failRequest", event, errorReason="BlockedByClient")
            else:
                await self._continue(event)

    async def _on_navigation(self, event: dict[str, Any], navigation: Navigation) -> None:
        url, method = event["request"]["url"], event["request"]["method"]
        is_blocked = navigation.hops and blocking.is_blocked(url, navigation.url)
        if is_blocked or not navigation.may_request(url, method):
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


def _pairs(headers: dict[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in headers.items()]


def _is_page(received: Received) -> bool:
    media_type = dict(received.headers).get("content-type", "").partition(";")[0].strip()
    is_html = is_page(media_type) if media_type else bool(_SNIFFED.match(received.body))
    return is_html and bool(received.body)
