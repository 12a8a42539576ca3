"""One request, to an address that the guard has passed. It follows no redirect."""

import asyncio
import contextlib
import functools
import re
import time
from collections.abc import Mapping
from typing import Any, cast

from curl_cffi import AsyncCurl, Curl, CurlECode, CurlError, CurlHttpVersion, CurlInfo, CurlMOpt, CurlOpt
from curl_cffi.requests.impersonate import DEFAULT_CHROME
from msgspec.structs import replace

from flowstone.events.facts import Request
from flowstone.events.work import Failed, Fetch
from flowstone.storage.sessions import Session
from flowstone.urls.identity import resolve
from flowstone.web.chains import MAX_CERTIFICATE_BYTES, UNKNOWN_ISSUER, Chains
from flowstone.web.cookies import Cookies
from flowstone.web.guard import Guard, Refusal, Unresolved, endpoint
from flowstone.web.headers import conditions, headers_of, request_headers
from flowstone.web.proxies import Rotation
from flowstone.web.response import Cap, Response

LIVE_SECONDS = 3.0  # for a stream that says it is one, as a few of those do end
MAX_TIMEOUTS = 60
# Bytes a second. A download comes as fast as the line allows, and a broadcast as fast as it plays.
MIN_RATE = 64 << 10
MIN_MEDIA_RATE = 1 << 20
FALSE_LENGTH = 10**9  # Radio servers state a length like this for players that want one.

_LIVE = ("text/event-stream", "multipart/x-mixed-replace")
_MEDIA = re.compile(r"audio/|video/|application/ogg")

SLOWEST = 1024  # bytes a second, averaged over SPEED_WINDOW timeouts
SPEED_WINDOW = 4
WATCH_SECONDS = 1.0

NEVER_BY_PROXY = re.compile(r"(?:(?:^|\.)localhost|^metadata(?:\.google\.internal|\.goog)?)\.?$")
_NO_CLOSE_NOTIFY = re.compile(r"closed abruptly|unexpected eof|errno 0\b", re.IGNORECASE)
_ERRORS: dict[int, tuple[str, bool]] = {
    CurlECode.COULDNT_CONNECT: ("connection refused", True),
    CurlECode.OPERATION_TIMEDOUT: ("timed out", True),
    CurlECode.PARTIAL_FILE: ("the body was cut short", True),
    CurlECode.GOT_NOTHING: ("connection closed with no answer", True),
    CurlECode.RECV_ERROR: ("connection reset", True),
    CurlECode.SEND_ERROR: ("connection reset", True),
    CurlECode.HTTP2: ("connection reset", True),
    CurlECode.HTTP2_STREAM: ("connection reset", True),
    CurlECode.SSL_CONNECT_ERROR: ("the TLS handshake failed", True),
    CurlECode.PEER_FAILED_VERIFICATION: ("the TLS certificate is not trusted", False),
    CurlECode.WEIRD_SERVER_REPLY: ("the answer is not valid HTTP", False),
    CurlECode.UNSUPPORTED_PROTOCOL: ("the answer is not valid HTTP", False),
    CurlECode.TOO_LARGE: ("the headers are too large", False),
    CurlECode.URL_MALFORMAT: ("the URL is malformed", False),
}
_NO_ISSUER = Failed(reason="the TLS certificate is not trusted: its issuer is unknown", retry=False)
_CUT_SHORT = Failed(reason="the body was cut short", retry=True)


def endless(headers: Mapping[str, str], size: int, seconds: float, timeout: float) -> str | None:
    """The reason to give up on a body of which `size` bytes have come in `seconds`, if there is one."""
    media_type = headers.get("content-type", "").lower()
    is_radio = any(name.startswith(("icy-", "ice-")) for name in headers)
    is_media = is_radio or bool(_MEDIA.match(media_type))
    if length := re.fullmatch(r"[0-9]{1,19}", headers.get("content-length", "")):
        is_false = is_media and int(length[0]) >= FALSE_LENGTH and "last-modified" not in headers
        if not is_false or headers.get("accept-ranges") == "bytes":
            return None
    if is_radio or media_type.startswith(_LIVE):
        return "a live stream, which has no end" if seconds >= min(LIVE_SECONDS, timeout) else None
    if "etag" in headers or headers.get("content-disposition", "").lower().startswith("attachment"):
        return None  # a file, which a server compresses or makes as it goes
    allowed = timeout + size / MIN_MEDIA_RATE if is_media else 2 * timeout + size / MIN_RATE
    if seconds < min(allowed, MAX_TIMEOUTS * timeout):
        return None
    return f"a stream with no end in sight after {seconds:,.0f} s (a higher --timeout waits longer)"


class _DeadProxy(Exception):
    """The request did not get as far as the site."""


