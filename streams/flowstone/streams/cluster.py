"""One Kafka cluster as the settings name it: connections, topic names and administration."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from flowstone.events.errors import OutageError
from flowstone.settings import Settings
from flowstone.streams.security import client_security
from flowstone.streams.topics import CHANGELOG, CONFIGS, TABLES

PATIENCE = 60  # seconds that a broker may be away before that counts as an outage


class Cluster:
    def __init__(self, settings: Settings) -> None:
        if settings.broker is None:
            raise ValueError("the settings name no broker")
        self.settings = settings
        self.address = settings.broker

    def name(self, short: str) -> str:
        """The full name of a topic or a consumer group."""
        return f"{self.settings.prefix}.{short}"

    def short(self, name: str) -> str:
        return name.removeprefix(f"{self.settings.prefix}.")

    def client_options(self) -> dict[str, Any]:
        options = {"bootstrap_servers": self.address, "client_id": "flowstone", "retry_backoff_ms": 40}
        return options | client_security(self.settings)

    @contextlib.contextmanager
    def outages(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise OutageError(f"The broker at {self.address} did not answer for {PATIENCE} s.") from None
        except KafkaError as error:
            raise OutageError(f"The broker at {self.address} failed: {error}") from error

    @contextlib.asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        client = AIOKafkaAdminClient(**self.client_options())
        with self.outages():
            try:
                await client.start()
                yield client
            finally:
                await client.close()

    @contextlib.asynccontextmanager
    async def reader(self, wait: float = 0.2) -> AsyncIterator[AIOKafkaConsumer]:
        """A consumer with no group, which commits nothing. An idle poll lasts `wait` seconds."""
        consumer = AIOKafkaConsumer(
            **self.client_options(),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=int(wait * 1000),
            check_crcs=False,
        )
        with self.outages():
            try:
                await consumer.start()
                yield consumer
            finally:
                # aiokafka lets the cancellation of its own tasks escape.
                with contextlib.suppress(asyncio.CancelledError):
                    await consumer.stop()

    async def declare(self) -> dict[str, int]:
        """Creates the topics that are missing. Returns the number of partitions of each, by short name."""
        async with self.admin() as admin, asyncio.timeout(PATIENCE):
            while True:
                described = await admin.describe_topics([self.name(short) for short in (*CONFIGS, *TABLES)])
                counts = {self.short(topic["topic"]): len(topic["partitions"]) for topic in described}
                missing = [short for short, count in counts.items() if not count]
                if not missing:
                    return counts
                reply = await admin.create_topics([self._new_topic(short, counts) for short in missing])
                for name, code, *message in reply.topic_errors:
                    if code and for_code(code) is not TopicAlreadyExistsError:
                        raise OutageError(
                            f"Cannot create the topic {name}: {message or for_code(code).__name__}"
                        )
                await asyncio.sleep(0.03)

    async def truncate(self, topic: str, partition: int, before: int) -> None:
        async with self.admin() as admin:
            await admin.delete_records({TopicPartition(self.name(topic), partition): RecordsToDelete(before)})

    def _new_topic(self, short: str, counts: dict[str, int]) -> NewTopic:
        partitions = counts[TABLES.get(short, short)] or self.settings.partitions
        topic = NewTopic(self.name(short), partitions, 1, topic_configs=CONFIGS.get(short, CHANGELOG))
        topic.replication_factor = -1  # the cluster's default, which the constructor does not accept
        return topic
