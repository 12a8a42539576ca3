"""Frees the bodies that only deleted or outdated crawls use.

A crawl that is not finished may use any body: it stores none that is there already, its events reach
the tables late, and it may be revalidating an earlier snapshot. So while there is one, nothing is freed.
One may also start during the sweep. Each batch is therefore moved aside, and removed only if the
log shows that none has. A crawl that starts after that finds the bodies absent, and stores them.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.history.ledger import Ledger
from flowstone.materialize.database import reading
from flowstone.materialize.reader import CrawlReader
from flowstone.materialize.usage import KEPT, SHA256, bodies_of, bodies_outside, difference
from flowstone.storage.bodies import body_name
from flowstone.storage.files import Storage
from flowstone.storage.space import remove_orphans
from flowstone.streams.client import Client, Offsets

ORPHANS = "orphans"  # lists of the bodies of deleted crawls, until a sweep has been through them
ASIDE = "sweeping"
BATCH = 500
WATCHED = ("crawls", "replays")


@dataclass
class Swept:
    crawl_id: str | None = None  # the one that was deleted
    outdated: int = 0  # crawls
    bodies: int = 0
    bytes: int = 0
    unfinished: list[str] = field(default_factory=list)  # the crawls for whose sake nothing was freed
    interrupted: bool = False  # a crawl began, so the rest was spared
    remaining: dict[str, int] = field(default_factory=dict)  # a deleted crawl's events in Kafka, by topic


async def sweep(client: Client, storage: Storage, before: float = 0, dry_run: bool = False) -> Swept:
    """The crawls that finished before that Unix time are outdated."""
    if not dry_run:
        _put_back(storage)  # what a killed sweep left
    ends = await client.ends(WATCHED)
    ledger = await Ledger.read(client)
    outdated = ledger.finished_before(before)
    swept = Swept(outdated=len(outdated), unfinished=_unfinished(storage, ledger))
    if swept.unfinished:
        return swept
    if storage.is_local and not dry_run:  # what killed workers were writing
        remove_orphans(Path(storage.path("bodies")), "**/.flowstone-*.tmp")
    going = outdated | ledger.deleted.keys()
    _require_whole_tables(storage, ledger, going)
    lists = [f"{ORPHANS}/{info.base_name}" for info in storage.listing(ORPHANS)]
    candidates = itertools.chain(
        *(_listed(storage, name) for name in lists), *(bodies_of(storage, crawl_id) for crawl_id in going)
    )
    for batch in difference(candidates, bodies_outside(storage, going), BATCH):
        infos = storage.filesystem.get_file_info([storage.path(body_name(sha256)) for sha256 in batch])
        sizes = {sha256: info.size for sha256, info in zip(batch, infos, strict=True) if info.is_file}
        freed = list(sizes) if dry_run or not sizes else await _free(client, storage, ends, list(sizes))
        if freed is None:
            swept.interrupted = True
            return swept
        swept.bodies += len(freed)
        swept.bytes += sum(sizes[sha256] for sha256 in freed)
    for name in () if dry_run else lists:
        storage.remove(name)
    return swept


def _unfinished(storage: Storage, ledger: Ledger) -> list[str]:
    """The tables are asked too, since crawls on another broker may share the storage."""
    sql = "SELECT crawl_id FROM crawls WHERE finished_at IS NULL"
    with reading(storage, sql) as connection:
        shown = {crawl_id for (crawl_id,) in connection.execute(sql).fetchall()}
    return sorted(ledger.unfinished | (shown - ledger.crawls - ledger.deleted.keys()))


def _require_whole_tables(storage: Storage, ledger: Ledger, going: set[str]) -> None:
    last_rounds = {job[0]: fetched for job, fetched in sorted(ledger.fetched.items()) if job[0] not in going}
    for crawl_id, fetched in last_rounds.items():
        reader = CrawlReader(storage, crawl_id)
        if not reader.is_complete(fetched, reader.shown()):
            raise FlowstoneError(
                f"No body was freed: the tables lack rows of crawl {crawl_id}, so the bodies that it uses "
                "are not known. Run `flowstone rebuild`, then `flowstone prune`."
            )


def _listed(storage: Storage, name: str) -> Iterator[str]:
    with contextlib.suppress(FileNotFoundError), storage.open(name) as file:
        while lines := file.read(65 * 4096):
            yield from SHA256.findall(lines.decode(errors="replace"))


async def _free(client: Client, storage: Storage, ends: Offsets, batch: list[str]) -> list[str] | None:
    """Those that it removed, or None if it had to stop."""
    if await client.ends(WATCHED) != ends:
        return None
    try:
        storage.filesystem.create_dir(storage.path(ASIDE))
        for sha256 in batch:
            _move(storage, body_name(sha256), f"{ASIDE}/{sha256}")
        if await client.ends(WATCHED) != ends:
            return None
        # `compress` needs no broker, so its marks are looked at again.
        freed = [sha256 for sha256 in batch if not storage.exists(f"{KEPT}/{sha256}")]
        for sha256 in freed:
            storage.remove(f"{ASIDE}/{sha256}")
        return freed
    finally:
        _put_back(storage)


def _put_back(storage: Storage) -> None:
    for info in storage.listing(ASIDE):
        if SHA256.fullmatch(info.base_name):
            _move(storage, f"{ASIDE}/{info.base_name}", body_name(info.base_name))


def _move(storage: Storage, source: str, target: str) -> None:
    try:
        storage.filesystem.move(storage.path(source), storage.path(target))
    except FileNotFoundError:
        pass  # another sweep has it
    except OSError as error:
        raise OutageError(f"Cannot move {storage.address(source)}: {error.strerror or error}.") from error