class Transport:
    def __init__(self, guard: Guard, cookies: Cookies, connections: int) -> None:
        self._guard = guard
        self._cookies = cookies
        self._connections = connections
        self._rotation = Rotation()
        self._chains = Chains()
        # curl reuses a connection by host name, so private and public crawls each have their own pool.
        self._pools: dict[bool, AsyncCurl] = {}

    async def close(self) -> None:
        self._chains.close()
        while self._pools:
            await cast(Any, self._pools.popitem()[1]).close()

    async def get(self, url: str, fetch: Fetch, session: Session | None, cap: Cap) -> Response:
        """Raises Refusal. The caller closes the response."""
        hostname, port = endpoint(url)
        try:
            addresses = await self._guard.addresses(hostname, port, fetch.allow_private)
        except Unresolved:
            if not (session and session.proxies) or NEVER_BY_PROXY.search(hostname):
                raise
            addresses = []  # a name that only the proxy knows
        if not (session and session.proxies):
            return await self._get_directly(url, fetch, session, cap, addresses)
        for proxy in self._rotation.order(session.proxies):
            try:
                response = await self._get(url, fetch, session, cap, addresses, proxy)
            except _DeadProxy as dead:
                self._rotation.report(proxy, worked=False)
                fault = f"{proxy.rpartition('@')[2].rpartition('/')[2]} {dead}"
            else:
                # Silence may be the site's, so it is not asked again now. A retry takes the next proxy.
                self._rotation.report(proxy, worked=bool(response.status))
                return response
        raise Unresolved(f"no proxy of the session {session.name!r} works: {fault}", retry=True)

    async def _get_directly(
        self, url: str, fetch: Fetch, session: Session | None, cap: Cap, addresses: list[str]
    ) -> Response:
        bundle = self._chains.bundle(server := endpoint(url))
        response = await self._get(url, fetch, session, cap, addresses, "")
        if response.failure is not _NO_ISSUER:
            return response
        download = functools.partial(self._certificate, fetch)
        await self._chains.complete(server, addresses, download, fetch.options.timeout)
        if self._chains.bundle(server) == bundle:
            return response
        response.close()
        return await self._get(url, fetch, session, cap, addresses, "")

    async def _certificate(self, fetch: Fetch, url: str | None) -> bytes:
        fetch = replace(fetch, purpose="asset", referrer=None, earlier=None)
        with contextlib.suppress(Refusal):
            if url := url and resolve(url, url):
                addresses = await self._guard.addresses(*endpoint(url), fetch.allow_private)
                response = await self._get(url, fetch, None, lambda *_: MAX_CERTIFICATE_BYTES, addresses, "")
                with contextlib.closing(response):
                    return response.peek(MAX_CERTIFICATE_BYTES)
        return b""

    async def _get(
        self, url: str, fetch: Fetch, session: Session | None, cap: Cap, addresses: list[str], proxy: str
    ) -> Response:
        hostname, port = endpoint(url)
        jar = self._cookies.jar(fetch.crawl_id, session)
        own = session.headers_for(url) if session else {}
        response = Response(cap)
        try:
            with jar.handle() as curl:
                _prepare(curl, url, fetch, response, own)
                if addresses and ":" not in hostname:
                    pinned = ",".join(f"[{each}]" if ":" in each else each for each in addresses)
                    curl.setopt(CurlOpt.RESOLVE, [f"{hostname}:{port}:{pinned}"])
                if bundle := self._chains.bundle((hostname, port)):
                    curl.setopt(CurlOpt.CAINFO, bundle)
                if proxy:
                    curl.setopt(
                        CurlOpt.PROXY, proxy if addresses else proxy.replace("socks5:", "socks5h:", 1)
                    )
                    curl.setopt(CurlOpt.NOPROXY, b"")  # whatever the environment says
                    curl.setopt(CurlOpt.SUPPRESS_CONNECT_HEADERS, 1)
                code = await _perform(self._pool(fetch.allow_private), curl, response, fetch.options.timeout)
                if proxy:
                    _check_proxy(curl, code, response)
            jar.received(sum(name == "set-cookie" for name, _ in response.headers))
            if own:  # some gateways echo a request's headers
                sent = {
                    (name.lower(), value) for name, value in own.items() if name.lower() != "content-type"
                }
                response.headers = [header for header in response.headers if header not in sent]
            await response.finish(url)
            if code and not response.failure and response.is_unfinished_page():
                response.failure = _CUT_SHORT
        except BaseException:
            response.close()
            raise
        return response

    def _pool(self, private: bool) -> AsyncCurl:
        if private not in self._pools:
            self._pools[private] = AsyncCurl()
            cast(Any, self._pools[private]).setopt(CurlMOpt.MAXCONNECTS, self._connections)
        return self._pools[private]


