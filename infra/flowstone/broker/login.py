"""Logs in to a secured broker once, to learn why it fails: aiokafka's clients only say that it did."""

import asyncio
import ssl

from aiokafka import errors
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from flowstone.events.errors import InputError
from flowstone.settings import Settings
from flowstone.streams.security import client_security


def log_in(server: tuple[str, int], timeout: float, settings: Settings) -> None:
    """Raises InputError if the broker and the settings disagree, and OSError if it does not answer."""
    options = client_security(settings)

    async def connect() -> None:
        connection = await create_conn(*server, request_timeout_ms=timeout * 1000, **options)
        try:
            await connection.send(MetadataRequest([]))  # A listener that wants a login hangs up on this.
        finally:
            connection.close()

    broker = "Kafka at {}:{}".format(*server)
    try:
        asyncio.run(connect())
    except ssl.SSLCertVerificationError as error:
        raise InputError(
            f"Cannot trust {broker}: {error.verify_message.rstrip('.')}. "
            "Check FLOWSTONE_KAFKA_CA and the broker's name."
        ) from None
    except errors.UnsupportedSaslMechanismError:
        raise InputError(
            f"{broker} does not offer {settings.kafka_mechanism}. Check FLOWSTONE_KAFKA_MECHANISM."
        ) from None
    except errors.SaslAuthenticationFailed:
        raise InputError(
            f"{broker} refused the user {settings.kafka_user!r}. "
            "Check FLOWSTONE_KAFKA_USER and FLOWSTONE_KAFKA_PASSWORD."
        ) from None
    except errors.IllegalSaslStateError:
        raise InputError(f"{broker} takes no SASL login. Check FLOWSTONE_KAFKA_PROTOCOL.") from None
    except TimeoutError:
        raise TimeoutError("timed out") from None
    except (errors.KafkaError, ssl.SSLError, ConnectionResetError):
        raise ConnectionError(
            f"it hung up on {settings.kafka_protocol}, as on a wrong protocol or client certificate"
        ) from None
