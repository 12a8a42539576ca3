"""Checks that take milliseconds, so that a mistake is reported before Kafka starts."""

import os
import socket
import tempfile
from pathlib import Path

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.storage.space import require_room
from flowstone.urls.identity import split

MIN_OUTPUT_ROOM = 100_000


def default_output(url: str) -> Path:
    return Path(f"{split(url).hostname.replace(':', '-')}.zim")


def require_writable(output: Path) -> None:
    if output.is_dir():
        raise InputError(
            f"Cannot write {output}: it is a folder. Name a file, such as {output / 'site.zim'}."
        )
    if output.exists() and not output.is_file():
        raise InputError(f"Cannot write {output}: it is not a regular file.")
    try:
        with tempfile.TemporaryFile(dir=output.parent):
            pass
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from None
    require_room(output.absolute().parent, MIN_OUTPUT_ROOM)


def require_folder(folder: str | Path, setting: str) -> None:
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder} ({setting}): {error.strerror}.") from None


def require_host(url: str, timeout: float) -> None:
    """Opens a connection and sends nothing."""
    import asyncio

    from flowstone.web.guard import Guard

    parts = split(url)
    port = parts.host.rpartition("]")[2].partition(":")[2] or {"http": 80, "https": 443}[parts.scheme]
    problem: object = None
    try:
        addresses = asyncio.run(Guard().addresses(parts.hostname, int(port), True))
    except FlowstoneError as error:
        addresses, problem = [], error
    for address in addresses:
        try:
            socket.create_connection((address, int(port)), min(timeout, 10)).close()
        except OSError as error:
            problem = (error.strerror or str(error)).lower()
        else:
            return
    raise FlowstoneError(f"Cannot reach {parts.origin}: {problem}.")
