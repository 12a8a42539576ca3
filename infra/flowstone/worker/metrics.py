"""A worker's Prometheus metrics and health check, over HTTP."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from flowstone.broker.probe import require_reachable
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.settings import Settings
from flowstone.streams.role import Role

PROBE_EVERY = 2  # seconds; on a timer, so that requests cannot flood the broker with logins


class Monitor:
    """`running` is the worker's own mapping, which gains each role once it has started."""

    def __init__(self, settings: Settings, roles: Sequence[str], running: Mapping[str, Role]) -> None:
        self._settings, self._roles, self._running = settings, roles, running
        self._outage: str | None = None
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    @contextlib.asynccontextmanager
    async def serving(self, host: str, port: int) -> AsyncIterator[None]:
        app = web.Application()
        app.add_routes([web.get("/metrics", self._metrics), web.get("/healthz", self._health)])
        server = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        await server.setup()
        watching = asyncio.create_task(self._watch_broker())
        try:
            try:
                await web.TCPSite(server, host, port).start()
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                raise InputError(
                    f"Cannot serve metrics on {host}:{port}: {cause}. "
                    "Check --metrics-port and --metrics-host."
                ) from None
            yield
        finally:
            watching.cancel()
            await server.cleanup()

    def problems(self) -> list[str]:
        idle = [f"The {role} role is not running." for role in self._roles if role not in self._running]
        return [self._outage, *idle] if self._outage else idle

    def collect(self) -> Iterator[Metric]:
        by_agent = ["role", "agent"]
        handled = CounterMetricFamily("flowstone_events_handled", "Inputs finished.", labels=by_agent)
        failed = CounterMetricFamily("flowstone_events_failed", "Inputs that raised.", labels=by_agent)
        seconds = CounterMetricFamily("flowstone_handling_seconds", "Time spent on inputs.", labels=by_agent)
        unfinished = GaugeMetricFamily("flowstone_events_unfinished", "Read, not finished.", labels=["role"])
        for name, role in self._running.items():
            unfinished.add_metric([name], role.unfinished)
            for agent, tally in role.tallies.items():
                handled.add_metric([name, agent], tally.handled)
                failed.add_metric([name, agent], tally.failed)
                seconds.add_metric([name, agent], tally.seconds)
        yield from (handled, failed, seconds, unfinished)
        yield GaugeMetricFamily("flowstone_healthy", "1 while /healthz passes.", int(not self.problems()))

    async def _metrics(self, _: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(self._registry), headers=headers)

    async def _health(self, _: web.Request) -> web.Response:
        problems = self.problems()
        return web.Response(text="\n".join(problems or ["ok"]) + "\n", status=503 if problems else 200)

    async def _watch_broker(self) -> None:
        address = self._settings.broker or ""
        while True:
            try:
                await asyncio.to_thread(require_reachable, address, settings=self._settings)
                self._outage = None
            except FlowstoneError:
                self._outage = f"The broker at {address} is lost."
            await asyncio.sleep(PROBE_EVERY)
