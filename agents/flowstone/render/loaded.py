"""Takes from the browser its files, to spare a second fetch, and the JSON that a rule wants."""

import asyncio
import base64
from collections.abc import Callable
from typing import Any

from playwright import async_api as playwright

from flowstone.events.facts import Request
from flowstone.render.results import Received
from flowstone.urls.identity import without_fragment
from flowstone.urls.requests import identity

MAX_FILE = 8 << 20
MAX_BYTES = 32 << 20  # for one page
MAX_FILES = 300

_KINDS = ("Image", "Font", "Stylesheet")
_SPENT = ("content-encoding", "content-length", "transfer-encoding")


class Loaded:
    def __init__(self, session: playwright.CDPSession) -> None:
        self._session = session
        self._handed: set[str] = set()
        self._responses: dict[str, dict[str, Any]] = {}
        self._whole: list[str] = []
        self._wants: Callable[[str], bool] | None = None
        self._calls: dict[str, str] = {}  # each one's identity
        self._data: dict[str, asyncio.Task[tuple[str, Received] | None]] = {}
        session.on("Network.requestWillBeSent", self._on_request)
        session.on("Network.responseReceived", self._on_response)
        session.on("Network.loadingFinished", self._on_finished)

    async def open(self) -> None:
        sizes = {"maxResourceBufferSize": MAX_FILE, "maxTotalBufferSize": MAX_BYTES}
        await self._session.send("Network.enable", sizes)

    def forget(self, wants: Callable[[str], bool] | None = None) -> None:
        self._responses, self._whole, self._calls, self._data, self._wants = {}, [], {}, {}, wants

    async def take_data(self) -> tuple[dict[str, Received], int]:
        """By identity, and the number that could not be had. No more is taken after this."""
        reading, self._wants, self._calls = dict(self._data), None, {}
        found = {name: each[1] for name, task in reading.items() if (each := await task)}
        return found, len(reading) - len(found)

    async def take(self) -> dict[str, Received]:
        files: dict[str, Received] = {}
        room = MAX_BYTES
        whole = self._whole[:MAX_FILES]
        for start in range(0, len(whole), 8):
            for found in await asyncio.gather(*map(self._read, whole[start : start + 8])):
                if found and (room := room - len(found[1].body)) >= 0:
                    files[found[0]] = found[1]
            if room < 0:
                break
        self._handed.update(files)
        return files

    async def _read(
        self, request: str, response: dict[str, Any] | None = None
    ) -> tuple[str, Received] | None:
        is_data, response = response is not None, response or self._responses[request]
        try:
            answer = await self._session.send("Network.getResponseBody", {"requestId": request})
        except playwright.Error:  # too large, or dropped from memory
            return None
        text = answer["body"]
        # Text arrives decoded, and only ASCII is sure to be the bytes that were served.
        if not text or not (answer["base64Encoded"] or text.isascii() or is_data):
            return None
        body = base64.b64decode(text) if answer["base64Encoded"] else text.encode(errors="replace")
        named = ((name.lower(), lines) for name, lines in response["headers"].items())
        headers = [(name, line) for name, lines in named if name not in _SPENT for line in lines.split("\n")]
        if is_data and not answer["base64Encoded"]:
            headers = [each for each in headers if each[0] != "content-type"]
            headers.append(("content-type", f"{response['mimeType']}; charset=utf-8"))
        if len(body) > MAX_FILE:
            return None
        return without_fragment(response["url"]), Received(200, headers, body)

    def _on_request(self, event: dict[str, Any]) -> None:
        request = event["request"]
        url, is_call = without_fragment(request["url"]), event.get("type") in ("XHR", "Fetch")
        if self._wants and is_call and request["method"] in ("GET", "POST") and self._wants(url):
            self._calls[event["requestId"]] = identity(
                url, Request(request["method"], request.get("postData", ""))
            )

    def _on_response(self, event: dict[str, Any]) -> None:
        response = event["response"]
        url = without_fragment(response["url"])
        is_file = event["type"] in _KINDS and response["status"] == 200 and url.startswith("http")
        is_data = event["requestId"] in self._calls and 200 <= response["status"] < 204
        if is_data or (is_file and url not in self._handed):
            self._responses[event["requestId"]] = response

    def _on_finished(self, event: dict[str, Any]) -> None:
        if response := self._responses.get(request := event["requestId"]):
            if response["url"].startswith("http") and (name := self._calls.get(request)):
                # At once, since the browser drops old bodies for new ones.
                self._data[name] = asyncio.create_task(self._read(request, self._responses.pop(request)))
            else:
                self._whole.append(request)
