"""The local broker lets in its owner, and nobody else."""

import asyncio
import json
import socket
import subprocess
import threading

import psutil
import pytest
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError
from aiokafka.protocol.admin import DescribeAclsRequest
from tests.support.command import Flowstone, eventually

from flowstone.client import Client


def answers(port, **login):
    """To a request that both the broker and the controller take."""

    async def ask():
        connection = await create_conn("127.0.0.1", port, **login)
        try:
            return await connection.send(DescribeAclsRequest(1, None, 1, None, None, 1, 1))
        finally:
            connection.close()

    try:
        return asyncio.run(ask()) is not None
    except KafkaError:
        return False


def plain(password):
    login = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "PLAIN"}
    return login | {"sasl_plain_username": "flowstone", "sasl_plain_password": password}


def ports(flowstone):
    return json.loads((flowstone.home / "kafka/ports.json").read_text())


@pytest.mark.parametrize("listener", ["broker", "controller"])
def test_no_listener_answers_without_the_secret(up, listener):
    assert not answers(ports(up)[listener])
    assert not answers(ports(up)[listener], **plain("guess"))
    assert answers(ports(up)["broker"], **plain(up.login["KAFKA_SASL_PLAIN_PASSWORD"]))


@pytest.mark.parametrize("host", [None, "127.0.0.1", "localhost"])
def test_the_owner_is_let_in_however_the_broker_is_named(up, host):
    address = host and f"{host}:{ports(up)['broker']}"
    with Client(address) as client:
        list(client.events("rules"))
    said = up.run("status", "--json", *(["--broker", address] if host else [])).stdout
    assert json.loads(said)["broker"] == up.broker


def test_another_home_is_refused_in_one_line(up, tmp_path):
    said = Flowstone(tmp_path, broker=up.broker).run("tail", "pages", status=1).stderr
    assert "wants a login" in said and said.count("\n") == 1


def test_the_secret_is_in_two_private_files_and_on_no_command_line(up):
    secret = up.login["KAFKA_SASL_PLAIN_PASSWORD"]
    files = [path for path in up.home.glob("[kr]*/**/*") if path.suffix in (".log", ".json", ".properties")]
    holding = {
        path.name: path.stat().st_mode & 0o777 for path in files if secret.encode() in path.read_bytes()
    }
    assert holding == {"client.properties": 0o600, "server.properties": 0o600}
    for process in up.processes():
        assert secret not in " ".join(process.cmdline())
    jvm = psutil.Process(json.loads((up.home / "kafka/broker.pid").read_text())["identity"]["pid"])
    assert secret not in " ".join(jvm.cmdline())


def test_a_worker_at_debug_level_logs_no_secret(up, monkeypatch):
    monkeypatch.setitem(up.env, "FLOWSTONE_KAFKA_LOG", "debug")
    monkeypatch.setitem(up.env, "FLOWSTONE_PREFIX", "debugged")
    with up.start("worker", "--roles", "memory") as worker:
        log = "".join(
            iter(lambda: "" if (line := worker.stderr.readline()).startswith("Running") else line, "")
        )
        worker.kill()
    assert "via PLAIN" in log and up.login["KAFKA_SASL_PLAIN_PASSWORD"] not in log


def test_another_broker_is_offered_no_login_even_after_env(up):
    heard = []

    def listen():
        with server.accept()[0] as connection:
            heard.append(connection.recv(4096))

    with socket.create_server(("127.0.0.1", 0)) as server:
        (listener := threading.Thread(target=listen)).start()
        up.run("status", "--broker", f"127.0.0.1:{server.getsockname()[1]}", status=1)
        listener.join()
    assert int.from_bytes(heard[0][4:6]) == 3  # Metadata, where a login would start with a handshake


def test_env_lets_kcat_in(up):
    script = f'{up.run("env").stdout}kcat -L -b "$FLOWSTONE_BROKER"'
    listed = subprocess.run(
        ["sh", "-c", script], env={"PATH": up.env["PATH"]}, capture_output=True, text=True
    )
    assert "flowstone.seeds" in listed.stdout


def test_open_is_refused_while_the_broker_runs_with_a_login(up):
    assert "flowstone down" in up.run("up", "--open", status=2).stderr


def test_open_broker_takes_anybody_until_down(cold):
    assert "not running" in cold.run("env", status=1).stderr
    done = cold.run("up", "--open")
    assert done.stdout.count("\n") == 1 and "The broker is open" in done.stderr
    assert answers(ports(cold)["broker"]) and not answers(ports(cold)["controller"])
    cold.run("down")
    with cold.start("tail", "pages", "--follow") as tail:
        try:
            eventually(
                lambda: json.loads(cold.start("status", "--json").communicate()[0] or "{}").get("broker")
            )
            assert not answers(ports(cold)["broker"])
        finally:
            tail.kill()
