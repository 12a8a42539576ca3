"""What a crawl tells the user: its progress on standard error, and then a summary."""

import shlex
import signal
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import msgspec
import typer

from flowstone.cli.text import byte_size, say
from flowstone.client import Client, CrawlError, Result
from flowstone.client.results import failures_of
from flowstone.events.base import Event
from flowstone.events.facts import CrawlFetched, CrawlPaused
from flowstone.events.work import Progress
from flowstone.settings.quantities import counted

MAX_REASONS = 5
QUIET_FOR = 10  # seconds between lines of progress, where they cannot be redrawn


class Report:
    """Shows progress while it is open. Then it prints its `result`, if any, and sets the exit status."""

    def __init__(
        self, client: Client, as_json: bool, rule_paths: Sequence[str | Path] | None = (), hint: str = ""
    ) -> None:
        self.result: Result | None = None
        self._client, self._as_json, self._hint = client, as_json, hint
        self._rule_paths = [Path(path) for path in rule_paths or ()]
        self._began = self._printed = time.monotonic()
        self._noted: set[str] = set()
        self._spinner: Any = None

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        if sys.stderr.isatty():
            from rich.console import Console

            self._spinner = Console(stderr=True).status("Starting").__enter__()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._spinner:
            self._spinner.stop()
        if isinstance(error, KeyboardInterrupt):
            say(f"Stopped. {self._hint}")
            raise typer.Exit(130)
        if (result := error.result if isinstance(error, CrawlError) else self.result) is None:
            return
        if self._as_json:
            fields = msgspec.to_builtins(result)
            del fields["carried"]
            print(msgspec.json.encode(fields).decode())
        _report_rules(result, self._rule_paths)
        if not error:
            _summarize(result, self._client, time.monotonic() - self._began)
            if result.output and not self._as_json:
                print(result.output)
            if result.is_short:
                raise typer.Exit(3)

    def watch(self, news: Event | str) -> None:
        match news:
            case str():
                say(news)
            case CrawlPaused():
                say(f"Paused. `flowstone resume {news.crawl_id}` lets it go on.")
            case CrawlFetched():
                self._phase(f"Finishing {counted(news.pages, 'page')}")
            case Progress():
                for note in (note for note in news.notes if note not in self._noted):
                    self._noted.add(note)
                    say(note)
                captured = f"{counted(news.pages, 'page')}, {counted(news.assets, 'asset')}"
                self._phase(
                    f"{captured}, {news.failures:,} failed, {news.pending:,} to go, {byte_size(news.bytes)}"
                )

    def _phase(self, text: str) -> None:
        if self._spinner:
            self._spinner.update(text)
        elif time.monotonic() > self._printed + QUIET_FOR:
            self._printed = time.monotonic()
            say(text)


def _report_rules(finished: Result, rule_paths: list[Path]) -> None:
    for line in (*finished.report, *(f"warning: {warning}" for warning in finished.warnings)):
        say(line)
    for name, repairs in finished.repairs.items():
        from flowstone.cli.repairs import offer

        offer(rule_paths, name, repairs)


def _summarize(finished: Result, client: Client, elapsed: float) -> None:
    output, kept = finished.output, finished.kept
    counts = [
        counted(finished.pages, "page"),
        counted(finished.assets, "asset"),
        *([counted(finished.records, "row")] if finished.report else []),
        counted(finished.failures, "failure"),
    ]
    say(f"Crawl {finished.crawl_id}: {', '.join(counts)} in {elapsed:.1f} s.")
    if finished.failures:
        _list_failures(finished, client)
    if finished.skipped:
        say(f"A budget ended the crawl with {counted(finished.skipped, 'URL')} not fetched.")
    if finished.nofollow:
        say(f"Left as nofollow: {counted(finished.nofollow, 'link')}. --no-robots-tags follows them.")
    if finished.traps:
        say(f"Cut short as a crawler trap in {counted(finished.traps, 'place')}.")
    if finished.unrendered:
        say(f"Not fully rendered: {counted(finished.unrendered, 'page')}. `pages.unrendered` says why.")
    if finished.damaged:
        say(f"Damaged: {counted(finished.damaged, 'page')}. `documents.damage` says which, and how.")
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
        say(f"Wrote {output} ({byte_size(Path(output).stat().st_size)}).")
    if finished.verdict in ("incomplete", "suspect"):
        say(f"The crawl is {finished.verdict}: {finished.reason}.")
    if kept:
        say(f"Kept {kept} as it was.")
    if kept or finished.verdict == "suspect":
        say("If the site really is like this now, crawl it again with --accept.")
    say("Next:")
    if output:
        say(f"  flowstone open {shlex.quote(output)}")
    where = f"where crawl_id = '{finished.crawl_id}'"
    say(f'  flowstone query "select url, title from pages {where}"')
    if finished.records:
        say(f'  flowstone query "select url, data from records {where}"')
    if finished.failures:
        say(f'  flowstone query "select url, reason from failures {where}"')


def _list_failures(finished: Result, client: Client) -> None:
    failures = failures_of(client.settings, finished)
    example = {failure.reason: failure.url for failure in reversed(failures)}
    for reason, count in Counter(failure.reason for failure in failures).most_common(MAX_REASONS):
        more = f" and {count - 1:,} more" if count > 1 else ""
        say(f"  {reason}: {(example[reason] or '')[:200]}{more}")
