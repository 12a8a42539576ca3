"""`flowstone mcp`: the tools for a language model, on standard input and output."""

from typing import Annotated

import typer

from flowstone.cli.options import Broker, Storage


def mcp(
    allow_private: Annotated[
        bool, typer.Option("--allow-private", help="Let the tools reach loopback and private addresses.")
    ] = False,
    broker: Broker = None,
    storage: Storage = None,
) -> None:
    """Serve fetching, crawling, search, SQL and compression to an MCP client, over stdio."""
    import asyncio

    from flowstone.mcp.server import serve
    from flowstone.settings import Settings

    asyncio.run(serve(Settings.load(broker, storage), allow_private))
