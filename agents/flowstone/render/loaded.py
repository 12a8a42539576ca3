"""Takes from the browser the images, fonts and stylesheets that it has, so that none is fetched twice."""

import asyncio
import base64
from typing import Any

from playwright import async_api as playwright

from flowstone.render.results import Received
from flowstone.urls.identity import without_fragment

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
        session.on("Network.responseReceived", self._on_response)
        session.on("Network.loadingFinished", self._on_finished)

    async def open(self) -> None:
        sizes = {"maxResourceBufferSize": MAX_FILE, "maxTotalBufferSize": MAX_BYTES}
        await self._session.send("Network.enable", sizes)

    def forget(self) -> None:
        self._responses, self._whole = {}, []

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

    async def _read(self, request: str) -> tuple[str, Received] | None:
        response = self._responses[request]
        try:
            answer = await self._session.send("Network.getResponseBody", {"requestId": request})
        except playwright.Error:  # too large, or dropped from memory
            return None
        text = answer["body"]
        # Text arrives decoded, and only ASCII is sure to be the bytes that were served.
        if not text or not (answer["base64Encoded"] or text.isascii()):
            return None
        body = base64.b64decode(text) if answer["base64Encoded"] else text.encode()
        named = ((name.lower(), lines) for name, lines in response["headers"].items())
        headers = [(name, line) for name, lines in named if name not in _SPENT for line in lines.split("\n")]
        if len(body) > MAX_FILE:
            return None
        return without_fragment(response["url"]), Received(200, headers, body)

    def _on_response(self, event: dict[str, Any]) -> None:
        response = event["response"]
        url = without_fragment(response["url"])
        is_file = event["type"] in _KINDS and response["status"] == 200 and url.startswith("http")
        if is_file and url not in self._handed:
            self._responses[event["requestId"]] = response

    def _on_finished(self, event: dict[str, Any]) -> None:
        if event["requestId"] in self._responses:
            self._whole.append(event["requestId"])
