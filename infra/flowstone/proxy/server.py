"""The proxy's server: who may use it, and which requests are rewritten."""

import asyncio
import logging
import re
import threading
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from flowstone.compress import tokens
from flowstone.proxy import wire
from flowstone.proxy.chat import Chat
from flowstone.proxy.dialect import Dialect
from flowstone.proxy.messages import Messages
from flowstone.proxy.relay import Relay, refusal
from flowstone.proxy.responses import Responses
from flowstone.proxy.rewrite import Plan, Rewriter
from flowstone.proxy.wire import Unroutable, provider_for
from flowstone.viewer.loopback import ADDRESS, LOCAL_HOST, binding

log = logging.getLogger(__name__)

STATS = "/flowstone/stats"
CONNECT_TIMEOUT = 30  # A reply may take as long as the client waits.
COUNT_AFTER = 0.05  # seconds after a reply, so that its last bytes have gone

_BINARY = re.compile(r"[A-Za-z0-9+/=_-]{200,}")  # images and signatures, which are not billed as text
_COUNTS = ("/messages/count_tokens", "/responses/input_tokens")
_ROUTES: dict[str, type[Dialect]] = {
    "/messages": Messages,
    "/messages/count_tokens": Messages,
    "/chat/completions": Chat,
    "/responses": Responses,
    "/responses/input_tokens": Responses,
}


class Savings:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._totals = Counter(requests=0, tokens_before=0, tokens_after=0, tokens_added=0, tokens_saved=0)
        self._uncounted: deque[tuple[str, Plan]] = deque()
        self._counting = threading.Lock()

    def add(self, route: str, plan: Plan) -> None:
        self._uncounted.append((route, plan))

    def totals(self) -> dict[str, int]:
        with self._counting:
            while self._uncounted:
                self._count(*self._uncounted.popleft())
            return dict(self._totals)

    def _count(self, route: str, plan: Plan) -> None:
        """A round of retrieval sends the whole conversation once more, and costs that much."""
        before = sum(each.tokens_before for each in plan.shortened)
        after = sum(each.tokens_after for each in plan.shortened)
        added = sum(tokens.count(_BINARY.sub("", text)) for text in (*plan.added, *plan.repeated))
        self._totals.update(requests=1, tokens_before=before, tokens_after=after, tokens_added=added)
        self._totals.update(tokens_saved=before - after - added)
        if before:
            saved = self._totals["tokens_saved"]
            log.info(
                f"{route}: {before:,} tokens became {after:,}, with {added:,} added; {saved:,} saved so far."
            )


class Proxy:
    """With no `upstream`, each request goes to the provider that issued its key.

    `anthropic` and `openai` are upstreams for the requests in that API alone.
    """

    def __init__(
        self,
        rewriter: Rewriter,
        upstream: str | None,
        anthropic: str | None = None,
        openai: str | None = None,
    ) -> None:
        self._rewriter = rewriter
        self._upstreams = {True: anthropic or upstream, False: openai or upstream}
        self.savings = Savings()

    @asynccontextmanager
    async def listening(self, port: int) -> AsyncIterator[str]:
        """Gives the address. Port 0 takes any free one."""
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        # aiohttp's own log quotes a malformed header, which may be a key.
        silent = logging.Logger("aiohttp", logging.CRITICAL)
        server = web.Server(
            self._handle, handler_cancellation=True, auto_decompress=False, access_log=None, logger=silent
        )
        runner = web.ServerRunner(server, shutdown_timeout=1)
        await runner.setup()
        try:
            with binding(port):
                await web.TCPSite(runner, ADDRESS, port).start()
            yield f"http://{ADDRESS}:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()
            await self._session.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        route = next((route for route in _ROUTES if request.path.endswith(route)), "")
        if "/threads/" in request.path or "/completions/" in request.path:  # OpenAI has a /messages too
            route = ""
        is_anthropic = "anthropic-version" in request.headers or route.startswith("/messages")
        if _is_from_a_page(request):
            return refusal(
                403, "answers only to 127.0.0.1 and localhost, and never to a web page.", is_anthropic
            )
        if request.path == STATS:
            return web.json_response(await asyncio.to_thread(self.savings.totals))
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return refusal(426, "carries no WebSockets. Use HTTP.", is_anthropic)
        try:
            upstream = self._upstreams[is_anthropic] or provider_for(
                request.headers, request.query, is_anthropic
            )
        except Unroutable as doubt:
            log.warning("Refused a request: %s", doubt)
            return refusal(403, str(doubt), is_anthropic)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        url = wire.target(upstream, request.rel_url.raw_path_qs, route)
        relay = Relay(self._session, request, url, is_anthropic)
        body = bytearray()
        while len(body) <= wire.MAX_BYTES and (chunk := await request.content.readany()):
            body += chunk
        if len(body) > wire.MAX_BYTES:
            return await relay.unchanged(_continued(bytes(body), request))
        plan = None
        if route and request.method == "POST":
            encoding = request.headers.get("Content-Encoding", "")
            plan = await asyncio.to_thread(self._plan, route, bytes(body), encoding)
        if not plan:
            return await relay.unchanged(bytes(body))
        try:
            return await relay.rewritten(plan, self._rewriter)
        finally:
            if route not in _COUNTS:
                self.savings.add(route, plan)
            loop = asyncio.get_running_loop()
            loop.call_later(COUNT_AFTER, loop.run_in_executor, None, self.savings.totals)

    def _plan(self, route: str, body: bytes, encoding: str) -> Plan | None:
        try:
            return self._rewriter.plan(_ROUTES[route](), wire.decoded(body, encoding))
        except Exception as error:  # The upstream is the judge of a request that cannot be read here.
            log.warning("%s: sent unchanged, because it could not be read (%s).", route, type(error).__name__)
            return None


def _is_from_a_page(request: web.BaseRequest) -> bool:
    headers = request.headers
    is_local = LOCAL_HOST.fullmatch(headers.get("Host", ""))
    return not is_local or "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none"


async def _continued(start: bytes, request: web.BaseRequest) -> AsyncIterator[bytes]:
    yield start
    async for chunk in request.content.iter_any():
        yield chunk
