"""The fingerprints that `rules run` keeps under the home folder, and the repairs that they lead to."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from flowstone.cli.text import counted, read_text, say
from flowstone.events.errors import InputError, OutageError
from flowstone.extract.healing import Healer, Marks, MarkStore, learn, repaired
from flowstone.extract.healing.learning import MOST_SAMPLES
from flowstone.extract.load import SUFFIXES, load_rules
from flowstone.extract.report import Tallies
from flowstone.extract.rule import Rule
from flowstone.extract.source import Source
from flowstone.settings import Settings
from flowstone.storage.files import Storage


@dataclass
class _Job:
    """One rule on one site."""

    rule: Rule
    marks: Marks | None  # as they were when the run began
    samples: list[Source] = field(default_factory=list)
    repairs: dict[str, str] = field(default_factory=dict)
    lost: Counter[str] = field(default_factory=Counter)


class Fingerprints:
    def __init__(self, rules: Path) -> None:
        self._rules = rules
        self._store = MarkStore(Storage(str(Settings.load().home)), "fingerprints")
        self._jobs: dict[tuple[str, str], _Job] = {}

    def healer(self, site: str, rule: Rule) -> Healer:
        """For one page."""
        if (site, rule.name) not in self._jobs:
            self._jobs[site, rule.name] = _Job(rule, self._store.get(site, rule.name))
        return Healer(self._jobs[site, rule.name].marks)

    def note(self, site: str, rule: Rule, source: Source, healer: Healer, is_sample: bool) -> None:
        job = self._jobs[site, rule.name]
        job.repairs |= healer.repairs
        job.lost.update(healer.lost)
        if is_sample and len(job.samples) < MOST_SAMPLES:
            job.samples.append(source)

    def finish(self, tallies: Tallies) -> None:
        for (site, name), job in self._jobs.items():
            for path, pages in job.lost.items():
                say(f'warning: {name} on {site}: "{path}" is gone from {counted(pages, "page")}.')
            if job.repairs and (file := self._file_of(name)):
                diff = repaired(read_text(file), str(file), job.repairs)
                say(f"To repair {name} for {site}:\n" + diff.replace("\r\n", "\n").expandtabs(4).rstrip("\n"))
            if job.samples and (marks := learn(job.rule, job.samples, tallies[site, name], job.marks)):
                try:
                    self._store.put(site, name, marks)
                except OutageError as error:  # the rows are written, and worth more
                    say(f"warning: the fingerprints were not kept. {error}")

    def _file_of(self, name: str) -> Path | None:
        if not self._rules.is_dir():
            return self._rules if self._rules.is_file() else None  # a pipe cannot be read again
        for file in sorted(self._rules.rglob("[!.]*")):
            with contextlib.suppress(InputError):
                if file.suffix.lower() in SUFFIXES and load_rules([file])[0].name == name:
                    return file
        return None
