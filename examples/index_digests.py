"""Keeps each page's latest Markdown, and prints every change: python index_digests.py HOST:PORT"""

import asyncio
import json
import sys
from collections import defaultdict

from aiokafka import AIOKafkaConsumer


async def main(broker: str) -> None:
    index: dict[str, str] = {}  # stands for a search index or a vector store
    arriving: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    consumer = AIOKafkaConsumer("flowstone.digests", bootstrap_servers=broker, auto_offset_reset="earliest")
    async with consumer:
        async for message in consumer:
            event, url = json.loads(message.value), message.key.decode()
            if event["type"] == "removal":
                index.pop(url, None)
                print(json.dumps({"url": url, "markdown": None}), flush=True)
                continue
            parts = arriving[url, event["content_sha256"]]
            parts[event["part"]] = event["markdown"]
            if len(parts) == event["parts"]:
                del arriving[url, event["content_sha256"]]
                index[url] = "".join(parts[number] for number in sorted(parts))
                print(json.dumps({"url": url, "markdown": index[url]}), flush=True)


asyncio.run(main(sys.argv[1]))
