"""Runs rules on pages, with healing. A crawl calls `run_rule` for each capture; a `Runner` needs no crawl."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from flowstone.events.errors import FlowstoneError, OutageError
from flowstone.events.facts import Request
from flowstone.events.seed import Heal, Options
from flowstone.events.work import Ref
from flowstone.extract.engine import Details, Extraction, extract, follow_links, no_details
from flowstone.extract.finder import Finder
from flowstone.extract.healing import Fingerprints, FingerprintStore, Healer, learn
from flowstone.extract.healing.doubts import doubts
from flowstone.extract.healing.fields import field_key, offered
from flowstone.extract.healing.learning import MAX_SAMPLES
from flowstone.extract.healing.search import Decision
from flowstone.extract.healing.templates import Template, repairs_for
from flowstone.extract.paging import next_ref
from flowstone.extract.report import Report, strict_message
from flowstone.extract.rules.rule import Rule
from flowstone.extract.source import Source
from flowstone.extract.tally import Tally
from flowstone.urls.identity import site_name

SAVED = "saved files"  # the site of all that have no address
MAX_WAITING = 200  # pages


class Result(NamedTuple):
    found: Extraction
    repairs: dict[str, str]
    lost: list[str]


def run_rule(
    rule: Rule,
    source: Source,
    fingerprints: Fingerprints | None,
    repair: Decision,
    heal: Heal = "apply",
    details: Details = no_details,
) -> Result:
    """With the repair of the page's template, which is empty where there is no doubt. Raises RuleError."""
    healer = Healer(fingerprints, repair)
    found = extract(rule, source, healer if heal == "apply" else None, details)
    healer.items(rule, source)
    if fingerprints and rule.applies_to_host(source.url):
        follow_links(rule, source, healer)  # only for the repairs of `follow`
    return Result(found, healer.repairs, healer.lost)


def working_paths(tally: Tally) -> set[str]:
    return {field_key(path) for path, field in tally.fields.items() if field.filled > field.healed}


@dataclass
class _Read:
    """One rule on one page. A page that is in doubt has no result until its template has a repair."""

    key: tuple[str, str]  # the site and the rule's name
    source: Source
    details: Details
    result: Result | None = None


class Runner:
    """Reads pages one by one. It heals from the fingerprints in `store`, and leaves new ones there."""

    def __init__(
        self, rules: Sequence[Rule], store: FingerprintStore | None, strict: bool, heal: Heal = "apply"
    ) -> None:
        self.rules, self.report, self.pages = rules, Report(), 0
        self.repeats: Counter[str] = Counter()  # by rule
        self._rules, self._strict, self._heal = {rule.name: rule for rule in rules}, strict, heal
        self._store = None if heal == "off" else store
        self._fingerprints = cache(lambda site, name: self._store.get(site, name) if self._store else None)
        self._samples: dict[tuple[str, str], list[Source]] = defaultdict(list)
        self._templates: dict[tuple[str, str], list[Template[_Read]]] = defaultdict(list)
        self._waiting: list[_Read] = []
        self._keys: set[tuple[str, str, str]] = set()
        self._has_file_links = False

    def read(
        self,
        source: Source,
        follow: bool,
        request: Request | None = None,
        headers: Iterable[tuple[str, str]] = (),
        details: Details = no_details,
    ) -> tuple[list[dict[str, Any]], list[Ref]]:
        """The rows that are ready, in the order of their pages, and where the rules lead from this page."""
        site, links = SAVED if source.is_saved else site_name(source.url), list[Ref]()
        self.pages += 1
        for name, rule in self._rules.items():
            fingerprints = self._fingerprints(site, name)
            finder = Healer(fingerprints) if self._heal == "apply" else Finder()
            if source.is_saved or rule.reads(source.url, request):
                following = next_ref(rule, source, request, headers, finder, Options().max_variants)
                links += [following] if following else []
                self._waiting.append(read := _Read((site, name), source, details))
                if not doubts(rule, source, fingerprints):
                    self._run(read, Decision())
            if follow and rule.applies_to_host(source.url):  # `follow` holds on a rule's whole site
                links += [Ref(url, "page") for url in follow_links(rule, source, finder)]
        is_due = len(self._waiting) >= MAX_WAITING or all(each.result for each in self._waiting)
        return self.rest() if is_due else [], links

    def rest(self) -> list[dict[str, Any]]:
        """The rows of the pages that wait for a repair, and of those that came after them."""
        waiting, self._waiting = self._waiting, []
        for key in dict.fromkeys(each.key for each in waiting if not each.result):
            held = [each for each in waiting if each.key == key and not each.result]
            working = working_paths(self.report.tallies.get(key, Tally()))
            templates = repairs_for(
                self._rules[key[1]],
                self._fingerprints(*key) or Fingerprints(),
                held,
                _source,
                working,
                self._templates[key],
            )
            for template in templates:
                for read in template.pages:
                    self._run(read, template.repair)
            self._templates[key] = [
                Template(t.markup, repair=t.repair) for t in templates if t.repair.selectors
            ]
        return [row for read in waiting for row in self._rows(read)]

    def _run(self, read: _Read, repair: Decision) -> None:
        rule, samples = self._rules[read.key[1]], self._samples[read.key]
        read.result = run_rule(
            rule, read.source, self._fingerprints(*read.key), repair, self._heal, read.details
        )
        found, repairs, lost = read.result
        self.report.add(*read.key, found.tally, repairs, lost)
        if (found.tally.rows or not rule.fields) and len(samples) < MAX_SAMPLES:
            samples.append(read.source)

    def _rows(self, read: _Read) -> Iterator[dict[str, Any]]:
        """Less those whose `key` came before."""
        assert read.result
        (site, name), found, url = read.key, read.result.found, read.source.url
        if self._strict and found.problems:
            raise FlowstoneError(strict_message(url, name, found.problems[0]))
        for row in found.rows:
            if (site, name, row.key) in self._keys:
                self.repeats[name] += 1
                continue
            if row.key is not None:
                self._keys.add((site, name, row.key))
            if site == SAVED and any(str(value).startswith("file:/") for value in row.data.values()):
                self._has_file_links = True
            healed = {"_healed": list(row.healed)} if row.healed else {}
            yield {**row.data, "_rule": name, "_url": url, **healed}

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
        try:
            for key, samples in self._samples.items():
                rule, tally = self._rules[key[1]], self.report.tallies[key]
                if new := learn(rule, samples, tally, self._fingerprints(*key), self.report.doubted(*key)):
                    self._store.put(*key, replace(new, is_of_crawl=False))
            for name, selectors in self.report.repairs().items():
                self._store.offer(name, offered(self._rules[name], selectors))
        except OutageError as error:  # the rows are written, and worth more
            return [f"the fingerprints were not kept. {error}"]
        return []


def _source(read: _Read) -> Source:
    return read.source
