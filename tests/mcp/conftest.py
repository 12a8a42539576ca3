import contextlib
import re
from dataclasses import dataclass

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client

from flowstone.mcp.server import opened


@dataclass
class Tools:
    """The SDK's client, for tests that block."""

    portal: object
    client: Client

    def blocks(self, name, is_error=False, **arguments):
        result = self.portal.call(self.client.call_tool, name, arguments)
        blocks = [block.text for block in result.content]
        assert result.is_error == is_error, blocks
        return blocks

    def __call__(self, name, **arguments):
        return self.blocks(name, **arguments)[0]

    def error(self, name, **arguments):
        return self.blocks(name, is_error=True, **arguments)[0]

    def whole(self, text):
        """An answer with all that its markers lead to."""
        while cut := re.search(r'\n\[[\d,]+ more characters: retrieve\(ref="(\w+)", chars="(.+)"\)\]$', text):
            text = text[: cut.start()] + self("retrieve", ref=cut[1], chars=cut[2])
        return text


@pytest.fixture
def connect(local_settings):
    """Connects to a server in this process, or to the command that `parameters` name."""
    with start_blocking_portal() as portal, contextlib.ExitStack() as stack:

        def connect(parameters=None, allow_private=True, settings=local_settings, sessions=()):
            def enter(context):
                return stack.enter_context(portal.wrap_async_context_manager(context))

            return Tools(
                portal, enter(Client(parameters or enter(opened(settings, allow_private, sessions))))
            )

        connect.close = stack.close
        yield connect


@pytest.fixture
def tools(connect):
    return connect()
