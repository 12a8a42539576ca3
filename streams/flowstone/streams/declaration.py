"""Creates the topics that are missing, and refuses those whose settings would lose events."""

import asyncio
import logging
from collections.abc import Callable, Mapping

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    InvalidReplicationFactorError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)

from flowstone.events.errors import InputError, OutageError
from flowstone.settings import Settings
from flowstone.streams.topics import A_DAY, DECLARED, MAX_MESSAGE_BYTES, ONE_PARTITION, TABLES

DENIED = TopicAuthorizationFailedError.errno
SET_ON_TOPIC = 1  # a setting's source in DescribeConfigs; the others are the broker's defaults
TUNING = ("flush.messages", "segment.bytes", "segment.ms")  # added to a topic that has no choice of its own
RETRY = 0.03

log = logging.getLogger(__name__)


class SetupError(OutageError, InputError):
    """The cluster is set up wrongly. A worker stops as in an outage, but a restart will not help."""


def corrections(short: str, actual: Mapping[str, str]) -> dict[str, str]:
    """The settings that the topic must be given before it is safe."""
    intended, needed = DECLARED[short], {}
    policy = actual.get("cleanup.policy", "delete")
    is_state = "compact" in intended["cleanup.policy"]
    if "compact" in policy and not is_state:
        needed["cleanup.policy"] = "delete"
    # Leases are released again and progress is sent again, so those may expire at any time.
    if intended is not A_DAY and ("delete" in policy or not is_state):
        for name in ("retention.ms", "retention.bytes"):
            found, wanted = int(actual.get(name, -1)), int(intended.get(name, -1))
            if found >= 0 and not 0 <= wanted <= found:
                needed[name] = str(wanted)
    # A batch's own header comes on top of the largest message.
    if int(actual.get("max.message.bytes", 1 << 20)) < MAX_MESSAGE_BYTES + 1000:
        needed["max.message.bytes"] = str(1 << 20)
    return needed


class Declaration:
    def __init__(self, admin: AIOKafkaAdminClient, settings: Settings, name: Callable[[str], str]) -> None:
        self._admin, self._settings, self._name = admin, settings, name
        self._shorts = {name(short): short for short in DECLARED}

    async def run(self) -> dict[str, int]:
        created: set[str] = set()
        while not all((counts := await self._partitions()).values()):
            created |= await self._create(counts)
            await asyncio.sleep(RETRY)
        for table, source in TABLES.items():
            if counts[table] != counts[source]:
                raise SetupError(
                    f"The topic {self._name(source)} has {counts[source]} partitions and {self._name(table)} "
                    f"has {counts[table]}, so events would miss their state. Use a new FLOWSTONE_PREFIX."
                )
        while not await self._check(created):
            await asyncio.sleep(RETRY)
        return counts

    async def _partitions(self) -> dict[str, int]:
        described = await self._admin.describe_topics(list(self._shorts))
        if denied := [topic["topic"] for topic in described if topic["error_code"] == DENIED]:
            raise TopicAuthorizationFailedError(min(denied))
        return {self._shorts[topic["topic"]]: len(topic["partitions"]) for topic in described}

    async def _create(self, counts: Mapping[str, int]) -> set[str]:
        topics = []
        for short in (short for short, count in counts.items() if not count):
            usual = 1 if TABLES.get(short, short) in ONE_PARTITION else self._settings.partitions
            partitions = counts[TABLES.get(short, short)] or usual
            topic = NewTopic(self._name(short), partitions, 1, topic_configs=DECLARED[short])
            # -1 is the cluster's default, which the constructor does not accept.
            topic.replication_factor = self._settings.replicas or -1
            topics.append(topic)
        answers = (await self._admin.create_topics(topics)).topic_errors
        for name, code, *message in answers:
            if code and (error := for_code(code)) is not TopicAlreadyExistsError:
                cause = f"Cannot create the topic {name}: {message[0] if any(message) else error.__name__}"
                if code == DENIED:
                    raise SetupError(
                        f"{cause} Allow Create on the topics that start with `{self._name('')}`."
                    )
                if error is InvalidReplicationFactorError:
                    raise SetupError(f"{cause} Set FLOWSTONE_REPLICAS to at most the number of brokers.")
                raise OutageError(cause)
        return {name for name, code, *_ in answers if not code}

    async def _check(self, created: set[str]) -> bool:
        """False while a broker has yet to hear of a new topic."""
        resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in self._shorts]
        [reply] = await self._admin.describe_configs(resources)
        unchecked, unsafe, tuned = [], [], {}
        for code, _, _, name, entries in sorted(reply.resources, key=lambda resource: resource[3]):
            if code and for_code(code).retriable:
                return False
            actual = {key: value for key, value, *_ in entries if value is not None}
            own = {key: value for key, value, _, source, *_ in entries if source == SET_ON_TOPIC}
            needed, intended = corrections(self._shorts[name], actual), DECLARED[self._shorts[name]]
            if code:
                unchecked += [] if name in created else [name]
            elif needed:
                if own or not await self._adopt(name, needed):
                    unsafe.append((name, needed, actual))
            elif tuning := {key: intended[key] for key in TUNING if key in intended and key not in own}:
                tuned[name] = own | tuning
        if tuned and not unsafe:
            await self._alter(tuned)  # If that is denied, nothing is lost.
        if unsafe:
            name, needed, actual = unsafe[0]
            others = f" Also unsafe: {', '.join(other for other, *_ in unsafe[1:])}." if unsafe[1:] else ""
            raise SetupError(
                f"The topic {name} would lose events, with {_listed({key: actual[key] for key in needed})}. "
                f"Run `kafka-configs.sh --bootstrap-server {self._settings.broker} --alter --topic {name} "
                f"--add-config {_listed(needed)}`.{others}"
            )
        if unchecked:
            log.warning(
                "Cannot check that the topics keep their events. "
                "Allow DescribeConfigs on those that start with `%s`.",
                self._name(""),
            )
        return True

    async def _adopt(self, name: str, needed: dict[str, str]) -> bool:
        """A topic with no setting of its own was made by the broker, for a client that came before us."""
        if not await self._alter({name: DECLARED[self._shorts[name]] | needed}):
            return False
        log.warning("The topic %s had only the broker's defaults, and now has %s.", name, _listed(needed))
        return True

    async def _alter(self, configs: Mapping[str, dict[str, str]]) -> bool:
        """Replaces all of each topic's own settings."""
        resources = [ConfigResource(ConfigResourceType.TOPIC, name, each) for name, each in configs.items()]
        replies = await self._admin.alter_configs(resources)
        return not any(code for reply in replies for code, *_ in reply.resources)


def _listed(configs: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in configs.items())
