"""What an audit found, by kind. Memory is bounded however much there is."""

from collections import Counter
from typing import Literal, NamedTuple

Kind = Literal[
    "dangling",
    "outside",
    "script",
    "unreadable",
    "layout",
    "missed",
    "unrendered",
    "damaged",
    "unreachable",
    "covered",
    "blank",
    "broken",
    "left_out",
    "external",
]

HEADINGS: dict[Kind, str] = {
    "dangling": "Dangling links",
    "outside": "Outside requests",
    "script": "Scripts",
    "unreadable": "Not audited",
    "layout": "Hangs Kiwix JS",
    "missed": "We missed it",
    "unrendered": "Not fully rendered",
    "damaged": "Damaged pages",
    "unreachable": "Text out of reach",
    "covered": "Covered links",
    "blank": "Blank pages",
    "broken": "Broken on the site",
    "left_out": "Left out on purpose",
    "external": "Links to other sites",
}
FAULTS = tuple(kind for kind in HEADINGS if kind not in ("broken", "left_out", "external"))

MAX_LISTED = 1000
MAX_REMEMBERED = 200_000
MAX_TEXT = 2000


class Finding(NamedTuple):
    target: str
    source: str  # the first place where it was seen
    reason: str = ""


class Findings:
    """Counts each target once. Past MAX_REMEMBERED of a kind, the repeats of further ones count too."""

    def __init__(self) -> None:
        self.counts: Counter[Kind] = Counter()
        self.listed: dict[Kind, list[Finding]] = {kind: [] for kind in HEADINGS}
        self._seen: dict[Kind, set[int]] = {kind: set() for kind in HEADINGS}

    def add(self, kind: Kind, finding: Finding, identity: object = None) -> None:
        seen, mark = self._seen[kind], hash(identity or finding.target)
        if mark in seen:
            return
        if len(seen) < MAX_REMEMBERED:
            seen.add(mark)
        self.counts[kind] += 1
        if len(self.listed[kind]) < MAX_LISTED:
            self.listed[kind].append(Finding(*(text[:MAX_TEXT] for text in finding)))

    @property
    def faults(self) -> int:
        return sum(self.counts[kind] for kind in FAULTS)
