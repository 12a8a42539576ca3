"""Leases and a stub resolver, for tests of the fetcher and the renderer."""

import socket

from flowstone.events.seed import Options
from flowstone.events.work import Fetch
from flowstone.web.guard import Guard


def lease(url, purpose="page", crawl_id="one", referrer=None, allow_private=True, **options):
    return Fetch(
        id="lease",
        crawl_id=crawl_id,
        at=0,
        site="site",
        key=url,
        url=url,
        purpose=purpose,
        attempt=1,
        deadline=2e9,
        options=Options(**options),
        referrer=referrer,
        allow_private=allow_private,
    )


async def loopback_names(hostname):
    """Every name under .test is this machine, and no other name exists."""
    if hostname.endswith(".test") or hostname == "localhost":
        return ["127.0.0.1"]
    raise socket.gaierror(socket.EAI_NONAME, "unknown")


class PublicSiteGuard(Guard):
    """Takes public.test for a public host, though it is served from loopback."""

    def __init__(self):
        super().__init__(loopback_names)

    async def addresses(self, hostname, port, allow_private):
        return await super().addresses(hostname, port, allow_private or hostname == "public.test")
