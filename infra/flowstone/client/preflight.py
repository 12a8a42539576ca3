"""Checks that take milliseconds, so that a mistake is reported before Kafka starts."""

import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path

from flowstone.events.errors import FlowstoneError, InputError
from flowstone.events.seed import Seed
from flowstone.settings import Settings
from flowstone.storage.space import require_room
from flowstone.urls.identity import split

MIN_OUTPUT_ROOM = 100_000


def check(
    seed: Seed, settings: Settings, output: object, workers: bool, remark: Callable[[str], None]
) -> FlowstoneError | None:
    """Raises, or returns why the site is out of reach where an unfinished crawl might do without it."""
    if seed.no_archive and output and output is not True:
        raise InputError("--no-archive writes no file, so leave out -o.")
    if output and not seed.no_archive:
        is_named = isinstance(output, str | os.PathLike)
        require_writable(Path(str(output)) if is_named else default_output(seed.all_urls[0]))
    require_folder(settings.home, "FLOWSTONE_HOME")
    if "://" not in settings.storage:
        require_folder(settings.storage, "--storage")
    has_proxies = False
    if seed.session:
        from flowstone.storage.sessions import SessionStore

        has_proxies = bool(SessionStore(settings.files()).get(seed.session).proxies)
    if not workers:
        return None
    from flowstone.render.chromium import find_chromium, hint

    if seed.render != "never" and not find_chromium(settings):
        if seed.render == "always":
            raise FlowstoneError(hint(settings))
        remark(f"{hint(settings)} Pages that need it are kept as served.")
    problem = (
        None if has_proxies or seed.urls or seed.url_list else unreachable(seed.all_urls[0], seed.timeout)
    )
    if problem and not _was_crawled(seed.all_urls[0], settings):
        raise problem
    return problem


def _was_crawled(url: str, settings: Settings) -> bool:
    from flowstone.materialize.database import reading

    with reading(settings.files(), sql := "SELECT 1 FROM crawls WHERE url = ?") as database:
        return database.execute(sql, [url]).fetchone() is not None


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


def unreachable(url: str, timeout: float) -> FlowstoneError | None:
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
            return None
    return FlowstoneError(f"Cannot reach {parts.origin}: {problem}.")
