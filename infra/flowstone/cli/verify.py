"""`flowstone verify`: audit an archive."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowstone.cli.text import counted, say
from flowstone.events.errors import FlowstoneError, InputError

if TYPE_CHECKING:
    from flowstone.verify.audit import Audit
    from flowstone.verify.similarity import Pair
    from flowstone.zim.reader import Reader

SAMPLE = 12


def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE.zim", help="Any ZIM archive.")],
    screenshots: Annotated[
        bool, typer.Option("--screenshots", help="Compare pages with the live site, and write a report.")
    ] = False,
    sample: Annotated[
        int | None, typer.Option(min=1, max=500, metavar="N", help=f"Pages to compare. Default: {SAMPLE}.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Default: FILE.report.html, beside the archive.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Audit an archive for dangling links, outside requests, scripts and what the crawl missed."""
    from flowstone.cli.verify_report import as_document, print_findings
    from flowstone.verify.audit import audit
    from flowstone.zim.reader import Reader

    if not screenshots and (sample or report):
        raise InputError("--sample and --report go with --screenshots.")
    pairs: list[Pair] = []
    with Reader(file) as reader:
        found = audit(reader)
        if screenshots:
            report = report or file.with_suffix(".report.html")
            pairs = _photograph(reader, found, sample or SAMPLE, report)
    # A comparison that could not be made at all must not pass.
    unseen = screenshots and all(pair.score is None for pair in pairs)
    faults = found.findings.faults + sum(pair.differs for pair in pairs)
    if as_json:
        print(json.dumps(as_document(found, pairs, report, not (faults or unseen)), indent=2))
    else:
        print_findings(file, found, pairs, report)
        print(f"{counted(faults, 'fault')}." if faults or unseen else "Clean.")
    if unseen:
        raise FlowstoneError("No live page could be loaded, so nothing was compared.")
    raise typer.Exit(1 if faults else 0)


def _photograph(reader: "Reader", found: "Audit", sample: int, target: Path) -> "list[Pair]":
    import asyncio

    from flowstone.render.chromium import find_chromium, hint
    from flowstone.settings import Settings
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
