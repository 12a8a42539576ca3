"""The browser's only way out: a SOCKS5 proxy on loopback that connects where the guard allows.

SOCKS carries HTTP, TLS and WebSockets alike, and leaves every name for the guard to resolve.
"""

import asyncio
import contextlib
import ipaddress
from typing import Literal

from flowstone.fetch.guard import Guard, Refusal

Reach = Literal["nothing", "public", "private"]

CONNECT_SECONDS = 10

_CONNECTED = b"\x05\x00\x00\x01\0\0\0\0\0\0"
_NOT_ALLOWED = b"\x05\x02\x00\x01\0\0\0\0\0\0"


class GuardingProxy:
    """Listens on one port for each reach."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._servers: dict[Reach, asyncio.Server] = {}
        self._tunnels: set[asyncio.Task[None]] = set()

    async def address(self, reach: Reach) -> str:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            tunnel = asyncio.create_task(self._tunnel(reader, writer, reach))
            self._tunnels.add(tunnel)
            tunnel.add_done_callback(self._tunnels.discard)

        if reach not in self._servers:
            self._servers[reach] = await asyncio.start_server(accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._servers[reach].sockets[0].getsockname()[1]}"

    async def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
        for tunnel in self._tunnels:
            tunnel.cancel()
        await asyncio.gather(*self._tunnels, return_exceptions=True)

    async def _tunnel(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, reach: Reach) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, ValueError):
            async with asyncio.timeout(CONNECT_SECONDS):
                hostname, port = await _destination(reader, writer)
            far = None if reach == "nothing" else await self._connect(hostname, port, reach == "private")
            if far is None:
                writer.write(_NOT_ALLOWED)
                return
            with contextlib.closing(far[1]):
                writer.write(_CONNECTED)
                await asyncio.gather(_copy(reader, far[1]), _copy(far[0], writer))

    async def _connect(
        self, hostname: str, port: int, allow_private: bool
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter] | None:
        with contextlib.suppress(Refusal):
            for address in await self._guard.addresses(hostname, port, allow_private):
                with contextlib.suppress(OSError):
                    async with asyncio.timeout(CONNECT_SECONDS):
                        return await asyncio.open_connection(address, port)
        return None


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
