"""One client's request: sends it upstream, in as many rounds as it takes, and relays the reply."""

import asyncio
import json
import time
from collections.abc import AsyncIterable

import aiohttp
from aiohttp import web
from yarl import URL

from flowstone.proxy import wire
from flowstone.proxy.dialect import Turn
from flowstone.proxy.rewrite import MAX_ROUNDS, Plan, Rewriter
from flowstone.proxy.splice import Json, dumped, encoded
from flowstone.web.headers import retry_after

RETRIES = 3  # of a round that the client does not know of, and so cannot try again
MAX_WAIT = 30  # seconds

# What reading JSON of an unexpected shape raises.
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def refusal(status: int, message: str, is_anthropic: bool) -> web.Response:
    """In the shape from which the provider's SDK reads a message."""
    error = _error(message, "permission_error" if status == 403 else "api_error")
    body = (
        {"type": "error", "error": error}
        if is_anthropic
        else {"error": error | {"param": None, "code": None}}
    )
    return web.json_response(body, status=status)


class Relay:
    def __init__(
        self, session: aiohttp.ClientSession, request: web.BaseRequest, url: URL, is_anthropic: bool
    ) -> None:
        self._session, self._request, self._url, self._is_anthropic = session, request, url, is_anthropic
        self._response = web.StreamResponse()

    async def unchanged(self, body: bytes | AsyncIterable[bytes]) -> web.StreamResponse:
        request = self._request
        try:
            async with self._session.request(
                request.method,
                self._url,
                headers=wire.crossing(request.headers),
                data=body or None,
                allow_redirects=False,
                auto_decompress=False,
            ) as upstream:
                await self._open(upstream)
                async for chunk in upstream.content.iter_any():
                    await self._response.write(chunk)
        except aiohttp.ClientError as error:
            return self._broken(error)
        return self._response

    async def rewritten(self, plan: Plan, rewriter: Rewriter) -> web.StreamResponse:
        turn = plan.dialect.turn(plan.tool)
        headers = wire.crossing(self._request.headers, "content-length", "content-encoding")
        headers["Accept-Encoding"] = "gzip, deflate"  # the reply has to be read here
        tries = 0
        try:
            while True:
                async with self._session.post(
                    self._url, headers=headers, data=encoded(plan.body), allow_redirects=False
                ) as upstream:
                    if turn.rounds and tries < RETRIES and (wait := _pause(upstream, tries)) is not None:
                        tries += 1
                        await asyncio.sleep(wait)
                        continue
                    if upstream.ok and upstream.content_type == "text/event-stream":
                        await self._stream(upstream, plan, turn, rewriter)
                    elif self._response.prepared:
                        await self._response.write(wire.framed(turn.failure(await _error_in(upstream))))
                    else:
                        await self._whole(upstream, plan, turn, rewriter)
                if not turn.again:
                    return self._response
                turn.rounds += 1
                await asyncio.to_thread(rewriter.follow_up, plan, turn)
                turn.begin(last=turn.rounds == MAX_ROUNDS)
                # The same key with another body would get the first round's reply, or an error.
                headers.popall("Idempotency-Key", None)
        except aiohttp.ClientError as error:
            return self._broken(error)

    async def _whole(
        self, upstream: aiohttp.ClientResponse, plan: Plan, turn: Turn, rewriter: Rewriter
    ) -> None:
        body = await upstream.read()
        if upstream.ok:
            try:
                reply = json.loads(body)
                if (shown := turn.whole(reply)) is not reply:
                    body = encoded(dumped(shown))
            except _MISSHAPEN:
                turn.again = False
        if not turn.again:
            await asyncio.to_thread(rewriter.remember, plan, turn)
            self._response.content_length = len(body)
            await self._open(upstream, "content-length", "content-encoding")
            await self._response.write(body)

    async def _stream(
        self, upstream: aiohttp.ClientResponse, plan: Plan, turn: Turn, rewriter: Rewriter
    ) -> None:
        if not self._response.prepared:
            await self._open(upstream, "content-length", "content-encoding")
        async for frame in wire.frames(upstream.content.iter_any()):
            had_stopped = turn.stopped
            shown = _shown(frame, turn)
            if turn.stopped and not (had_stopped or turn.again):
                await asyncio.to_thread(rewriter.remember, plan, turn)
            if shown:
                await self._response.write(shown)

    async def _open(self, upstream: aiohttp.ClientResponse, *dropped: str) -> None:
        self._response.set_status(upstream.status, upstream.reason)
        self._response.headers.extend(wire.crossing(upstream.headers, *dropped))
        await self._response.prepare(self._request)

    def _broken(self, error: aiohttp.ClientError) -> web.StreamResponse:
        if self._response.prepared:
            # A tidy end would pass half a reply off as a whole one.
            if self._request.transport:
                self._request.transport.close()
            return self._response
        # Other errors quote the URL, whose query may hold a key.
        cause = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
        return refusal(502, f"got no reply from {self._url.origin()}: {cause}", self._is_anthropic)


def _pause(upstream: aiohttp.ClientResponse, tries: int) -> float | None:
    """Before another try. None where there is to be none."""
    if (upstream.status not in (408, 429) and upstream.status < 500) or upstream.headers.get(
        "x-should-retry"
    ) == "false":
        return None
    asked = retry_after(
        upstream.headers.get("Retry-After", ""), upstream.headers.get("Date", ""), time.time()
    )
    return 0.5 * 2**tries if asked is None else asked if asked <= MAX_WAIT else None


def _shown(frame: bytes, turn: Turn) -> bytes:
    try:
        event = json.loads(wire.data_of(frame))
        return b"".join(frame if shown is event else wire.framed(shown) for shown in turn.event(event))
    except _MISSHAPEN:  # a comment, `[DONE]`, or something new
        return b"" if turn.again else frame


def _error(message: str, kind: str = "api_error") -> Json:
    return {"type": kind, "message": f"flowstone proxy {message}"}


async def _error_in(upstream: aiohttp.ClientResponse) -> Json:
    try:
        return {**json.loads(await upstream.read())["error"]}
    except _MISSHAPEN:
        return _error(f"got status {upstream.status} and no stream after a retrieval.")
