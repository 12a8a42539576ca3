"""A local browser's only way out: a SOCKS5 proxy on loopback that connects where the guard allows.

Chromium cannot give a password to a SOCKS proxy, nor change proxies within a context, so we do both.

SOCKS carries HTTP, TLS and WebSockets alike, and leaves every name for the guard to resolve.
"""

import asyncio
import base64
import contextlib
import ipaddress
import re
import socket
import ssl
from collections.abc import Sequence
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

import aiohappyeyeballs
from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio.v2 import Proxy

from flowstone.web.guard import Guard, Refusal, Unresolved
from flowstone.web.proxies import Rotation
from flowstone.web.transport import NEVER_BY_PROXY

CONNECT_SECONDS = 10
HEAD_START = 0.25  # seconds, of each address over the next

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_PORTS = {"http": 80, "https": 443}
_LENGTH = re.compile(rb"\r\ncontent-length: *([0-9]+)", re.IGNORECASE)

Reach = Literal["nothing", "public", "private"]

MAX_HEAD = 1 << 20

_CONNECTED = b"\x05\x00\x00\x01\0\0\0\0\0\0"
_NOT_ALLOWED = b"\x05\x02\x00\x01\0\0\0\0\0\0"
_ENDED = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


class Upstream:
    def __init__(self, proxies: tuple[str, ...]) -> None:
        self._proxies = proxies
        self._rotation = Rotation()

    async def connect(
        self, hostname: str, addresses: list[str], port: int, is_plain: bool
    ) -> tuple[Streams, SplitResult | None]:
        """A tunnel to the host, or else a connection to the proxy named with it, for `forward`.

        Most HTTP proxies tunnel only to port 443, so plain HTTP is sent to them as requests.
        """
        checked = min(addresses, key=lambda each: ":" in each, default=hostname)  # IPv4 first
        for url in self._rotation.order(self._proxies):
            proxy = urlsplit(url)
            tls = ssl.create_default_context() if proxy.scheme == "https" else None
            kind = ProxyType.HTTP if proxy.scheme in _PORTS else ProxyType.SOCKS5
            address = proxy.hostname or "", proxy.port or _PORTS.get(proxy.scheme, 1080)
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    if is_plain and kind is ProxyType.HTTP:
                        return await asyncio.open_connection(*address, ssl=tls), proxy
                    client = Proxy(kind, *address, *login(proxy), rdns=True, proxy_ssl=tls)
                    tunnel = await client.connect(checked if proxy.scheme == "socks5" else hostname, port)
                    return (tunnel.reader, tunnel.writer), None
            except (OSError, ProxyError):
                self._rotation.report(url, worked=False)
        raise ConnectionError("no proxy connects")


def login(proxy: SplitResult) -> tuple[str, str]:
    return unquote(proxy.username or ""), unquote(proxy.password or "")


async def forward(
    head: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, origin: str, proxy: SplitResult
) -> None:
    """Sends the request that starts with `head`, and all that follow, as an HTTP proxy expects them."""
    token = base64.b64encode(":".join(login(proxy)).encode())
    authorization = b"Proxy-Authorization: Basic %b\r\n" % token if proxy.username else b""
    while True:
        method, _, rest = head.partition(b" ")
        writer.write(b"%b %b%b%b\r\n" % (method, origin.encode(), rest[:-2], authorization))
        left = int(length[1]) if (length := _LENGTH.search(head)) else 0  # Chromium never sends chunks
        while left:
            chunk = await reader.readexactly(min(left, 1 << 16))
            left -= len(chunk)
            writer.write(chunk)
            await writer.drain()
        head = await reader.readuntil(b"\r\n\r\n")


