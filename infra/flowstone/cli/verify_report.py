"""What `flowstone verify` prints: a summary for the terminal, or a document for --json."""

from pathlib import Path

from flowstone.cli.text import counted, inert
from flowstone.verify.audit import Audit
from flowstone.verify.findings import FAULTS, HEADINGS
from flowstone.verify.similarity import THRESHOLD, Pair

MAX_SHOWN = 10


def as_document(found: Audit, pairs: list[Pair], report: Path | None, clean: bool) -> dict[str, object]:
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


def print_findings(file: Path, found: Audit, pairs: list[Pair], report: Path | None) -> None:
    lines = [f"{file}: {counted(found.pages, 'page')}, checksum correct"]
    for kind, heading in HEADINGS.items():
        if not found.record and kind in ("missed", "unrendered", "blank", "broken", "left_out"):
            continue
        count = found.findings.counts[kind]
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
