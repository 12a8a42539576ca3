"""A real Kafka with a SASL_SSL listener, and an SSL listener that asks for a client certificate."""

import asyncio
import dataclasses
import hashlib
import os
import socket
import struct
from types import SimpleNamespace

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from tests.support.command import Flowstone
from tests.support.ports import free_ports
from tests.support.site import Site

from flowstone.broker.probe import require_reachable
from flowstone.broker.server import LocalBroker
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.settings import Settings
from flowstone.streams.cluster import Cluster

PASSWORD = "tide-table-4711"
MODULES = "org.apache.kafka.common.security"


def add_scram_user(address, user, password):
    """AlterUserScramCredentials, version 0, which aiokafka lacks."""

    def compact(data):
        return bytes([len(data) + 1]) + data

    salt, rounds = os.urandom(16), 4096
    salted = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, rounds)
    entry = compact(user.encode()) + b"\2" + rounds.to_bytes(4) + compact(salt) + compact(salted) + b"\0"
    request = struct.pack(">hhih", 51, 0, 1, 0) + b"\0" + b"\1\2" + entry + b"\0"
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), 30) as connection:
        connection.sendall(len(request).to_bytes(4) + request)
        assert compact(user.encode()) + b"\0\0" in connection.recv(4096)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    client, server = authority.issue_cert("client.test"), authority.issue_cert("127.0.0.1")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    client.private_key_pem.write_to_path(folder / "client.key")
    key = serialization.load_pem_private_key(server.private_key_pem.bytes(), None)
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    plain = key.private_bytes(pem, pkcs8, serialization.NoEncryption())
    (folder / "server.pem").write_bytes(plain + server.cert_chain_pems[0].bytes())
    locked = key.private_bytes(pem, pkcs8, serialization.BestAvailableEncryption(b"phrase"))
    (folder / "locked.key").write_bytes(locked)
    sasl, tls, admin = (f"127.0.0.1:{port}" for port in free_ports(3))
    listeners, prefix = f"SASL_SSL://{sasl},SSL://{tls},PLAINTEXT://{admin}", "listener.name.sasl_ssl"
    users = f'user_ada="{PASSWORD}"'
    extra = {
        "listeners": listeners,
        "advertised.listeners": listeners,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(folder / "server.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(folder / "ca.pem"),
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        f"{prefix}.plain.sasl.jaas.config": f"{MODULES}.plain.PlainLoginModule required {users};",
        f"{prefix}.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
    }
    broker = LocalBroker(dataclasses.replace(Settings.load(), home=folder / "home"), extra)
    try:
        broker.start()
        add_scram_user(admin, "ada", PASSWORD)
        ca = {"kafka_ca": folder / "ca.pem"}
        login = {"kafka_protocol": "SASL_SSL", "kafka_user": "ada", "kafka_password": PASSWORD}
        certificate = {"kafka_protocol": "SSL", "kafka_cert": "client.pem", "kafka_key": "client.key"}
        yield SimpleNamespace(
            folder=folder, sasl={"broker": sasl} | ca | login, tls={"broker": tls} | ca | certificate
        )
    finally:
        broker.stop()


@pytest.fixture
def load(secured, monkeypatch):
    def load(listener, **changes):
        monkeypatch.chdir(secured.folder)
        for name, value in (getattr(secured, listener) | changes).items():
            monkeypatch.setenv(f"FLOWSTONE_{name.upper()}", str(value))
        return Settings.load()

    return load


@pytest.mark.parametrize("listener", ["sasl", "tls"])
def test_password_or_client_certificate_lets_a_client_in(load, listener):
    settings = load(listener)
    require_reachable(settings.broker)

    async def brokers():
        async with Cluster(settings).admin() as admin:
            return (await admin.describe_cluster())["brokers"]

    assert [f"{b['host']}:{b['port']}" for b in asyncio.run(brokers())] == [settings.broker]
    assert PASSWORD not in repr(settings)


@pytest.mark.parametrize(
    ("listener", "changes", "message"),
    [
        ("sasl", {"kafka_password": "wrong-4711"}, "refused the user 'ada'"),
        ("sasl", {"kafka_password": "wrong-4711", "kafka_mechanism": "scram-sha-512"}, "refused the user"),
        ("sasl", {"kafka_mechanism": "SCRAM-SHA-256"}, "does not offer SCRAM-SHA-256"),
        ("sasl", {"kafka_mechanism": "GSSAPI"}, "choose from PLAIN"),
        ("sasl", {"kafka_ca": "other-ca.pem"}, "Cannot trust Kafka"),
        ("sasl", {"kafka_ca": "missing.pem"}, "missing.pem: No such file"),
        ("sasl", {"kafka_ca": "client.key"}, "not a PEM certificate"),
        ("sasl", {"kafka_password": ""}, "needs FLOWSTONE_KAFKA_USER and FLOWSTONE_KAFKA_PASSWORD"),
        ("sasl", {"kafka_protocol": ""}, "FLOWSTONE_KAFKA_CA needs FLOWSTONE_KAFKA_PROTOCOL"),
        ("tls", {"kafka_key": "locked.key"}, "is encrypted"),
        ("tls", {"kafka_key": "ca.pem"}, "not a PEM certificate and its key"),
    ],
)
def test_wrong_setting_is_named_in_one_line(load, listener, changes, message):
    with pytest.raises(InputError, match=message) as caught:
        require_reachable(load(listener, **changes).broker)
    assert "\n" not in str(caught.value) and "4711" not in str(caught.value)


@pytest.mark.parametrize(
    ("listener", "changes"),
    [
        ("tls", {"kafka_cert": "", "kafka_key": ""}),
        ("sasl", {"kafka_protocol": "SSL", "kafka_user": ""}),
        ("sasl", {"kafka_protocol": "", "kafka_user": "", "kafka_ca": ""}),
    ],
)
def test_broker_that_hangs_up_points_at_the_protocol(load, listener, changes):
    with pytest.raises(FlowstoneError, match="FLOWSTONE_KAFKA_PROTOCOL"):
        require_reachable(load(listener, **changes).broker)


def test_crawl_over_scram_leaves_the_password_nowhere(secured, tmp_path):
    flowstone = Flowstone(tmp_path, **secured.sasl, kafka_mechanism="SCRAM-SHA-512", kafka_log="debug")
    command_lines = []

    def page(_):
        command_lines.extend(" ".join(process.info["cmdline"]) for process in flowstone.processes())
        return "<title>Home</title><p>Low water.</p>"

    try:
        with Site({"/": page}) as site:
            done = flowstone.run("crawl", site.url(), "--render", "never", "--no-archive")
    finally:
        flowstone.run("down")
    assert flowstone.run("query", "select title from pages", "--format", "csv").stdout.split()[1:] == ["Home"]
    assert command_lines and PASSWORD not in "".join([*command_lines, done.stdout, done.stderr])
    files = [path for path in flowstone.home.rglob("*") if path.is_file()]
    assert any(b"SCRAM-SHA-512" in path.read_bytes() for path in files)  # The logs do tell of the login.
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []
