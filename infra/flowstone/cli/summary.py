"""What a finished crawl hands the user: its archive, and a summary."""

import os
import shlex
import shutil
import uuid
from collections import Counter
from pathlib import Path

from flowstone.cli.text import byte_size, counted, say
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import CrawlFinished, Failure
from flowstone.storage.files import Storage
from flowstone.storage.space import remove_orphans, require_room

MOST_REASONS = 5


def deliver(address: str, storage: Storage, output: Path) -> Path:
    """Returns the file written, which is beside `output` if that holds pages lost to errors this time."""
    folder = output.resolve().parent
    remove_orphans(folder, ".flowstone-*.zim.tmp")
    partial = folder / f".flowstone-{uuid.uuid4().hex[:12]}.zim.tmp"
    try:
        with storage.open(f"archives/{address.rpartition('/')[2]}") as source, partial.open("wb") as copy:
            require_room(folder, source.seek(0, os.SEEK_END))
            source.seek(0)
            shutil.copyfileobj(source, copy, 1 << 20)
            copy.flush()
            os.fsync(copy.fileno())
            written = _beside(output) if _is_worse(partial, output) else output
            os.replace(partial, written.resolve())
    except OSError as error:
        cause = error.strerror or "it is not in this storage"
        raise FlowstoneError(
            f"Cannot copy {address} to {output}: {cause}. The same command tries again."
        ) from None
    finally:
        partial.unlink(missing_ok=True)
    if written != output:
        say(f"Kept {output}, which has more pages than this crawl could fetch.")
    return written


def _beside(output: Path) -> Path:
    return output.resolve().with_name(f"{output.stem}.partial{output.suffix}")


def _is_worse(new: Path, old: Path) -> bool:
    """A site that has shrunk, or a smaller budget, is no reason to keep the old archive. Errors are."""
    if not old.exists():
        return False
    import msgspec

    from flowstone.archive import record
    from flowstone.archive.zim.reader import Reader
    from flowstone.archive.zim.source import ZimError

    def pages(archive: Reader) -> int:
        return sum(entry.media_type.startswith("text/html") for entry in archive)

    try:
        with Reader(new) as archive, Reader(old) as earlier:
            gaps = msgspec.json.decode(archive.metadata(record.NAME) or b"", type=record.Record).gaps
            return any(gap.curable for gap in gaps) and pages(archive) < pages(earlier)
    except ZimError:
        return False  # The old file is no archive.


def report_rules(finished: CrawlFinished, rule_paths: list[Path]) -> None:
    for line in (*finished.report, *(f"warning: {warning}" for warning in finished.warnings)):
        say(line)
    for name, repairs in finished.repairs.items():
        from flowstone.cli.repairs import offer

        offer(rule_paths, name, repairs)


def report(finished: CrawlFinished, storage: Storage, output: Path | None, elapsed: float) -> None:
    counts = [
        counted(finished.pages, "page"),
        counted(finished.assets, "asset"),
        *([counted(finished.records, "row")] if finished.report else []),
        counted(finished.failures, "failure"),
    ]
    say(f"Crawl {finished.crawl_id}: {', '.join(counts)} in {elapsed:.1f} s.")
    if finished.failures:
        _list_failures(finished, storage)
    if finished.skipped:
        say(f"A budget ended the crawl with {counted(finished.skipped, 'URL')} not fetched.")
    if finished.curable:
        say(f"Missing through errors that a later run may cure: {counted(finished.curable, 'page')}.")
    if output:
        if (beside := _beside(output)).exists() and beside.stat().st_mtime > output.stat().st_mtime:
            output = beside
        removed = ", ".join(
            f"{kind.replace('_', ' ')} {n:,}" for kind, n in Counter(finished.removed).most_common()
        )
        if removed:
            say(f"Removed: {removed}.")
        if finished.missing_assets:
            say(f"Left out of pages, as not captured: {counted(finished.missing_assets, 'asset')}.")
        if finished.unindexed:
            say(f"The archive has no search index, as {finished.unindexed}")
        say(f"Wrote {output} ({byte_size(output.stat().st_size)}).")
    say("Next:")
    if output:
        say(f"  flowstone open {shlex.quote(str(output))}")
    where = f"where crawl_id = '{finished.crawl_id}'"
    say(f'  flowstone query "select url, title from pages {where}"')
    if finished.records:
        say(f'  flowstone query "select url, data from records {where}"')
    if finished.failures:
        say(f'  flowstone query "select url, reason from failures {where}"')


def _list_failures(finished: CrawlFinished, storage: Storage) -> None:
    from flowstone.materialize.reader import CrawlReader

    failures = sorted(CrawlReader(storage, finished.crawl_id).events(Failure), key=lambda f: f.url or "")
    example = {failure.reason: failure.url for failure in reversed(failures)}
    for reason, count in Counter(failure.reason for failure in failures).most_common(MOST_REASONS):
        more = f" and {count - 1:,} more" if count > 1 else ""
        say(f"  {reason}: {(example[reason] or '')[:200]}{more}")
