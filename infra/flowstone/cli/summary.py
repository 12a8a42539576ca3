"""What a finished crawl hands the user: its archive, and a summary."""

import os
import shlex
import shutil
from collections import Counter
from pathlib import Path

from flowstone.cli.text import byte_size, counted, say
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import CrawlFinished, Failure
from flowstone.storage.files import Storage

MOST_REASONS = 5


def deliver(address: str, storage: Storage, output: Path) -> None:
    """A file already at `output` is replaced only by a whole archive."""
    output = output.resolve()
    partial = output.with_name(f".{os.getpid()}.zim.tmp")
    try:
        with storage.open(f"archives/{address.rpartition('/')[2]}") as source, partial.open("wb") as copy:
            shutil.copyfileobj(source, copy, 1 << 20)
            copy.flush()
            os.fsync(copy.fileno())
        os.replace(partial, output)
    except OSError as error:
        cause = error.strerror or "it is not in this storage"
        raise FlowstoneError(
            f"Cannot copy {address} to {output}: {cause}. The same command tries again."
        ) from None
    finally:
        partial.unlink(missing_ok=True)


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
        removed = ", ".join(
            f"{kind.replace('_', ' ')} {n:,}" for kind, n in Counter(finished.removed).most_common()
        )
        if removed:
            say(f"Removed: {removed}.")
        if finished.missing_assets:
            say(f"Left out of pages, as not captured: {counted(finished.missing_assets, 'asset')}.")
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
