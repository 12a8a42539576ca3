"""The life cycle of a home's processes. The worker here is a small script; Kafka is the real one."""

import dataclasses
import json
import os
import shutil
import socket
import subprocess
import sys
import time

import psutil
import pytest

from flowstone.broker.probe import require_reachable
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.worker.local import ROLES, LocalServices

SERVE = """
import json, os, sys, time
ready = sys.argv[sys.argv.index("--ready-file") + 1]
with open(ready + ".new", "w") as file:
    json.dump({"argv": sys.argv[1:], "env": {k: v for k, v in os.environ.items() if "FLOWSTONE" in k}}, file)
os.rename(ready + ".new", ready)
time.sleep(120)
"""
WITH_CHILD = "import subprocess; subprocess.Popen(['sleep', '120'], start_new_session={})\n"
DEAF = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"


@pytest.fixture
def make(local_settings):
    """Services of one home. Unless a test asks for the local broker, they name one that nothing dials."""

    def make(script=SERVE, broker="127.0.0.1:1", **changes):
        settings = dataclasses.replace(local_settings, broker=broker, **changes)
        return LocalServices(settings, [sys.executable, "-S", "-c", script], grace=0.3)

    yield make
    make().down()


def started(services, *args, **kwargs):
    services.hold(*args, **kwargs)
    services.wait_ready()
    return services


def pids(services):
    return [found.pid for worker in services.workers if (found := worker.find())]


def told(worker):
    return json.loads(worker.log.with_suffix(".ready").read_text())


def is_gone(pid):
    for _ in range(500):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


def kill(daemon):
    daemon.find().kill()
    while daemon.find():
        time.sleep(0.01)


def abandon(home):
    """Holds workers from a process that is then killed."""
    script = f"""
import os, sys
from flowstone.settings import Settings
from flowstone.worker.local import LocalServices
services = LocalServices(Settings.load("127.0.0.1:1"), [sys.executable, "-S", "-c", {SERVE!r}])
services.hold()
services.wait_ready()
os.kill(os.getpid(), 9)
"""
    env = {**os.environ, "FLOWSTONE_HOME": str(home), "FLOWSTONE_PARTITIONS": "2"}
    # Capturing also shows that the workers keep none of their starter's pipes.
    result = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, timeout=60)
    assert result.returncode == -9, result.stderr


def flowstone(home, *arguments):
    command = [sys.executable, "-c", "from flowstone.cli.main import main; main()", *arguments]
    env = {**os.environ, "FLOWSTONE_HOME": str(home)}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


def test_workers_are_given_their_roles_and_the_settings(make, local_settings):
    services = started(make(prefix="mine"))
    for worker, roles in zip(services.workers, ROLES, strict=True):
        argv, env = told(worker).values()
        assert argv[:6] == ["--roles", roles, "--broker", "127.0.0.1:1", "--storage", local_settings.storage]
        assert (env["FLOWSTONE_HOME"], env["FLOWSTONE_PREFIX"]) == (str(local_settings.home), "mine")
        assert os.getsid(worker.find().pid) != os.getsid(0)
    assert services.broker.pid is None


def test_holders_share_workers_and_the_last_one_out_stops_them(make):
    first = started(make())
    running = pids(first)
    second = started(make())
    first.release()
    assert pids(second) == running and len(running) == 2
    second.release()
    assert all(map(is_gone, running))


def test_named_hold_lasts_until_released_by_name(make):
    running = pids(started(make(), "up"))
    started(make()).release()
    assert pids(make()) == running
    make().release("up")
    assert all(map(is_gone, running))


def test_named_hold_ends_when_all_its_processes_are_gone(make):
    for worker in started(make(), "up").workers:
        kill(worker)
    started(make()).release()
    assert pids(make()) == []


@pytest.mark.parametrize(
    ("changes", "adopted"), [({}, True), ({"partitions": 3}, False), ({"prefix": "b"}, False)]
)
def test_orphans_are_adopted_only_if_their_settings_match(make, local_settings, changes, adopted):
    abandon(local_settings.home)
    orphans = pids(make())
    services = started(make(**changes))
    assert len(orphans) == 2 and (pids(services) == orphans) == adopted
    assert adopted or all(map(is_gone, orphans))
    services.release()
    assert all(map(is_gone, orphans))


