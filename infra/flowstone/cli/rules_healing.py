"""The fingerprints that `rules run` keeps under the home folder, and the repairs that they lead to."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from flowstone.cli.repairs import offer
from flowstone.cli.text import counted, say
from flowstone.events.errors import OutageError
from flowstone.extract.healing import Healer, Marks, MarkStore, learn
from flowstone.extract.healing.learning import MAX_SAMPLES
from flowstone.extract.report import Tallies
from flowstone.extract.rules.rule import Rule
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
        if is_sample and len(job.samples) < MAX_SAMPLES:
            job.samples.append(source)

    def finish(self, tallies: Tallies) -> None:
        for (site, name), job in self._jobs.items():
            for path, pages in job.lost.items():
                say(f'warning: {name} on {site}: "{path}" is gone from {counted(pages, "page")}.')
            if job.repairs and (self._rules.is_dir() or self._rules.is_file()):  # a pipe cannot be read again
                offer([self._rules], name, job.repairs)
            if job.samples and (marks := learn(job.rule, job.samples, tallies[site, name], job.marks)):
                try:
                    self._store.put(site, name, marks)
                except OutageError as error:  # the rows are written, and worth more
                    say(f"warning: the fingerprints were not kept. {error}")
