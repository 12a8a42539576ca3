import ipaddress
import socket
import subprocess
import threading

import msgspec
import psutil
import pytest

from flowstone.broker import config, process
from flowstone.broker.probe import is_serving, require_reachable
from flowstone.broker.server import LocalBroker
from flowstone.events.errors import FlowstoneError, InputError


def kcat(broker, *arguments, text=None):
    command = ["kcat", "-q", "-F", broker.folder / "client.properties", "-t", "notes", *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True, timeout=60).stdout


def test_log_survives_a_kill_and_the_loss_of_both_ports(local_settings, kafka):
    broker = LocalBroker(local_settings, {"auto.create.topics.enable": "true"})
    try:
        address = broker.start()
        assert address != kafka
        assert LocalBroker(local_settings).launch() == address
        password = broker.password()
        kcat(broker, "-P", text="kept\n")

        jvm = psutil.Process(broker.pid)
        listening = [c.laddr for c in jvm.net_connections() if c.status == psutil.CONN_LISTEN]
        assert len(listening) == 2 and all(ipaddress.ip_address(ip).is_loopback for ip, _ in listening)
        jvm.kill()
        jvm.wait()
        assert broker.address() is None

        with socket.create_server(listening[0]), socket.create_server(listening[1]):
            moved = broker.start()
        assert moved != address and broker.password() not in (password, None)
        assert kcat(broker, "-C", "-e") == "kept\n"
    finally:
        broker.stop()
    assert broker.pid is None
    assert (broker.folder / "log/.kafka_cleanshutdown").exists()


def test_broker_that_cannot_start_says_why_in_the_value_it_was_given(local_settings):
    broker = LocalBroker(local_settings, {"num.io.threads": "é \\t日本😀"})
    with pytest.raises(FlowstoneError) as caught:
        broker.start()
    assert "é \\t日本😀 for configuration num.io.threads" in str(caught.value)


def test_extra_listeners_join_the_built_in_ones():
    values = config.server_properties(config.Ports(1, 2), False, {"listeners": "SSL://127.0.0.1:3"}, None)
    assert values["listeners"] == "LOCAL://127.0.0.1:1,CONTROLLER://127.0.0.1:2,SSL://127.0.0.1:3"


def test_reused_pid_is_never_signalled(tmp_path):
    daemon = process.Daemon(tmp_path, "d")
    daemon.spawn(["sleep", "60"], {"PATH": "/bin:/usr/bin"})
    stranger = daemon.find()
    try:
        record = msgspec.json.decode((tmp_path / "d.pid").read_bytes())
        record["identity"]["created"] -= 1
        record["mark"] = "an earlier process"
        process.save(tmp_path / "d.pid", record)
        assert daemon.find() is None
        process.stop([daemon], 0)
        with pytest.raises(psutil.TimeoutExpired):
            stranger.wait(0.1)
    finally:
        stranger.kill()


def test_another_cluster_on_our_port_is_not_taken_for_ours(kafka):
    require_reachable(kafka)
    assert not is_serving(kafka, config.new_identity()["cluster.id"])


def test_one_live_server_in_a_list_is_enough(kafka):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        require_reachable(f"{address}, {kafka}")
        with pytest.raises(FlowstoneError, match="refused"):
            require_reachable(address)


@pytest.mark.parametrize(
    ("reply", "cause"), [(b"HTTP/1.1 400 Bad\r\n", "something else"), (b"", "timed out")]
)
def test_server_that_is_not_kafka_is_unreachable(reply, cause):
    def answer():
        with server.accept()[0] as connection:
            connection.sendall(reply)
            while connection.recv(100):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer).start()
        with pytest.raises(FlowstoneError, match=cause):
            require_reachable(f"127.0.0.1:{server.getsockname()[1]}", timeout=3 if reply else 0.1)


@pytest.mark.parametrize("address", ["", "localhost:x", "localhost:70000", "http://localhost:1", "a b:1"])
def test_malformed_address_is_bad_input(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        require_reachable(address)
