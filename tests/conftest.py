"""One real Kafka for the whole run. Each test has its own home and topic prefix on it."""

import signal
import uuid

import pytest
from tests.support.command import Flowstone

from flowstone.broker.server import LocalBroker
from flowstone.settings import Settings


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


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
    """The broker's address."""
    broker = LocalBroker(_in(tmp_path_factory.mktemp("kafka")))
    try:
        yield broker.start()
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
def up(tmp_path_factory):
    """A home after `flowstone up`, shared by the tests that only add crawls to it."""
    flowstone = Flowstone(tmp_path_factory.mktemp("up"))
    try:
        name, _, flowstone.broker = flowstone.run("up").stdout.strip().partition("=")
        assert name == "FLOWSTONE_BROKER"
        yield flowstone
    finally:
        flowstone.run("down")
    assert flowstone.processes() == []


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