class GuardingProxy:
    """Serves one browser context. With `proxies`, nothing is connected to directly."""

    def __init__(self, guard: Guard, reach: Reach, proxies: tuple[str, ...] = ()) -> None:
        self._guard = guard
        self._reach = reach
        self._upstream = Upstream(proxies) if proxies else None
        self._server: asyncio.Server | None = None
        self._tunnels: set[asyncio.Task[None]] = set()

    async def open(self) -> str:
        """Returns its URL."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            tunnel = asyncio.create_task(self._tunnel(reader, writer))
            self._tunnels.add(tunnel)
            tunnel.add_done_callback(self._tunnels.discard)

        self._server = await asyncio.start_server(accept, "127.0.0.1", 0, limit=MAX_HEAD)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def close(self) -> None:
        if self._server:
            self._server.close()
        for tunnel in self._tunnels:
            tunnel.cancel()
        await asyncio.gather(*self._tunnels, return_exceptions=True)

    async def _tunnel(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(*_ENDED):
            async with asyncio.timeout(CONNECT_SECONDS):
                hostname, port = await _destination(reader, writer)
            addresses = await self._allowed(hostname, port)
            if addresses is not None and self._upstream:
                writer.write(_CONNECTED)
                await _relay((reader, writer), self._upstream, hostname, addresses, port)
            elif far := await _connect(addresses or (), port):
                writer.write(_CONNECTED)
                await asyncio.gather(_copy(reader, far[1]), _copy(far[0], writer))
            else:
                writer.write(_NOT_ALLOWED)

    async def _allowed(self, hostname: str, port: int) -> list[str] | None:
        """None where refused. Empty for a name unknown here, which a session's proxy may yet know."""
        if self._reach == "nothing":
            return None
        try:
            return await self._guard.addresses(hostname, port, self._reach == "private")
        except Unresolved:
            return None if NEVER_BY_PROXY.search(hostname) else []
        except Refusal:
            return None


async def _connect(addresses: Sequence[str], port: int) -> Streams | None:
    """They race, as in RFC 8305, so a dead route costs a moment and not a timeout."""
    targets: list[aiohappyeyeballs.AddrInfoType] = [
        (socket.AF_INET6 if ":" in each else socket.AF_INET, socket.SOCK_STREAM, 0, "", (each, port))
        for each in addresses
    ]
    with contextlib.suppress(OSError):
        async with asyncio.timeout(CONNECT_SECONDS):
            if targets:
                first = await aiohappyeyeballs.start_connection(targets, happy_eyeballs_delay=HEAD_START)
                return await asyncio.open_connection(sock=first)
    return None


async def _relay(near: Streams, upstream: Upstream, hostname: str, addresses: list[str], port: int) -> None:
    head = await near[0].readexactly(1)
    if head.isalpha():  # an HTTP method: TLS starts with a control byte
        head += await near[0].readuntil(b"\r\n\r\n")
    is_plain = len(head) > 1 and b"\r\nupgrade: websocket" not in head.lower()
    far, proxy = await upstream.connect(hostname, addresses, port, is_plain)
    if proxy is None:
        far[1].write(head)
        await asyncio.gather(_copy(near[0], far[1]), _copy(far[0], near[1]))
        return

    async def ask() -> None:
        host = f"[{hostname}]" if ":" in hostname else hostname
        with contextlib.closing(far[1]), contextlib.suppress(*_ENDED):
            await forward(head, near[0], far[1], f"http://{host}:{port}".removesuffix(":80"), proxy)

    await asyncio.gather(ask(), _copy(far[0], near[1]))


async def _destination(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, int]:
    version, methods = await reader.readexactly(2)
    if version != 5:
        raise ValueError("not SOCKS5")
    await reader.readexactly(methods)
    writer.write(b"\x05\x00")
    _, command, _, kind = await reader.readexactly(4)
    if command != 1:
        raise ValueError("not a TCP connection")
    if kind == 3:
        hostname = (await reader.readexactly((await reader.readexactly(1))[0])).decode("ascii").strip("[]")
    else:
        hostname = str(ipaddress.ip_address(await reader.readexactly(4 if kind == 1 else 16)))
    return hostname, int.from_bytes(await reader.readexactly(2))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
