"""Decides which addresses a crawl may connect to. Callers connect only to an address returned here."""

import asyncio
import functools
import ipaddress
import re
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from flowstone.events.errors import FlowstoneError
from flowstone.urls.identity import split

Kind = Literal["public", "private", "link-local"]
Resolver = Callable[[str], Awaitable[Sequence[str]]]  # raises OSError for a name it cannot resolve

CACHE_SECONDS = 30
CACHED_NAMES = 4096
LOOKUP_SECONDS = 20

# Anything else could read differently to curl, where a leading "-" or "+" also unpins the name.
_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,253}", re.IGNORECASE)
# Cloud metadata services that sit outside the link-local ranges.
_METADATA = frozenset({"100.100.100.200", "168.63.129.16", "fd00:ec2::254"})


class Refusal(FlowstoneError):
    """The host may not be reached, or cannot be. The message is a short reason."""

    retry = False


class Unresolved(Refusal):
    def __init__(self, reason: str, retry: bool = False) -> None:
        super().__init__(reason)
        self.retry = retry


@functools.lru_cache(maxsize=CACHED_NAMES)
def kind_of(address: str) -> Kind:
    """Raises ValueError unless given an IP address."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    if ip.is_link_local or str(ip) in _METADATA:
        return "link-local"
    if isinstance(ip, ipaddress.IPv6Address):
        if inner := ip.ipv4_mapped or ip.sixtofour:
            return kind_of(str(inner))
        last = kind_of(str(ipaddress.IPv4Address(ip.packed[12:])))
        if ip in ipaddress.IPv6Network("64:ff9b::/96"):
            return last
        if ip not in ipaddress.IPv6Network("2000::/3"):
            # IPv4-compatible, translated and local NAT64 addresses end in an IPv4 address too.
            return "link-local" if last == "link-local" and ip.packed[0] == 0 else "private"
    elif ip in ipaddress.IPv4Network("192.0.0.0/24"):  # older Pythons call most of it global
        return "private"
    return "public" if ip.is_global and not ip.is_multicast else "private"


async def system(hostname: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(hostname, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


class Guard:
    def __init__(self, resolver: Resolver = system) -> None:
        self._resolver = resolver
        self._lookups: dict[str, tuple[float, asyncio.Task[list[str] | Unresolved]]] = {}

    async def addresses(self, hostname: str, port: int, allow_private: bool) -> list[str]:
        """Those of the host's addresses that may be used. Raises Refusal when there are none."""
        if not 0 < port < 65536:
            raise Refusal(f"{port} is not a port")
        found = await self._resolve(hostname)
        allowed = ("public", "private") if allow_private else ("public",)
        if usable := [address for address in found if kind_of(address) in allowed]:
            return usable
        where = hostname if hostname == found[0] else f"{hostname} ({found[0]})"
        if kind_of(found[0]) == "link-local":
            raise Refusal(f"{where} is a link-local or cloud metadata address, which is never fetched")
        raise Refusal(f"{where} is a private address, and the seed is public")

    async def is_private(self, url: str) -> bool:
        """One stray private record does not make a public site private."""
        try:
            found = await self.addresses(*endpoint(url), allow_private=True)
        except Refusal as refusal:
            raise FlowstoneError(f"{url} cannot be crawled: {refusal}.") from None
        return all(kind_of(address) == "private" for address in found)

    async def _resolve(self, hostname: str) -> list[str]:
        now = time.monotonic()
        expires, lookup = self._lookups.get(hostname, (0.0, None))
        if lookup is None or expires < now or lookup.cancelled():
            self._lookups.pop(hostname, None)
            if len(self._lookups) >= CACHED_NAMES:
                del self._lookups[next(iter(self._lookups))]
            lookup = asyncio.create_task(self._look_up(hostname))
            self._lookups[hostname] = (now + CACHE_SECONDS, lookup)
        found = lookup.result() if lookup.done() else await asyncio.shield(lookup)
        if isinstance(found, Unresolved):
            if found.retry:
                self._lookups.pop(hostname, None)
            raise Unresolved(str(found), found.retry)
        return found

    async def _look_up(self, hostname: str) -> list[str] | Unresolved:
        try:
            return [str(ipaddress.ip_address(hostname))]
        except ValueError:
            pass
        unknown = f"the name {hostname[:255]} does not resolve"
        if not _NAME.fullmatch(hostname):
            return Unresolved(unknown)
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                return list(dict.fromkeys(await self._resolver(hostname))) or Unresolved(unknown)
        except UnicodeError:  # an empty or overlong label
            return Unresolved(unknown)
        except OSError as error:
            return Unresolved(unknown, isinstance(error, TimeoutError) or error.errno == socket.EAI_AGAIN)


def endpoint(url: str) -> tuple[str, int]:
    """The host name and port that a URL is fetched from."""
    parts = split(url)
    port = parts.host.rpartition("]")[2].partition(":")[2]
    return parts.hostname, int(port) if port else 443 if parts.scheme == "https" else 80
