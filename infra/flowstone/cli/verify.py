"""`flowstone verify`: audit an archive."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli.options import (
    argument,
    flag,
    switch,
)
from flowstone.cli.text import inert, say
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.settings import Settings
from flowstone.settings.quantities import counted

if TYPE_CHECKING:
    from flowstone.verify.audit import Audit
    from flowstone.verify.compare import Pair
    from flowstone.zim.reader import Reader

SAMPLE = 12
READ = 30

MAX_SHOWN = 10


def verify(
    file: Annotated[Path, argument("FILE.zim", "Any ZIM archive.")],
    screenshots: Annotated[
        bool, switch("--screenshots", "Compare pages with the live site, and write a report.")
    ] = False,
    sample: Annotated[
        int | None, flag("N", f"Pages to open. Default: {READ}, and {SAMPLE} to compare.", min=1)
    ] = None,
    no_browser: Annotated[bool, switch("--no-browser", "Open no page in a browser.")] = False,
    report: Annotated[
        Path | None, flag("FILE.html", "Default: FILE.report.html, beside the archive.")
    ] = None,
    as_json: Annotated[bool, switch("--json", "Print the result as JSON.")] = False,
) -> None:
    """Audit an archive for dangling links, scripts, text out of reach and what the crawl missed."""
    from flowstone.verify.audit import audit
    from flowstone.viewer import executable
    from flowstone.zim.reader import Reader

    if report and not screenshots:
        raise InputError("--report goes with --screenshots.")
    if no_browser and (screenshots or sample):
        raise InputError("--screenshots and --sample need a browser. Leave out --no-browser.")
    pairs: list[Pair] = []
    with Reader(file) as reader:
        found = audit(reader)
        if file.is_file():
            executable.verify(file)
        opened = 0 if no_browser else _read(reader, found, sample or READ)
        if screenshots:
            report = report or file.with_suffix(".report.html")
            pairs = _photograph(reader, found, sample or SAMPLE, report)
    # A comparison that could not be made at all must not pass.
    unseen = screenshots and all(pair.score is None for pair in pairs)
    faults = found.findings.faults + sum(pair.differs for pair in pairs)
    if as_json:
        print(
            json.dumps(
                as_document(found, pairs, report, not (faults or unseen)) | {"opened": opened}, indent=2
            )
        )
    else:
        print_findings(file, found, opened, pairs, report)
        print(f"{counted(faults, 'fault')}." if faults or unseen else "Clean.")
    if unseen:
        raise FlowstoneError("No live page could be loaded, so nothing was compared.")
    raise typer.Exit(1 if faults else 0)


def _read(reader: Reader, found: Audit, sample: int) -> int:
    """How many pages it opened."""
    import asyncio

    from flowstone.render.chromium import find_chromium, hint
    from flowstone.verify.reading import chosen, read_pages

    if not (chromium := find_chromium(settings := Settings.load())):
        say(f"{hint(settings)} No page was opened.")
        return 0
    main = found.record.pages[0][0] if found.record and found.record.pages else None
    if paths := chosen(found.readable, main, sample):
        asyncio.run(read_pages(reader, paths, chromium, found.findings))
    return len(paths)


def _photograph(reader: Reader, found: Audit, sample: int, target: Path) -> list[Pair]:
    import asyncio

    from flowstone.render.chromium import find_chromium, hint
    from flowstone.verify.compare import compare
    from flowstone.verify.report import report
    from flowstone.web.guard import Guard

    file, crawl, settings = reader.source.path, found.record, Settings.load()
    if not crawl or not crawl.pages:
        raise InputError(f"{file} records no page's live address. Verify it without --screenshots.")
    if not target.parent.is_dir() or target.is_dir() or (target.exists() and target.samefile(file)):
        raise InputError(f"Cannot write the report to {target}. Name another file with --report.")
    if not (chromium := find_chromium(settings)):
        raise FlowstoneError(hint(settings))
    say(f"Comparing {counted(len(crawl.pages[:sample]), 'page')} with {crawl.pages[0][1]}")
    pairs = asyncio.run(compare(reader, crawl, sample, chromium, Guard()))
    try:
        with target.open("w", encoding="utf-8", errors="replace") as out:
            out.writelines(report(file.name, found.findings, pairs))
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Name another with --report.") from None
    return pairs


def as_document(found: Audit, pairs: list[Pair], report: Path | None, clean: bool) -> dict[str, object]:
    from flowstone.verify.compare import THRESHOLD

    listed = found.findings.listed
    shots = [{name: getattr(pair, name) for name in ("url", "path", "score", "problem")} for pair in pairs]
    return {
        "clean": clean,
        "entries": found.entries,
        "pages": found.pages,
        "seeds": found.record.seeds if found.record else None,
        "counts": {kind: found.findings.counts[kind] for kind in listed},
        "findings": {kind: [finding._asdict() for finding in listed[kind]] for kind in listed},
        "screenshots": {"threshold": THRESHOLD, "report": str(report), "pages": shots} if report else None,
    }


def print_findings(file: Path, found: Audit, opened: int, pairs: list[Pair], report: Path | None) -> None:
    from flowstone.verify.compare import THRESHOLD
    from flowstone.verify.findings import FAULTS, HEADINGS

    lines = [f"{file}: {counted(found.pages, 'page')}, {opened:,} opened in a browser, checksum correct"]
    for kind, heading in HEADINGS.items():
        count = found.findings.counts[kind]
        needs_record = kind in ("missed", "unrendered", "damaged", "blank", "broken", "left_out")
        if not count and (
            (needs_record and not found.record) or (kind in ("unreachable", "covered") and not opened)
        ):
            continue
        lines.append(f"{heading:<21}{count:>7,}")
        shown = found.findings.listed[kind][:MAX_SHOWN] if kind in (*FAULTS, "broken") else []
        for target, source, reason in shown:
            lines.append(f"    {target[:200]}{reason and f': {reason}'}{source and f' (in {source})'}")
        if shown and count > len(shown):
            lines.append(f"    and {count - len(shown):,} more: see --json")
    if not found.record:
        lines.append("It has no record of its crawl, so what that missed cannot be told.")
    if report:
        scores = [pair.score for pair in pairs if pair.score is not None]
        lowest = f" of {len(scores)} (lowest {min(scores):.2f}, threshold {THRESHOLD})" if scores else ""
        lines.append(f"{'Pages that differ':<21}{sum(pair.differs for pair in pairs):>7,}{lowest}")
        for pair in pairs:
            if pair.differs or pair.problem:
                lines.append(f"    {pair.url}: {pair.problem or format(pair.score, '.2f')}")
        lines.append(f"Report: {report}")
    for line in lines:
        print(inert(line.replace("\n", r"\n")))
