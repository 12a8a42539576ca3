"""Asks whether Kafka answers at an address, in milliseconds: without TLS, with no client imported."""

import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor, as_completed

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.settings import Settings
from flowstone.settings.login import USER

METADATA = 3
SASL_HANDSHAKE = 17
SASL_AUTHENTICATE = 36
NO_TOPICS = struct.pack(">i?", 0, False)
CORRELATION = b"flow"


def require_reachable(address: str, timeout: float = 3, settings: Settings | None = None) -> None:
    """Passes if Kafka lets us in at any of the comma-separated HOST:PORT pairs.

    TLS and SASL are those of the settings, or else of the environment.
    """
    settings = settings or Settings.load(address)
    servers = [_split(server.strip()) for server in address.split(",")]
    with ThreadPoolExecutor(len(servers)) as pool:
        asked = [pool.submit(_greet, server, timeout, settings) for server in servers]
        errors = [answer.exception() for answer in as_completed(asked)]
    if all(errors):
        if refusals := [error for error in errors if isinstance(error, InputError)]:
            raise refusals[0]
        cause = getattr(errors[0], "strerror", None) or errors[0]
        raise FlowstoneError(
            f"Cannot reach Kafka at {address}: {cause}. "
            "Check the address and FLOWSTONE_KAFKA_PROTOCOL, "
            "or leave out --broker and FLOWSTONE_BROKER to use a local one."
        )


def is_serving(address: str, cluster_id: str, password: str | None = None) -> bool:
    """True once that very cluster lists a broker, and so can take topics."""
    try:
        reply = _metadata(_split(address), 1, password)
    except OSError:
        return False
    brokers = int.from_bytes(reply[4:8])  # after the throttle time
    return brokers > 0 and cluster_id.encode() in reply


def _greet(server: tuple[str, int], timeout: float, settings: Settings) -> None:
    if login := settings.local_login:
        _metadata(server, timeout, login.password)
    elif settings.kafka_protocol != "PLAINTEXT":
        from flowstone.broker.login import log_in

        log_in(server, timeout * 3, settings)  # A broker is slow over its first TLS handshake.
    else:
        _metadata(server, timeout)


def _split(server: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?", server, re.A)
    if not match or not 0 < int(match[3] or 9092) < 65536:
        raise InputError(f"The broker {server!r} is not HOST:PORT, such as localhost:9092.")
    return match[1] or match[2], int(match[3] or 9092)


def _metadata(server: tuple[str, int], timeout: float, password: str | None = None) -> bytes:
    with socket.create_connection(server, timeout) as connection, connection.makefile("rb") as reply:

        def ask(api: int, version: int, body: bytes) -> bytes:
            request = struct.pack(">hh4sh", api, version, CORRELATION, 0) + body
            connection.sendall(struct.pack(">i", len(request)) + request)
            head = reply.read(8)
            if not head:
                raise ConnectionError("it hung up, as a broker that wants a login does")
            if head[4:] != CORRELATION:
                raise ConnectionError("something else answers on that port")
            return reply.read(min(int.from_bytes(head[:4]) - 4, 65536))

        if password:
            token = f"\0{USER}\0{password}".encode()
            steps = (SASL_HANDSHAKE, 1, b"\0\5PLAIN"), (SASL_AUTHENTICATE, 0, len(token).to_bytes(4) + token)
            for step in steps:
                if ask(*step)[:2] != b"\0\0":  # the error code
                    raise ConnectionError("it refused this home's login")
        return ask(METADATA, 4, NO_TOPICS)
