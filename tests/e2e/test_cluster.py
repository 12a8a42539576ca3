"""Flowstone on somebody else's Kafka, which has Apache's defaults and checks ACLs."""

import asyncio
import dataclasses
import uuid
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.admin import CreateAclsRequest, DeleteGroupsRequest
from tests.support.command import Flowstone, eventually
from tests.support.garden import chain
from tests.support.ports import free_ports
from tests.support.site import Site

from flowstone.broker.server import LocalBroker
from flowstone.settings import Settings
from flowstone.streams.topics import PUBLIC, READS

PLAIN = ("--render", "never", "--no-memory")
# Where the local broker differs from them in a way that a client can tell.
APACHE_DEFAULTS = {
    "auto.create.topics.enable": "true",
    "group.initial.rebalance.delay.ms": "3000",
    "group.min.session.timeout.ms": "6000",
    "log.segment.bytes": str(1 << 30),
    "offsets.retention.minutes": "10080",
    "offsets.topic.num.partitions": "50",
}
ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home, address = tmp_path_factory.mktemp("cluster"), f"127.0.0.1:{free_ports(1)[0]}"
    listener = dict.fromkeys(("listeners", "advertised.listeners"), f"OPEN://{address}")
    listener["listener.security.protocol.map"] = "OPEN:PLAINTEXT"
    broker = LocalBroker(dataclasses.replace(Settings.load(), home=home), listener | APACHE_DEFAULTS | ACLS)
    try:
        broker.start()
        yield SimpleNamespace(address=address, log=home / "kafka" / "log")
    finally:
        broker.stop()


@pytest.fixture
def user(cluster, tmp_path):
    prefix = f"t{uuid.uuid4().hex[:12]}"
    flowstone = Flowstone(tmp_path, broker=cluster.address, prefix=prefix)
    flowstone.address, flowstone.prefix = cluster.address, prefix
    yield flowstone
    flowstone.run("down")


def administer(user, act):
    async def connected():
        admin = AIOKafkaAdminClient(bootstrap_servers=user.address)
        try:
            await admin.start()
            return await act(admin)
        finally:
            await admin.close()

    return asyncio.run(connected())


def described(user, topic):
    """Its settings, and its number of partitions."""

    async def ask(admin):
        name = f"{user.prefix}.{topic}"
        [reply] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
        [layout] = await admin.describe_topics([name])
        settings = {key: value for key, value, *_ in reply.resources[0][4]}
        return settings | {"partitions": len(layout["partitions"])}

    return administer(user, ask)


def create(user, topic, configs):
    new = NewTopic(f"{user.prefix}.{topic}", 2, 1, topic_configs=configs)
    administer(user, lambda admin: admin.create_topics([new]))


def one_line(user, *arguments, status):
    with user.start(*arguments) as process:
        try:
            said = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    [line] = [line for line in said.splitlines() if not line.startswith("Running")]
    assert process.returncode == status, line
    return line


def test_topics_are_created_as_intended_though_the_broker_would_create_them(user):
    user.run("publish", "http://127.0.0.1/")
    for topic in PUBLIC:
        found = described(user, topic)
        assert found["partitions"] == (1 if topic == "commands" else 2)
        assert (found["retention.ms"], found["cleanup.policy"]) == ("-1", "delete")
        assert (found["segment.bytes"], found["segment.ms"]) == (str(64 << 20), "86400000")
    assert "compact" in described(user, "frontier-table")["cleanup.policy"]
    assert [described(user, topic)["flush.messages"] for topic in ("crawls", "archive-table")] == ["1", "1"]


