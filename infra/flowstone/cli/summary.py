"""What a finished crawl tells the user: a summary."""

import shlex
from collections import Counter
from pathlib import Path

from flowstone.cli.text import byte_size, counted, say
from flowstone.events.derived import Document
from flowstone.events.facts import CrawlFinished, Failure
from flowstone.storage.files import Storage

MAX_REASONS = 5


def report_rules(finished: CrawlFinished, rule_paths: list[Path]) -> None:
    for line in (*finished.report, *(f"warning: {warning}" for warning in finished.warnings)):
        say(line)
    for name, repairs in finished.repairs.items():
        from flowstone.cli.repairs import offer

        offer(rule_paths, name, repairs)


def report(
    finished: CrawlFinished, storage: Storage, output: Path | None, kept: Path | None, elapsed: float
) -> None:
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
    if finished.nofollow:
        say(f"Left as nofollow: {counted(finished.nofollow, 'link')}. --no-robots-tags follows them.")
    if finished.traps:
        say(f"Cut short as a crawler trap in {counted(finished.traps, 'place')}.")
    if finished.unrendered:
        say(f"Not fully rendered: {counted(finished.unrendered, 'page')}. `pages.unrendered` says why.")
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
        if finished.unindexed:
            say(f"The archive has no search index, as {finished.unindexed}")
        say(f"Wrote {output} ({byte_size(output.stat().st_size)}).")
    if finished.verdict in ("incomplete", "suspect"):
        say(f"The crawl is {finished.verdict}: {finished.reason}.")
    if kept:
        say(f"Kept {kept} as it was.")
    if kept or finished.verdict == "suspect":
        say("If the site really is like this now, crawl it again with --accept.")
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
    from flowstone.materialize.reader import CrawlReader, standing

    reader, derivation = CrawlReader(storage, finished.crawl_id), finished.replay or finished.crawl_id
    failures = standing(reader.events(Failure, derivation), reader.events(Document, derivation))
    failures.sort(key=lambda failure: failure.url or "")
    example = {failure.reason: failure.url for failure in reversed(failures)}
    for reason, count in Counter(failure.reason for failure in failures).most_common(MAX_REASONS):
        more = f" and {count - 1:,} more" if count > 1 else ""
        say(f"  {reason}: {(example[reason] or '')[:200]}{more}")
