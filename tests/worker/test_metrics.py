import asyncio
import dataclasses
import socket
import urllib.error
import urllib.request

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from tests.support.command import eventually
from tests.support.ports import free_ports

from flowstone.events.errors import InputError
from flowstone.streams.bus import Bus, Outgoing
from flowstone.streams.cluster import Cluster
from flowstone.worker.metrics import Monitor


def get(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def samples(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_worker_counts_what_each_agent_handles_and_fails(attached, settings):
    async def send_poison():
        async with Bus(Cluster(settings)) as bus:
            await bus.deliver([Outgoing("pages", b"key", b"not an event")] * 3)

    [port] = free_ports(1)
    with attached.start("worker", "--roles", "derive", "--metrics-port", port) as worker:
        try:
            assert "Running derive" in worker.stderr.readline()
            listening = psutil.Process(worker.pid).net_connections()
            assert [c.laddr for c in listening if c.status == "LISTEN"] == [("127.0.0.1", port)]
            assert get(port, "/healthz") == (200, "ok\n")
            agent = ("derive", "derive")
            assert samples(port)["flowstone_events_handled_total", *agent] == 0
            asyncio.run(send_poison())
            eventually(lambda: samples(port)["flowstone_events_handled_total", *agent] == 3)
            found = samples(port)
        finally:
            worker.kill()
    assert found["flowstone_events_failed_total", *agent] == 3
    assert found["flowstone_handling_seconds_total", *agent] > 0
    assert (found["flowstone_events_unfinished", "derive"], found[("flowstone_healthy",)]) == (0, 1)


def test_health_fails_while_a_role_is_not_running_or_the_broker_is_lost(settings):
    port, closed = free_ports(2)

    async def health(settings, roles, expected):
        async with Monitor(settings, roles, {}).serving("127.0.0.1", port):
            await asyncio.to_thread(eventually, lambda: get(port, "/healthz") == (503, expected))

    asyncio.run(health(settings, ["sink"], "The sink role is not running.\n"))
    lost = dataclasses.replace(settings, broker=f"127.0.0.1:{closed}")
    asyncio.run(health(lost, [], f"The broker at {lost.broker} is lost.\n"))


def test_taken_port_is_refused(settings):
    async def serve(port):
        async with Monitor(settings, [], {}).serving("127.0.0.1", port):
            pass

    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="already in use"):
        asyncio.run(serve(taken.getsockname()[1]))
