"""Real roles on a real broker, with a toy agent whose handler a test can hold up or break."""

import asyncio
import contextlib
import inspect

from aiokafka import TopicPartition
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError

from flowstone.events.facts import Redirect
from flowstone.events.work import Tick
from flowstone.storage.bodies import BodyStore
from flowstone.storage.files import Storage
from flowstone.streams.bus import Bus
from flowstone.streams.client import Client
from flowstone.streams.role import Role
from flowstone.streams.stage import Context, Effects, Stage, Write
from flowstone.streams.topics import Addressed


def tick(n):
    return Tick(id=str(n), crawl_id="c", at=0)


def answer(event, padding=0):
    return Redirect(id=event.id, crawl_id="c", at=0, url=event.id, status=301, target="x" * padding)


class Echo(Stage):
    """Answers each tick with a redirect of the same id."""

    name = "echo"
    topics = ("frontier",)
    accepts = (Tick,)
    padding = 0

    def __init__(self, context):
        super().__init__(context)
        self.seen = []

    async def before(self, event):
        pass

    async def handle(self, inputs):
        for message in inputs:
            self.seen.append(message.value.id)
            await self.before(message.value)
        return self.effects(inputs)

    def effects(self, inputs):
        return Effects([answer(message.value, self.padding) for message in inputs])


class Once(Echo):
    """Like the frontier, it answers only what its table has not marked."""

    table = "frontier-table"
    batch = 20
    mark = b"seen"

    def effects(self, inputs):
        new = [m for m in inputs if m.value.id.encode() not in self.state.rows(m.partition)]
        effects = super().effects(new)
        effects.writes = [Write(m.partition, m.value.id.encode(), self.mark) for m in new]
        return effects

    def marked(self):
        return {key.decode() for partition in self.state.owned() for key in self.state.rows(partition)}


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while True:
            result = condition()
            if await result if inspect.isawaitable(result) else result:
                return
            await asyncio.sleep(0.05)


def ids(count):
    return {str(n) for n in range(count)}


class Member:
    def __init__(self, role, stage):
        self.role, self.stage = role, stage
        self.task = asyncio.create_task(role.run())

    async def stop(self):
        self.task.cancel()
        await asyncio.gather(self.task, return_exceptions=True)

    async def crash(self):
        """The error that stops it."""
        await until(self.task.done, 10)
        error = self.task.exception()
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        return error


class Rig:
    def __init__(self, settings):
        self.client = Client(settings)
        self.cluster = self.client.cluster
        self.bodies = BodyStore(Storage(settings.storage))
        self.bus = Bus(self.cluster, self.bodies)
        self.context = Context(settings, self.bus, self.bodies)
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self):
        await self._stack.enter_async_context(self.bus)
        self.client.bus = self.bus
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def limit(self, topic, size):
        """Makes the broker reject larger writes to the topic. A start after this is refused."""
        name, configs = self.cluster.name(topic), {"max.message.bytes": str(size)}

        async def is_limited():
            [reply] = await admin.describe_configs([resource])
            return reply.resources[0][4][0][1] == str(size)

        resource = ConfigResource(ConfigResourceType.TOPIC, name, configs)
        async with self.cluster.admin() as admin:
            await admin.alter_configs([resource])
            await until(is_limited)

    def start(self, kind, role="role", member=None, beside=(), **attributes):
        stage = kind(self.context)
        vars(stage).update(attributes)
        started = Member(Role(role, [stage, *beside], self.context, member), stage)
        self._stack.push_async_callback(started.stop)
        return started

    async def send(self, numbers, partition=None):
        await self.bus.send(
            Addressed(tick(n), partition=n % 2 if partition is None else partition) for n in numbers
        )

    async def read(self, topic):
        return [event async for event in self.client.events([topic], follow=False)]

    async def answered(self):
        return sorted(event.id for event in await self.read("redirects"))

    async def committed(self, role="role", topic="frontier"):
        """The offset of each partition."""
        async with self.cluster.admin() as admin, asyncio.timeout(30):
            while True:
                try:
                    offsets = await admin.list_consumer_group_offsets(self.cluster.name(role))
                    break
                except KafkaError as error:  # A new broker has no coordinator for a moment.
                    if not error.retriable:
                        raise
                    await asyncio.sleep(0.05)
        partitions = [TopicPartition(self.cluster.name(topic), n) for n in range(2)]
        return [max(0, offsets[tp].offset) if tp in offsets else 0 for tp in partitions]

    async def finished(self, count, role="role", topic="frontier"):
        async def done():
            return sum(await self.committed(role, topic)) == count

        await until(done)
