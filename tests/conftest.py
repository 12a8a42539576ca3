"""One real Kafka for the whole run. Each test has its own home and topic prefix on it."""

import gc
import shlex
import signal
import uuid
from collections import defaultdict

import pytest
from tests.support.command import Flowstone
from tests.support.ports import free_ports

from flowstone.broker.server import LocalBroker
from flowstone.settings import Settings


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.set_threshold(50_000, 10, 100)  # as in the command


_RUNNING = pytest.StashKey[Flowstone]()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that need `up` lead. Then slow files, so that no process is left alone with one."""
    used = defaultdict(set)
    for item in items:
        used[item.path].update(item.fixturenames)
        item.add_marker(
            pytest.mark.xdist_group(f"{item.path.stem}-{item.path.parent.name}-{_needs_up(item)}")
        )
    slow = {"kafka", "cold", "local_settings"}
    items.sort(
        key=lambda item: (
            not _needs_up(item),
            slow.isdisjoint(used[item.path]),
            item.path.parent.name not in ("e2e", "render"),
        )
    )


def _needs_up(item):
    return "up" in item.fixturenames


def pytest_runtest_setup(item):
    # Idle, its broker and workers would still cost the remaining tests a tenth of a core.
    if not _needs_up(item) and _RUNNING in item.session.stash:
        item.session.stash[_RUNNING].run("down")
        del item.session.stash[_RUNNING]


def _in(home, **fields):
    # Downloads and tools are found as they are for a user; nothing else of theirs is touched.
    user = Settings.load()
    return Settings(
        home=home,
        storage=str(home),
        cache=user.cache,
        chromium=user.chromium,
        kafka_mirror=user.kafka_mirror,
        kafka_home=user.kafka_home,
        partitions=2,
        **fields,
    )


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The address of a listener with no login, which stands for a user's own Kafka."""
    address = f"127.0.0.1:{free_ports(1)[0]}"
    listener = dict.fromkeys(("listeners", "advertised.listeners"), f"OPEN://{address}")
    listener["listener.security.protocol.map"] = "OPEN:PLAINTEXT"
    calm = {"broker.heartbeat.interval.ms": "1000"}  # It starts once, and is mostly idle.
    broker = LocalBroker(_in(tmp_path_factory.mktemp("kafka")), listener | calm)
    try:
        broker.start()
        yield address
    finally:
        broker.stop()


@pytest.fixture
def settings(kafka, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    return _in(home, broker=kafka, prefix=f"t{uuid.uuid4().hex[:12]}")


@pytest.fixture
def local_settings(tmp_path):
    """A home that has no broker yet, for tests that start their own."""
    return _in(tmp_path / "local home é\\日本😀")


@pytest.fixture(scope="session")
def up(tmp_path_factory, request):
    """A home after `flowstone up`, shared by the tests that only add crawls to it."""
    flowstone = Flowstone(tmp_path_factory.mktemp("up"))
    try:
        name, _, flowstone.broker = flowstone.run("up").stdout.strip().partition("=")
        assert name == "FLOWSTONE_BROKER"
        exported = shlex.split(flowstone.start("env").communicate()[0])[1::2]
        flowstone.login = dict(word.split("=", 1) for word in exported if not word.startswith(name))
        flowstone.env |= flowstone.login
        request.session.stash[_RUNNING] = flowstone
        yield flowstone
    finally:
        flowstone.run("down")
    assert flowstone.processes() == []


@pytest.fixture(autouse=True)
def _as_the_owner_of_up(request):
    """A test that uses `up` runs as if in its owner's shell, after `flowstone env`."""
    with pytest.MonkeyPatch.context() as patch:
        if "up" in request.fixturenames:
            up = request.getfixturevalue("up")
            for name, value in (up.login | {"FLOWSTONE_HOME": str(up.home)}).items():
                patch.setenv(name, value)
        yield


@pytest.fixture
def cold(tmp_path):
    """A home in which nothing has run."""
    flowstone = Flowstone(tmp_path)
    yield flowstone
    flowstone.run("down")


@pytest.fixture
def attached(tmp_path, settings):
    """A home with no workers, on the shared broker, with topics of its own."""
    flowstone = Flowstone(tmp_path, broker=settings.broker, prefix=settings.prefix)
    yield flowstone
    flowstone.run("down")
