import pytest
from tests.support.command import Flowstone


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
