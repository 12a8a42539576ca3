"""Runs rules on pages, with healing. A crawl calls `run_rule` for each capture; a `Runner` needs no crawl."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.extract.engine import Extraction, extract, follow_links
from flowstone.extract.healing import Fingerprints, FingerprintStore, Healer, learn
from flowstone.extract.healing.learning import MAX_SAMPLES
from flowstone.extract.report import Report, strict_message
from flowstone.extract.rules.rule import Rule
from flowstone.extract.source import Source
from flowstone.urls.identity import site_name

SAVED = "saved files"  # the site of all that have no address


class Result(NamedTuple):
    found: Extraction | None  # None where `match` leaves the page out
    links: list[str]
    repairs: dict[str, str]
    lost: list[str]


def run_rule(rule: Rule, source: Source, fingerprints: Fingerprints | None, follow: bool) -> Result:
    """A rule's `follow` holds on its whole site. Raises RuleError past the limits."""
    healer = Healer(fingerprints)
    found = extract(rule, source, healer) if _site(source) == SAVED or rule.applies_to(source.url) else None
    links = follow_links(rule, source, healer) if follow and rule.applies_to_host(source.url) else []
    return Result(found, links, healer.repairs, healer.lost)


class Runner:
    """Reads pages one by one. It heals from the fingerprints in `store`, and leaves new ones there."""

    def __init__(self, rules: Sequence[Rule], store: FingerprintStore | None, strict: bool) -> None:
        self.report, self.pages, self.repeats = Report(), 0, 0
        self._rules, self._store, self._strict = {rule.name: rule for rule in rules}, store, strict
        self._fingerprints: dict[tuple[str, str], Fingerprints | None] = {}  # by site and rule, like the next
        self._samples: dict[tuple[str, str], list[Source]] = defaultdict(list)
        self._keys: set[tuple[str, str, str]] = set()
        self._has_file_links = False

    def read(self, source: Source, follow: bool) -> tuple[list[dict[str, Any]], list[str]]:
        """The page's rows, less those whose `key` came before, and the links to follow."""
        site, rows, links = _site(source), [], []
        self.pages += 1
        for name, rule in self._rules.items():
            if (site, name) not in self._fingerprints:
                self._fingerprints[site, name] = self._store.get(site, name) if self._store else None
            found, followed, repairs, lost = run_rule(rule, source, self._fingerprints[site, name], follow)
            links += followed
            self.report.add(site, name, found.tally if found else None, repairs, lost)
            if found is None:
                continue
            if self._strict and found.problems:
                raise FlowstoneError(strict_message(source.url, name, found.problems[0]))
            if (found.tally.rows or not rule.fields) and len(self._samples[site, name]) < MAX_SAMPLES:
                self._samples[site, name].append(source)
            for row in found.rows:
                if (site, name, row.key) in self._keys:
                    self.repeats += 1
                    continue
                if row.key is not None:
                    self._keys.add((site, name, row.key))
                if site == SAVED and any(str(value).startswith("file:/") for value in row.data.values()):
                    self._has_file_links = True
                healed = {"_healed": list(row.healed)} if row.healed else {}
                rows.append({**row.data, "_rule": name, "_url": source.url, **healed})
        return rows, links

    def warnings(self) -> list[str]:
        found = self.report.warnings()
        if not self.report.tallies:
            found.append('no rule applies to these pages. Check "match".')
        if self._has_file_links:
            found.append("links were joined to the saved file's own path. Give --base-url.")
        return found

    def remember(self) -> list[str]:
        """Stores the fingerprints of what matched, and returns any warning."""
        if self._store is None:
            return []
        for key, samples in self._samples.items():
            if new := learn(self._rules[key[1]], samples, self.report.tallies[key], self._fingerprints[key]):
                try:
                    self._store.put(*key, new)
                except OutageError as error:  # the rows are written, and worth more
                    return [f"the fingerprints were not kept. {error}"]
        return []


def _site(source: Source) -> str:
    return SAVED if source.url.startswith("file:") else site_name(source.url)
