"""A local browser's only way out: a SOCKS5 proxy on loopback that connects where the guard allows.

SOCKS carries HTTP, TLS and WebSockets alike, and leaves every name for the guard to resolve.
"""

import asyncio
import contextlib
import ipaddress
from collections.abc import Sequence
from typing import Literal

from flowstone.render.upstream import CONNECT_SECONDS, Streams, Upstream, forward
from flowstone.web.guard import Guard, Refusal, Unresolved
from flowstone.web.transport import NEVER_BY_PROXY

Reach = Literal["nothing", "public", "private"]

MAX_HEAD = 1 << 20

_CONNECTED = b"\x05\x00\x00\x01\0\0\0\0\0\0"
_NOT_ALLOWED = b"\x05\x02\x00\x01\0\0\0\0\0\0"
_ENDED = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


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
    for address in addresses:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(CONNECT_SECONDS):
                return await asyncio.open_connection(address, port)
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
