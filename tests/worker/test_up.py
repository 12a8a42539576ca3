"""What `up` leaves running: it comes back, and it belongs to its home alone."""

import json
import subprocess
from pathlib import Path

import pytest
from tests.support.command import Flowstone, eventually
from tests.support.site import Site

from flowstone.broker.process import Daemon


def daemons(flowstone):
    return [Daemon(record.parent, record.stem) for record in sorted(flowstone.home.glob("**/*.pid"))]


def pids(flowstone):
    return {daemon.log.stem: found.pid for daemon in daemons(flowstone) if (found := daemon.find())}


def crawl(flowstone, *more):
    with Site({"/": "<title>Tides</title><p>Low water."}) as site:
        return flowstone.crawl(site.url(), "--render", "never", *more)["crawl_id"]


@pytest.mark.long
def test_copy_of_a_running_home_has_processes_of_its_own_and_can_be_moved(up, tmp_path):
    crawl_id, before = crawl(up), pids(up)
    [(archive,)] = up.rows("select archive_path from crawls where crawl_id = ?", crawl_id)
    # As in a shell where the original's address is still exported.
    copy, moved = Flowstone(tmp_path, broker=up.broker), Flowstone(tmp_path, home=tmp_path / "moved")
    subprocess.run(["cp", "-a", up.home, copy.home])  # A file may vanish under it.
    try:
        assert copy.run("down").stderr == "Nothing was running.\n"
        copy.run("delete", crawl_id)
        copy.home.rename(tmp_path / "moved")
        assert crawl_id not in moved.run("status").stdout
        assert moved.run("up").stdout.strip() != f"FLOWSTONE_BROKER={up.broker}"
        assert up.login["KAFKA_SASL_PLAIN_PASSWORD"] not in moved.run("env").stdout
        assert '"crawl_deleted"' in moved.run("tail", "crawls").stdout
    finally:
        copy.run("down")
        moved.run("down")
    assert pids(up) == before and Path(archive).exists()
    events = map(json.loads, up.run("tail", "crawls").stdout.splitlines())
    assert "crawl_deleted" not in [event["type"] for event in events if event["crawl_id"] == crawl_id]
    assert crawl_id in up.run("status").stdout


@pytest.mark.long
def test_killed_broker_and_workers_come_back_until_down(cold):
    address = cold.run("up").stdout
    before = pids(cold)
    victims = [daemon for daemon in daemons(cold) if daemon.log.stem != "supervisor"]
    for victim in victims:
        victim.find().kill()
    eventually(lambda: all(pids(cold).get(v.log.stem) not in (None, before[v.log.stem]) for v in victims), 30)
    eventually(lambda: len(list(cold.home.glob("run/workers-*/*.ready"))) == 2)
    crawl(cold, "--no-worker", "--no-archive")
    assert cold.run("up").stdout == address

    running = [daemon.find() for daemon in daemons(cold)]
    cold.run("down")
    assert len(running) == 4 and not any(p.is_running() and p.status() != "zombie" for p in running)
    # The supervisor's children are stopped as gently as any.
    assert (cold.home / "kafka/log/.kafka_cleanshutdown").exists()


def test_backoff_doubles_up_to_a_minute_and_starts_over_after_a_stable_run():
    from flowstone.worker.supervisor import next_backoff

    delays = [0]
    for uptime in [2] * 8 + [600]:
        delays.append(next_backoff(delays[-1], uptime))
    assert delays[1:] == [1, 2, 4, 8, 16, 32, 60, 60, 1]
