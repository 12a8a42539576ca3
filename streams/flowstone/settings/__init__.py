"""Where things are: flags first, then FLOWSTONE_* variables, then defaults."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from flowstone.events.errors import InputError


@dataclass(frozen=True)
class Settings:
    home: Path
    cache: Path
    storage: str  # an absolute folder or an s3:// URL
    broker: str | None = None  # None: the local broker
    prefix: str = "flowstone"
    partitions: int = 4
    chromium: str | None = None
    kafka_mirror: str | None = None
    kafka_home: Path | None = None

    @classmethod
    def load(cls, broker: str | None = None, storage: str | None = None) -> "Settings":
        home = _folder(_variable("HOME") or platformdirs.user_data_dir("flowstone"))
        storage = storage or _variable("STORAGE") or str(home)
        prefix = _variable("PREFIX") or cls.prefix
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", prefix):
            raise InputError(f"FLOWSTONE_PREFIX={prefix}: use letters, digits, '.', '_' and '-' only.")
        partitions = _variable("PARTITIONS") or str(cls.partitions)
        if not re.fullmatch(r"[1-9][0-9]{0,3}", partitions):
            raise InputError(f"FLOWSTONE_PARTITIONS={partitions}: give a number from 1 to 9999.")
        kafka_home = _variable("KAFKA_HOME")
        return cls(
            home=home,
            cache=_folder(_variable("CACHE") or platformdirs.user_cache_dir("flowstone")),
            storage=storage if "://" in storage else str(_folder(storage)),
            broker=broker or _variable("BROKER"),
            prefix=prefix,
            partitions=int(partitions),
            chromium=_variable("CHROMIUM"),
            kafka_mirror=_variable("KAFKA_MIRROR"),
            kafka_home=_folder(kafka_home) if kafka_home else None,
        )


def _variable(name: str) -> str | None:
    return os.environ.get(f"FLOWSTONE_{name}") or None


def _folder(path: str) -> Path:
    return Path(path).expanduser().resolve()