def test_topics_that_a_producer_or_an_earlier_release_made_are_kept_and_made_safe(user):
    async def send():
        async with AIOKafkaProducer(bootstrap_servers=user.address) as producer:
            await producer.send_and_wait(f"{user.prefix}.seeds", b'{"url": "http://127.0.0.1/early"}')

    asyncio.run(send())
    assert described(user, "seeds")["retention.ms"] == "604800000"
    earlier = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}
    create(user, "crawls", earlier | {"compression.type": "zstd"})
    assert "/early" in user.run("tail", "seeds", "--from", "beginning").stdout
    # A broker hears of new settings a little after the controller has accepted them.
    eventually(lambda: described(user, "seeds")["retention.ms"] == "-1")
    wanted = earlier | {"compression.type": "zstd", "flush.messages": "1", "segment.bytes": str(64 << 20)}
    eventually(lambda: described(user, "crawls").items() >= wanted.items())


@pytest.mark.parametrize(
    ("topic", "configs", "cure"),
    [
        ("pages", {"retention.ms": "3600000"}, "retention.ms=-1"),
        ("records", {"retention.ms": "-1", "cleanup.policy": "compact"}, "cleanup.policy=delete"),
        ("frontier-table", {"retention.ms": "-1", "retention.bytes": "9999999"}, "retention.bytes=-1"),
    ],
)
def test_topic_that_was_set_to_lose_events_is_refused_with_the_cure(user, topic, configs, cure):
    create(user, topic, configs)
    line = one_line(user, "publish", "http://127.0.0.1/", status=2)
    assert f"--topic {user.prefix}.{topic} --add-config {cure}`" in line
    assert described(user, topic).items() >= configs.items()


def test_more_replicas_than_brokers_is_refused(user):
    user.env["FLOWSTONE_REPLICAS"] = "3"
    assert "FLOWSTONE_REPLICAS" in one_line(user, "publish", "http://127.0.0.1/", status=2)


def test_user_with_no_right_to_its_groups_is_told_in_one_line(user):
    group, prefixed, read, allow = 3, 4, 3, 3
    only_another = CreateAclsRequest(group, user.prefix, prefixed, "User:another", "*", read, allow)
    assert administer(user, lambda admin: admin._send_request(only_another)).creation_responses[0][0] == 0
    cure = f"Allow Read on the groups that start with `{user.prefix}.`"
    assert cure in one_line(user, "worker", status=2)
    with Site(chain(1)) as site, user.start("crawl", site.url(), *PLAIN) as crawl:
        try:
            said = crawl.communicate(timeout=90)[1]
        finally:
            crawl.kill()
    assert crawl.returncode and cure in said.splitlines()[-1] and "Traceback" not in said


def test_damaged_record_is_noticed_by_a_reader_and_by_a_worker(user, cluster):
    user.run("publish", "http://127.0.0.1/right")
    [segment] = [path for path in cluster.log.glob(f"{user.prefix}.seeds-*/*.log") if path.stat().st_size]
    with segment.open("r+b") as file:
        file.seek(segment.read_bytes().index(b"right"))
        file.write(b"wrong")
    assert "is damaged" in one_line(user, "tail", "seeds", "--from", "beginning", status=1)
    assert "is damaged" in one_line(user, "worker", "--roles", "frontier", status=1)


@pytest.mark.long
def test_nothing_finished_is_done_again_after_kafka_forgets_the_groups(user):
    async def forget(admin):
        names = [f"{user.prefix}.{role}" for role in READS]
        replies = [
            await admin._send_request(DeleteGroupsRequest([name]), await admin.find_coordinator(name))
            for name in names
        ]
        return all(reply.results[0][1] in (0, 69) for reply in replies)  # 69: there is no such group

    with Site(chain(3)) as old, Site(chain(2)) as new:
        user.crawl(old.url(), *PLAIN, "--no-archive")
        user.run("delete", user.rows("select crawl_id from pages")[0][0])
        eventually(lambda: administer(user, forget))
        asked = len(old.requests)
        user.crawl(new.url(), *PLAIN, "--no-archive")
    assert len(old.requests) == asked
    assert sorted(user.rows("select url from pages")) == [(new.url("/"),), (new.url("/1"),)]