def _prepare(curl: Curl, url: str, fetch: Fetch, response: Response, own: dict[str, str]) -> None:
    curl.impersonate(DEFAULT_CHROME)
    headers = request_headers(url, fetch.purpose, fetch.referrer, fetch.options.user_agent)
    request = (fetch.purpose == "page" and fetch.request) or Request()
    if request.method == "POST":
        curl.setopt(CurlOpt.POSTFIELDSIZE, len(body := request.body.encode()))
        curl.setopt(CurlOpt.POSTFIELDS, body)
    elif fetch.earlier:
        headers += conditions(fetch.earlier.headers)
    own = (
        {name.lower(): value for name, value in (*headers_of(request, url).items(), *own.items())}
        if request.is_special
        else own
    )
    replaced = {name.lower() for name in own}
    headers = [line for line in headers if line.partition(":")[0].lower() not in replaced]
    headers += [f"{name}: {value}" for name, value in own.items()]
    for option, value in (
        (CurlOpt.URL, url),
        (CurlOpt.PATH_AS_IS, 1),
        (CurlOpt.PROTOCOLS_STR, b"http,https"),
        (CurlOpt.PROXY, b""),  # a proxy from the environment would resolve the name by itself
        (CurlOpt.HTTP_VERSION, CurlHttpVersion.V2TLS),
        (CurlOpt.PIPEWAIT, int(url.startswith("https:"))),
        (CurlOpt.ACCEPT_ENCODING, b"gzip, deflate, br, zstd"),
        (CurlOpt.HTTP_CONTENT_DECODING, 0),
        (CurlOpt.HTTPHEADER, [line.encode() for line in headers]),
        (CurlOpt.HEADERFUNCTION, response.on_header),
        (CurlOpt.WRITEFUNCTION, response.on_body),
    ):
        curl.setopt(option, value)


def _check_proxy(curl: Curl, code: int, response: Response) -> None:
    tunnel = cast(int, curl.getinfo(CurlInfo.HTTP_CONNECTCODE))
    if 407 in (tunnel, response.status):
        raise _DeadProxy("refuses the user or password")
    if tunnel >= 300:
        raise _DeadProxy(f"answers HTTP {tunnel}")
    if code in (CurlECode.COULDNT_RESOLVE_PROXY, CurlECode.COULDNT_CONNECT):
        raise _DeadProxy("cannot be reached")
    if code == CurlECode.PROXY:
        raise _DeadProxy("refuses the connection")


async def _perform(pool: AsyncCurl, curl: Curl, response: Response, timeout: float) -> int:
    """Waits for as long as bytes keep coming at a useful rate. Returns curl's error code."""
    loop = asyncio.get_running_loop()
    done = pool.add_handle(curl)
    since, size = time.monotonic(), 0
    timer: asyncio.TimerHandle

    def watch() -> None:
        nonlocal timer, since, size
        now = time.monotonic()
        if done.done():
            return
        seconds = now - response.began_at
        if response.status and (reason := endless(dict(response.headers), response.size, seconds, timeout)):
            response.failure = Failed(reason=reason, retry=False)
        elif now - response.heard_at >= timeout:
            response.failure = Failed(reason=f"timed out: nothing came for {timeout:g} s", retry=True)
        elif now - since >= SPEED_WINDOW * timeout:
            if response.size - size < SLOWEST * (now - since):
                response.failure = Failed(reason="timed out: slower than 1 KiB a second", retry=True)
            since, size = now, response.size
        if response.failure:
            pool.set_result(curl)
        else:
            timer = loop.call_later(min(response.heard_at + timeout - now, WATCH_SECONDS), watch)

    timer = loop.call_later(min(timeout, WATCH_SECONDS), watch)
    try:
        await done
    except CurlError as error:
        response.failure = _failure(curl, error, response)
        return int(error.code)
    except asyncio.CancelledError:
        with contextlib.suppress(CurlError, TypeError):  # the pool may have been closed first
            pool.remove_handle(curl)
        raise
    finally:
        timer.cancel()
    return 0


def _failure(curl: Curl, error: CurlError, response: Response) -> Failed | None:
    is_refused = error.code == CurlECode.PEER_FAILED_VERIFICATION
    if is_refused and curl.getinfo(CurlInfo.SSL_VERIFYRESULT) in UNKNOWN_ISSUER:
        return _NO_ISSUER
    # Many servers hang up without TLS's close_notify, which is the end of a body that has no other.
    if error.code == CurlECode.RECV_ERROR and response.status and _NO_CLOSE_NOTIFY.search(str(error)):
        is_framed = response.header("content-length") or response.header("transfer-encoding")
        is_http1 = cast(int, curl.getinfo(CurlInfo.HTTP_VERSION)) <= CurlHttpVersion.V1_1
        return None if is_http1 and not is_framed else _CUT_SHORT
    reason, retry = _ERRORS.get(error.code, (f"the request failed (curl error {error.code})", True))
    return Failed(reason=reason, retry=retry)
