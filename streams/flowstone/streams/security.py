"""TLS and SASL for a user's cluster or the local broker, in the form that aiokafka takes."""

import functools
import ssl
from pathlib import Path
from typing import Any, NoReturn

from flowstone.events.errors import InputError
from flowstone.settings import Settings
from flowstone.settings.login import USER


def client_security(settings: Settings) -> dict[str, Any]:
    if login := settings.local_login:
        if not login.password:
            return {"security_protocol": "PLAINTEXT"}
        return {
            "security_protocol": "SASL_PLAINTEXT",
            "sasl_mechanism": "PLAIN",
            "sasl_plain_username": USER,
            "sasl_plain_password": login.password,
        }
    options: dict[str, Any] = {"security_protocol": settings.kafka_protocol}
    if settings.kafka_protocol.endswith("SSL"):
        options["ssl_context"] = _context(settings.kafka_ca, settings.kafka_cert, settings.kafka_key)
    if settings.kafka_protocol.startswith("SASL"):
        options["sasl_mechanism"] = settings.kafka_mechanism
        options["sasl_plain_username"] = settings.kafka_user
        options["sasl_plain_password"] = settings.kafka_password
    return options


@functools.cache
def _context(ca: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    def refuse_to_prompt() -> NoReturn:
        raise InputError(f"The key in {key or cert} is encrypted. Give FLOWSTONE_KAFKA_KEY a plain PEM key.")

    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise InputError(f"FLOWSTONE_KAFKA_CA={ca}: {_cause(error, 'not a PEM certificate')}.") from None
    try:
        if cert:
            context.load_cert_chain(cert, key, refuse_to_prompt)
    except OSError as error:
        cause = _cause(error, "not a PEM certificate and its key")
        raise InputError(f"FLOWSTONE_KAFKA_CERT={cert}, FLOWSTONE_KAFKA_KEY={key or ''}: {cause}.") from None
    return context


def _cause(error: OSError, unreadable: str) -> str:
    return unreadable if isinstance(error, ssl.SSLError) else str(error.strerror)
