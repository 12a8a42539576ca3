"""One Kafka cluster as the settings name it: connections, topic names and administration."""

import asyncio
import contextlib
import types
from collections.abc import AsyncIterator, Iterator
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import (
    CorruptRecordException,
    GroupAuthorizationFailedError,
    KafkaError,
    TopicAuthorizationFailedError,
)
from aiokafka.protocol.metadata import MetadataRequest

from flowstone.events.errors import OutageError
from flowstone.settings import Settings
from flowstone.streams.declaration import Declaration, SetupError
from flowstone.streams.security import client_security

TIMEOUT = 60  # seconds that a broker may be away before that counts as an outage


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
            raise OutageError(f"The broker at {self.address} did not answer for {TIMEOUT} s.") from None
        except KafkaError as error:
            raise self._explained(error) from error

    @contextlib.asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        client = AIOKafkaAdminClient(**self.client_options())
        forbid_auto_creation(client)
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
        )
        forbid_auto_creation(consumer)
        with self.outages():
            try:
                await consumer.start()
                yield consumer
            finally:
                # aiokafka lets the cancellation of its own tasks escape.
                with contextlib.suppress(asyncio.CancelledError):
                    await consumer.stop()

    async def declare(self) -> dict[str, int]:
        """Creates the missing topics and checks all. Returns each one's partition count, by short name."""
        async with self.admin() as admin, asyncio.timeout(TIMEOUT):
            return await Declaration(admin, self.settings, self.name).run()

    async def truncate(self, topic: str, partition: int, before: int) -> None:
        async with self.admin() as admin:
            await admin.delete_records({TopicPartition(self.name(topic), partition): RecordsToDelete(before)})

    def _explained(self, error: KafkaError) -> OutageError:
        prefix = self.settings.prefix
        if isinstance(error, GroupAuthorizationFailedError):
            return SetupError(
                f"The broker at {self.address} denies this user its consumer groups. "
                f"Allow Read on the groups that start with `{prefix}.`."
            )
        if isinstance(error, TopicAuthorizationFailedError):
            which = f" ({error.args[0]})" if error.args else ""
            return SetupError(
                f"The broker at {self.address} denies this user a topic{which}. "
                f"Allow Read, Write and Delete on the topics that start with `{prefix}.`."
            )
        if isinstance(error, CorruptRecordException):
            return OutageError(
                f"The log at {self.address} is damaged: {' '.join(map(str, error.args))}. "
                "Restore that partition from another replica or a backup."
            )
        return OutageError(f"The broker at {self.address} failed: {error}")


def forbid_auto_creation(owner: Any) -> None:
    """aiokafka lets the broker create each topic that it asks about, and has no option against that."""
    client = getattr(owner, "client", None) or owner._client
    connect = client._get_conn

    def send(connection: AIOKafkaConnection, request: Any, expect_response: bool = True) -> Any:
        if isinstance(request, MetadataRequest):
            request._allow_auto_topic_creation = False
        return AIOKafkaConnection.send(connection, request, expect_response)

    async def get_conn(*args: Any, **kwargs: Any) -> AIOKafkaConnection | None:
        if connection := await connect(*args, **kwargs):
            connection.send = types.MethodType(send, connection)
        return connection

    client._get_conn = get_conn
