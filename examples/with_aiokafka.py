"""Prints the URL of every page, and waits for more: python with_aiokafka.py HOST:PORT"""

import asyncio
import json
import os
import sys

from aiokafka import AIOKafkaConsumer

# The local broker's login, after eval "$(flowstone env)"
NAMES = ("security_protocol", "sasl_mechanism", "sasl_plain_username", "sasl_plain_password")
LOGIN = {name: value for name in NAMES if (value := os.getenv(f"KAFKA_{name.upper()}"))}


async def main(broker: str) -> None:
    consumer = AIOKafkaConsumer(
        "flowstone.pages", bootstrap_servers=broker, auto_offset_reset="earliest", **LOGIN
    )
    async with consumer:
        async for message in consumer:
            event = json.loads(message.value)
            if event["type"] == "page":
                print(event["url"], flush=True)


asyncio.run(main(sys.argv[1]))
