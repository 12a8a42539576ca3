"""Hands a crawl's result over. Only a good crawl replaces a good archive, and never one of another site."""

import asyncio
import os
import re
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import msgspec

from flowstone.client.connection import Connection
from flowstone.client.preflight import default_output
from flowstone.events.base import event_id
from flowstone.events.derived import Document
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import CrawlFinished, Failure
from flowstone.settings import Settings
from flowstone.storage.space import remove_orphans, require_room
from flowstone.storage.whole import Draft
from flowstone.urls.identity import split, url_key

if TYPE_CHECKING:
    from flowstone.archive.record import Record
    from flowstone.storage.files import Storage

Output = str | os.PathLike[str] | bool  # a file for the archive; True to name it after the seed


class Result(CrawlFinished, frozen=True, kw_only=True, tag="crawl_finished"):
    output: str | None = None  # the copy of the archive
    kept: str | None = None  # the file that it was meant for, where that holds a better archive


class CrawlError(FlowstoneError):
    """The crawl failed or was cancelled."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.reason or f"The crawl was {result.state}.")
        self.result = result


async def hand_over(
    client: Connection,
    finished: CrawlFinished,
    output: Output,
    seed: str = "",
    on_delivered: Callable[[], Awaitable[None]] | None = None,
) -> Result:
    result = Result(**msgspec.structs.asdict(finished))
    if output and finished.archive_path:
        target = seed if isinstance(output, bool) else Path(output)
        meant, written = await asyncio.to_thread(deliver, finished, client.storage, target)
        result = msgspec.structs.replace(
            result, output=str(written), kept=None if meant == written else str(meant)
        )
    if on_delivered:
        await on_delivered()
    if not result.has_results:
        raise CrawlError(result)
    return result


def failures_of(settings: Settings, finished: CrawlFinished) -> list[Failure]:
    """Those that it counts, by URL."""
    from flowstone.materialize.reader import CrawlReader, standing

    reader = CrawlReader(settings.files(), finished.crawl_id)
    derivation = finished.replay or finished.crawl_id
    failures = standing(reader.events(Failure, derivation), reader.events(Document, derivation))
    return sorted(failures, key=lambda failure: failure.url or "")


def default_name(first: str, archive: Path) -> Path:
    """HOST.zim, or a longer name where that file is something else than an archive of the same seeds."""
    seeds = _seeds(archive)
    parts = split(first)
    place = "_".join(re.findall(r"[\w.-]+", unquote(f"{parts.host} {parts.path}")))[:60]
    names = [default_output(first), Path(f"{place}.zim"), Path(f"{place}-{event_id(*sorted(seeds))[:6]}.zim")]
    own = (name for name in names if name.is_file() and _seeds(name) == seeds)
    return next(own, None) or next((name for name in names if not name.exists()), names[-1])


def deliver(finished: CrawlFinished, storage: "Storage", output: Path | str) -> tuple[Path, Path]:
    """The file that it was meant for, and the file written. `output` is a file, or a seed to name it by."""
    address = finished.archive_path or ""
    folder = output.resolve().parent if isinstance(output, Path) else Path.cwd()
    remove_orphans(folder, ".flowstone-*.tmp")
    try:
        with storage.open(f"archives/{address.rpartition('/')[2]}") as source, Draft(folder) as draft:
            require_room(folder, source.seek(0, os.SEEK_END))
            source.seek(0)
            shutil.copyfileobj(source, draft.file, 1 << 20)
            draft.file.flush()
            written = meant = output if isinstance(output, Path) else default_name(output, draft.path)
            if not _may_replace(finished, draft.path, meant, is_named=meant is output):
                kind = "suspect" if finished.verdict == "suspect" else "partial"
                written = meant.resolve().with_name(f"{meant.stem}.{kind}{meant.suffix}")
            draft.publish(written.resolve(), durable=True)
    except OSError as error:
        cause = error.strerror or "it is not in this storage"
        place = output if isinstance(output, Path) else folder
        raise FlowstoneError(
            f"Cannot copy {address} to {place}: {cause}. The same command tries again."
        ) from None
    return meant, written


def _may_replace(finished: CrawlFinished, new: Path, old: Path, is_named: bool) -> bool:
    # Exit status 0 promises the file that -o names.
    if finished.is_good or not old.exists() or (is_named and not finished.is_short):
        return True
    if (pages := _pages(old)) is None:
        return True
    earlier = _record(old)
    had_gaps = earlier is not None and any(gap.curable for gap in earlier.gaps)
    return had_gaps and finished.verdict != "suspect" and pages <= (_pages(new) or set())


def _seeds(archive: Path) -> frozenset[str]:
    record = _record(archive)
    return frozenset(map(url_key, record.seeds if record else ()))


def _record(archive: Path) -> "Record | None":
    from flowstone.archive import record
    from flowstone.zim.reader import Reader

    try:
        with Reader(archive) as reader:
            return msgspec.json.decode(reader.metadata(record.NAME) or b"", type=record.Record)
    except (FlowstoneError, msgspec.DecodeError):
        return None


def _pages(archive: Path) -> set[str] | None:
    """None for a file that is no archive."""
    from flowstone.zim.reader import Reader

    try:
        with Reader(archive) as reader:
            return {entry.path for entry in reader if entry.media_type.startswith("text/html")}
    except FlowstoneError:
        return None
