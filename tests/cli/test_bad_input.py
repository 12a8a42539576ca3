"""A mistake gets one line, before anything is started."""

import socket

import pytest
from tests.support.command import Flowstone


@pytest.fixture
def closed():
    """A loopback address of our own at which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("crawl", 2, "Give a URL"),
        ("crawl file:///etc/hosts", 2, "only http and https"),
        ("crawl http://", 2, "is not a URL"),
        ("crawl CLOSED", 1, "connection refused"),
        ("crawl CLOSED -o missing/a.zim", 2, "Cannot write missing/a.zim"),
        ("crawl CLOSED -o .", 2, "it is a folder"),
        ("crawl CLOSED --broker CLOSED", 1, "Cannot reach Kafka"),
        ("crawl CLOSED --max-pages 0", 2, "--max-pages"),
        ("crawl CLOSED --render sometimes", 2, "--render"),
        ("crawl --seeds seeds.txt", 2, "seeds.txt:2"),
        ("publish CLOSED", 1, "flowstone up"),
        ("worker --roles fetch,dance", 2, "no role 'dance'"),
        ("tail pagse", 2, "no topic 'pagse'"),
        ("retrieve 0123456789abcdef --lines ten", 2, "--lines 'ten' is not a range"),
        ("status nothing", 2, "no crawl 'nothing'"),
    ],
)
def test_mistake_gets_one_line_and_starts_nothing(tmp_path, closed, arguments, status, cause):
    flowstone = Flowstone(tmp_path)
    (tmp_path / "seeds.txt").write_text(f"{closed}\nmailto:someone\n")
    done = flowstone.run(*arguments.replace("CLOSED", closed).split(), status=status)
    [line] = done.stderr.splitlines()
    assert cause in line
    assert not (flowstone.home / "kafka" / "server.properties").exists()
