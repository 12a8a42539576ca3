"""Searches the latest crawl as a language model would, over MCP: python with_mcp.py WORDS"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(words: str) -> None:
    # The SDK passes on few variables unless told to, and the server needs any FLOWSTONE_HOME.
    server = StdioServerParameters(command="flowstone", args=["mcp"], env=dict(os.environ))
    async with Client(server) as client:
        found = await client.call_tool("search", {"query": words, "crawl_id": "last"})
    text = found.content[0].text
    if found.is_error or not text.startswith("{"):
        sys.exit(text)
    for hit in map(json.loads, text.splitlines()):
        print(hit["url"], hit["snippet"])


asyncio.run(main(" ".join(sys.argv[1:])))
