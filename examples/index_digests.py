"""Keeps each page's latest Markdown, and prints every change: python index_digests.py HOST:PORT"""

import asyncio
import json
import os
import sys
from collections import defaultdict

from aiokafka import AIOKafkaConsumer

NAMES = ("security_protocol", "sasl_mechanism", "sasl_plain_username", "sasl_plain_password")
LOGIN = {name: value for name in NAMES if (value := os.getenv(f"KAFKA_{name.upper()}"))}  # flowstone env


async def main(broker: str) -> None:
    index: dict[str, str] = {}  # stands for a search index or a vector store
    seen_at: dict[str, float] = {}  # when the site was asked, which a replay does not change
    arriving: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    consumer = AIOKafkaConsumer(
        "flowstone.digests", bootstrap_servers=broker, auto_offset_reset="earliest", **LOGIN
    )
    async with consumer:
        async for message in consumer:
            event, url = json.loads(message.value), message.key.decode()
            if event["at"] < seen_at.get(url, 0):
                continue  # of an older snapshot
            # After a `delete`, the snapshot before it counts again, and is sent once more.
            seen_at[url] = 0 if event.get("deleted") else event["at"]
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
