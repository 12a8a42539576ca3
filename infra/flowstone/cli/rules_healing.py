"""The fingerprints that `rules run` keeps under the home folder, and the repairs that they lead to."""

import contextlib
from pathlib import Path

from flowstone.cli.text import read_text, say
from flowstone.events.errors import InputError, OutageError
from flowstone.extract.finder import Finder
from flowstone.extract.healing import Healer, Marks, MarkStore, learn, repaired
from flowstone.extract.load import SUFFIXES, load_rules
from flowstone.extract.rule import Rule
from flowstone.extract.source import Source
from flowstone.settings import Settings
from flowstone.storage.files import Storage


class Fingerprints:
    def __init__(self, rules: Path) -> None:
        self._rules = rules
        self._store = MarkStore(Storage(str(Settings.load().home)), "fingerprints")
        self._marks: dict[tuple[str, str], Marks | None] = {}  # by site and rule, like the next
        self._repairs: dict[tuple[str, str], dict[str, str]] = {}

    def finder(self, site: str, rule: Rule) -> Finder:
        """For one page."""
        if (site, rule.name) not in self._marks:
            self._marks[site, rule.name] = self._store.get(site, rule.name)
        marks = self._marks[site, rule.name]
        return Healer(marks) if marks else Finder()

    def note(self, site: str, rule: Rule, source: Source, finder: Finder) -> None:
        if isinstance(finder, Healer) and finder.repairs:
            self._repairs.setdefault((site, rule.name), {}).update(finder.repairs)
        self._marks[site, rule.name] = learn(rule, source, self._marks[site, rule.name])

    def finish(self) -> None:
        for (site, name), repairs in self._repairs.items():
            if (file := self._file_of(name)) and (diff := repaired(read_text(file), str(file), repairs)):
                say(f"To repair {name} for {site}:\n" + diff.replace("\r\n", "\n").expandtabs(4).rstrip("\n"))
        try:
            for (site, name), marks in self._marks.items():
                if marks:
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
