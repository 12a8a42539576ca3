"""Prints the URL of every page, and waits for more: python with_aiokafka.py HOST:PORT"""

import asyncio
import json
import sys

from aiokafka import AIOKafkaConsumer


async def main(broker: str) -> None:
    consumer = AIOKafkaConsumer("flowstone.pages", bootstrap_servers=broker, auto_offset_reset="earliest")
    async with consumer:
        async for message in consumer:
            event = json.loads(message.value)
            if event["type"] == "page":
                print(event["url"], flush=True)


asyncio.run(main(sys.argv[1]))
