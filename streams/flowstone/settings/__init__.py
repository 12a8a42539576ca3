"""Where things are: flags first, then FLOWSTONE_* variables, then defaults."""

import contextlib
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from flowstone.events.errors import InputError
from flowstone.settings.login import Login, read_login
from flowstone.storage.version import check_folder

if TYPE_CHECKING:
    from flowstone.storage.files import Storage

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


@dataclass(frozen=True)
class Settings:
    home: Path
    cache: Path
    storage: str  # an absolute folder or an s3:// URL
    broker: str | None = None  # None: the local broker
    prefix: str = "flowstone"
    partitions: int = 4
    replicas: int | None = None  # of a new topic; None: the cluster's default
    chromium: str | None = None
    encoder: str | None = None  # scores prose: "default", a Hugging Face name or a folder
    kafka_mirror: str | None = None
    kafka_home: Path | None = None
    kafka_protocol: str = "PLAINTEXT"
    kafka_ca: Path | None = None
    kafka_cert: Path | None = None
    kafka_key: Path | None = None
    kafka_mechanism: str = "PLAIN"
    kafka_user: str | None = None

    @property
    def kafka_password(self) -> str | None:
        """Not a field, so nothing that prints, copies or hashes the settings can hold it."""
        return _variable("KAFKA_PASSWORD")

    @property
    def local_login(self) -> Login | None:
        """None unless `broker` is the very address that the home's own broker was given."""
        login = read_login(self.home)
        return login if login and login.address == self.broker else None

    def files(self) -> "Storage":
        from flowstone.storage.files import Storage  # It loads pyarrow.

        return Storage(self.storage)

    @classmethod
    def load(cls, broker: str | None = None, storage: str | None = None) -> "Settings":
        home = _folder(_variable("HOME") or platformdirs.user_data_dir("flowstone"))
        storage = storage or _variable("STORAGE") or str(home)
        _close_home(home)
        check_folder(home)
        if "://" not in storage:
            check_folder(_folder(storage))
        if re.match(r"s3://([^/]*[@:]|.*[@?])", storage):
            # The location goes into logs, events and the command lines of workers.
            raise InputError(
                "Give the storage as s3://BUCKET/FOLDER, with keys in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, and the server in AWS_ENDPOINT_URL."
            )
        broker = broker or _variable("BROKER")
        prefix = _variable("PREFIX") or cls.prefix
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", prefix):
            raise InputError(f"FLOWSTONE_PREFIX={prefix}: use letters, digits, '.', '_' and '-' only.")
        partitions = _variable("PARTITIONS") or str(cls.partitions)
        if not re.fullmatch(r"[1-9][0-9]{0,3}", partitions):
            raise InputError(f"FLOWSTONE_PARTITIONS={partitions}: give a number from 1 to 9999.")
        replicas = _variable("REPLICAS")
        if replicas and not re.fullmatch(r"[1-9][0-9]?", replicas):
            raise InputError(f"FLOWSTONE_REPLICAS={replicas}: give a number from 1 to 99.")
        kafka_home = _variable("KAFKA_HOME")
        return cls(
            home=home,
            cache=_folder(_variable("CACHE") or platformdirs.user_cache_dir("flowstone")),
            storage=storage if "://" in storage else str(_folder(storage)),
            broker=broker,
            prefix=prefix,
            partitions=int(partitions),
            replicas=int(replicas) if replicas else None,
            chromium=_variable("CHROMIUM"),
            encoder=_variable("ENCODER"),
            kafka_mirror=_variable("KAFKA_MIRROR"),
            kafka_home=_folder(kafka_home) if kafka_home else None,
            **(_security() if broker else {}),  # The local broker has its own.
        )


def _security() -> dict[str, Any]:
    protocol = _choice("KAFKA_PROTOCOL", PROTOCOLS)
    files = {name: path for name in ("CA", "CERT", "KEY") if (path := _variable(f"KAFKA_{name}"))}
    user, password = _variable("KAFKA_USER"), _variable("KAFKA_PASSWORD")
    # To ignore these would be to talk in the clear, or as nobody, unnoticed.
    if files and not protocol.endswith("SSL"):
        raise InputError(f"FLOWSTONE_KAFKA_{min(files)} needs FLOWSTONE_KAFKA_PROTOCOL=SSL or SASL_SSL.")
    if user and not protocol.startswith("SASL"):
        raise InputError("FLOWSTONE_KAFKA_USER needs FLOWSTONE_KAFKA_PROTOCOL=SASL_SSL or SASL_PLAINTEXT.")
    if protocol.startswith("SASL") and not (user and password):
        raise InputError(f"{protocol} needs FLOWSTONE_KAFKA_USER and FLOWSTONE_KAFKA_PASSWORD.")
    if "KEY" in files and "CERT" not in files:
        raise InputError("FLOWSTONE_KAFKA_KEY needs FLOWSTONE_KAFKA_CERT.")
    return {
        "kafka_protocol": protocol,
        "kafka_mechanism": _choice("KAFKA_MECHANISM", MECHANISMS),
        "kafka_user": user,
        **{f"kafka_{name.lower()}": _folder(path) for name, path in files.items()},
    }


def _choice(name: str, choices: tuple[str, ...]) -> str:
    value = _variable(name) or choices[0]
    if value.upper() not in choices:
        raise InputError(f"FLOWSTONE_{name}={value}: choose from {', '.join(choices)}.")
    return value.upper()


def _variable(name: str) -> str | None:
    return os.environ.get(f"FLOWSTONE_{name}") or None


def _folder(path: str) -> Path:
    return Path(path).expanduser().resolve()


def _close_home(home: Path) -> None:
    """Takes an existing home's permissions away from everyone but its owner."""
    # One that is missing, read-only or another user's is reported by whatever goes on to write to it.
    with contextlib.suppress(OSError):
        mode = home.stat().st_mode
        if stat.S_ISDIR(mode) and mode & 0o077:
            if mode & stat.S_ISVTX:  # As root, this would lock everybody out of /tmp.
                raise InputError(f"FLOWSTONE_HOME={home} is shared by all users. Name a folder inside it.")
            home.chmod(stat.S_IMODE(mode) & ~0o077)
