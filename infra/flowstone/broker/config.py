"""What the local broker is told: its ports, its identity and server.properties."""

import base64
import random
import secrets
import socket
import uuid
from collections.abc import Mapping

import msgspec

from flowstone.settings.login import USER

HOST = "127.0.0.1"
# Below the ephemeral range: an outgoing connection could take the port in the seconds before Kafka binds.
PORTS = range(20000, 32000)
LOGGING = {
    "appender.out.type": "Console",
    "appender.out.name": "out",
    "appender.out.layout.type": "PatternLayout",
    "appender.out.layout.pattern": "%d %p %c{1}: %m%n",
    "rootLogger.level": "WARN",
    "rootLogger.appenderRef.out.ref": "out",
}


class Ports(msgspec.Struct, frozen=True):
    broker: int
    controller: int
    folder: str = ""  # that they were chosen for

    @property
    def address(self) -> str:
        return f"{HOST}:{self.broker}"


def choose_ports(kept: Ports | None, folder: str) -> Ports:
    """Keeps each port that is still free, so that an exported FLOWSTONE_BROKER stays true."""
    candidates = filter(_is_free, random.SystemRandom().sample(PORTS, 200))
    broker = kept.broker if kept and _is_free(kept.broker) else next(candidates)
    if kept and kept.controller != broker and _is_free(kept.controller):
        return Ports(broker, kept.controller, folder)
    return Ports(broker, next(port for port in candidates if port != broker), folder)


def new_password() -> str:
    return secrets.token_hex(24)


def new_identity() -> dict[str, str]:
    """meta.properties. With a static quorum Kafka needs no more formatting, which saves starting a JVM."""
    return {"version": "1", "node.id": "1", "cluster.id": _kafka_uuid(), "directory.id": _kafka_uuid()}


def server_properties(
    ports: Ports, restart: bool, extra: Mapping[str, str], password: str | None
) -> dict[str, str]:
    """With no password, clients need no login. The controller, which only Kafka itself calls, always does."""
    protocol = "SASL_PLAINTEXT" if password else "PLAINTEXT"
    listeners = {
        "listeners": f"LOCAL://{ports.address},CONTROLLER://{HOST}:{ports.controller}",
        "advertised.listeners": f"LOCAL://{ports.address}",
        "listener.security.protocol.map": f"LOCAL:{protocol},CONTROLLER:SASL_PLAINTEXT,"
        "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
    }
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        # A dynamic quorum writes its port into the log, after which the port cannot change.
        "controller.quorum.voters": f"1@{HOST}:{ports.controller}",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "LOCAL",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        **_plain_login("controller", new_password()),
        **(_plain_login("local", password) if password else {}),
        "log.dirs": "log",  # relative to the broker's folder, so a home can be moved
        "auto.create.topics.enable": "false",
        "offsets.topic.num.partitions": "1",
        "offsets.topic.replication.factor": "1",
        "offsets.retention.minutes": str(100 * 365 * 24 * 60),
        "transaction.state.log.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "group.initial.rebalance.delay.ms": "0",
        "group.min.session.timeout.ms": "1000",
        "group.coordinator.append.linger.ms": "0",
        # Starting and stopping each wait for a heartbeat or two.
        "broker.heartbeat.interval.ms": "100",
        # Kafka 4.0 sits out the last broker's session at every restart, even after a clean stop. A stall
        # longer than the session fences the broker until its next heartbeat, and clients retry.
        "broker.session.timeout.ms": "2000" if restart else "18000",
        "log.index.size.max.bytes": str(1 << 19),
        "log.segment.bytes": str(1 << 27),  # bounds what is read again after a crash
        # What `delete` cuts must leave the disk, also when the broker lives only for seconds.
        "log.retention.check.interval.ms": "5000",
        "log.initial.task.delay.ms": "1000",
        "log.segment.delete.delay.ms": "1000",
        "log.cleaner.dedupe.buffer.size": str(1 << 24),
        "num.network.threads": "2",
        "num.io.threads": "4",
        **extra,
        # The caller cannot know our ports, so its listeners join ours.
        **{key: f"{ours},{extra[key]}" if key in extra else ours for key, ours in listeners.items()},
    }


def as_properties(values: Mapping[str, str]) -> str:
    """Java reads these files as Latin-1 with backslash escapes."""
    return "".join(f"{key}={''.join(map(_escape, value))}\n" for key, value in values.items())


def _plain_login(listener: str, password: str) -> dict[str, str]:
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    # The first two are what Kafka logs in to itself with, and the third is whom it lets in.
    users = f'username="{USER}" password="{password}" user_{USER}="{password}"'
    return {
        f"listener.name.{listener}.sasl.enabled.mechanisms": "PLAIN",
        f"listener.name.{listener}.plain.sasl.jaas.config": f"{module} required {users};",
    }


def _escape(character: str) -> str:
    if "!" <= character <= "~" and character != "\\":
        return character
    return "\\u" + character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")


def _kafka_uuid() -> str:
    text = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    return _kafka_uuid() if text.startswith("-") else text  # Kafka's tools would take it for a flag.


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