def test_other_storage_on_the_same_topics_is_refused(make, tmp_path):
    first = started(make())
    with pytest.raises(InputError, match="already serve these topics"):
        make(storage=str(tmp_path)).hold()
    second = started(make(storage=str(tmp_path), prefix="other"))
    assert len({*pids(first), *pids(second)}) == 4


def test_killed_worker_comes_back_under_its_name_without_its_children(make):
    services = started(make(WITH_CHILD.format(False) + SERVE))
    worker = services.workers[0]
    before, argv, (child,) = worker.find(), told(worker)["argv"], worker.find().children()
    kill(worker)
    services.wait_ready()
    assert worker.find().pid != before.pid and told(worker)["argv"] == argv
    assert is_gone(child.pid)


@pytest.mark.parametrize(
    ("status", "error", "message", "runs"),
    [(1, FlowstoneError, "keeps stopping: flowstone: no disk", 3), (2, InputError, "^no disk$", 1)],
)
def test_failing_worker_is_reported_with_its_last_line(make, tmp_path, status, error, message, runs):
    script = f"""
import sys
if "derive,sink" in sys.argv:
    open({str(tmp_path / "runs")!r}, "a").write("x")
    print("starting\\nflowstone: no disk")
    sys.exit({status})
"""
    with pytest.raises(error, match=message):
        started(make(script + SERVE))
    assert (tmp_path / "runs").read_text() == "x" * runs


def test_worker_outlasts_the_crashes_that_set_an_input_aside(make, tmp_path):
    script = f"""
import os, sys
with open({str(tmp_path / "runs")!r} + sys.argv[2], "a") as runs:
    runs.write("x")
    crashes = runs.tell() <= 7
if crashes:
    os.kill(os.getpid(), 15)
"""
    assert len(pids(started(make(script + SERVE)))) == 2


def test_full_disk_refuses_workers_but_not_a_command_that_frees_space(make, monkeypatch, local_settings):
    services, reserve = make(broker=None), local_settings.home / "reserve"
    services.hold()
    assert reserve.stat().st_blocks * 512 >= 16_000_000
    usage = shutil.disk_usage(".")._replace(free=5_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(FlowstoneError, match="too full"):
        make(broker=None).hold()
    services.release()
    assert started(make(broker=None), workers=False).broker.is_ready()
    assert not reserve.exists()


def test_worker_that_ignores_sigterm_is_killed_with_its_tree(make):
    services = started(make(DEAF + WITH_CHILD.format(True) + SERVE))
    family = pids(services) + [child.pid for w in services.workers for child in w.find().children()]
    services.release()
    assert len(family) == 4 and all(map(is_gone, family))


def test_down_is_not_undone_by_a_running_holder(make, local_settings):
    services = started(make())
    assert flowstone(local_settings.home, "down").stderr == "Stopped.\n"
    with pytest.raises(FlowstoneError, match="flowstone down"):
        services.ensure()
    assert pids(services) == []
    assert flowstone(local_settings.home, "down").stderr == "Nothing was running.\n"


def test_local_broker_is_shared_restarted_and_stopped_last(make):
    reader = make(broker=None)
    assert reader.running() is None
    address = reader.hold(workers=False).broker
    assert pids(reader) == []

    crawl = started(make(broker=address))
    assert crawl.is_local and crawl.running().broker == address
    kill(crawl.broker.daemon)
    crawl.wait_ready()
    crawl.release()
    assert pids(crawl) == []
    require_reachable(address, settings=reader.running())

    reader.release()
    assert reader.broker.pid is None


def test_up_refuses_an_unreachable_broker_in_one_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = flowstone(tmp_path, "up", "--broker", address)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert f"Cannot reach Kafka at {address}: Connection refused" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_home_that_is_a_file_is_named(make, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FlowstoneError, match="FLOWSTONE_HOME"):
        make(home=tmp_path / "file").hold()
