"""Carries a browser's connection on through a session's proxies, each connection by the next in turn.

Chromium cannot give a password to a SOCKS proxy, nor change proxies within a context, so we do both.
"""

import asyncio
import base64
import re
import ssl
from urllib.parse import SplitResult, unquote, urlsplit

from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio.v2 import Proxy

from flowstone.web.proxies import Rotation

CONNECT_SECONDS = 10

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_PORTS = {"http": 80, "https": 443}
_LENGTH = re.compile(rb"\r\ncontent-length: *([0-9]+)", re.IGNORECASE)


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
