"""Finding the browser, and its way to a host."""

import asyncio
import contextlib
import socket

import pytest

from flowstone.render import proxy
from flowstone.render.chromium import find_chromium
from flowstone.settings import Settings


@pytest.mark.parametrize(
    "place",
    [
        "Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        ".cache/ms-playwright/chromium-1200/chrome-linux64/chrome",
    ],
)
def test_chrome_is_found_off_the_path(tmp_path, monkeypatch, place):
    (program := tmp_path / place).parent.mkdir(parents=True)
    program.touch(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_chromium(Settings(tmp_path, tmp_path, str(tmp_path))) == str(program)


def test_a_silent_address_does_not_keep_the_next_from_being_tried():
    async def connected(port):
        _, writer = await proxy._connect(["127.0.0.2", "127.0.0.1"], port)
        with contextlib.closing(writer):
            return writer.get_extra_info("peername")[0]

    with socket.create_server(("127.0.0.1", 0)) as alive:
        port = alive.getsockname()[1]
        # With its queue full, a listener leaves further connections unanswered.
        with (
            socket.create_server(("127.0.0.2", port), backlog=0),
            socket.create_connection(("127.0.0.2", port)),
        ):
            assert asyncio.run(connected(port)) == "127.0.0.1"
