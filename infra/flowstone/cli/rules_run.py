"""One `rules run`: walks the sources, yields their rows, and says at the end how it went."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence

from flowstone.cli.rules_healing import Fingerprints
from flowstone.cli.rules_sources import Sources, is_url, source_from
from flowstone.cli.text import counted, say
from flowstone.events.errors import FlowstoneError, InputError
from flowstone.extract import report
from flowstone.extract.engine import extract, follow_links
from flowstone.extract.finder import Finder
from flowstone.extract.outputs import Row
from flowstone.extract.rules.rule import Rule
from flowstone.extract.source import Source
from flowstone.extract.tally import Tally
from flowstone.fetch.page import FetchError, Page
from flowstone.urls.identity import seed_url, site_of, split, url_key

SAVED = "saved files"  # the site of all that have no address


class Run:
    def __init__(
        self, rules: Sequence[Rule], sources: Sources, fingerprints: Fingerprints | None, strict: bool
    ) -> None:
        self.missing = 0
        self._rules, self._sources, self._fingerprints, self._strict = rules, sources, fingerprints, strict
        self._tallies: dict[tuple[str, str], Tally] = {}
        self._keys: set[tuple[str, str, str]] = set()
        self._visited: set[str] = set()
        self._pages = self._repeats = 0
        self._notes: dict[str, None] = {}

    def rows(self, sources: Sequence[str], max_pages: int | None) -> Iterator[Row]:
        """Links are followed only where there is a `max_pages`."""
        for source in sources:
            yield from self._walk(source, max_pages if is_url(source) else None, len(sources) == 1)
        if not self._pages:
            raise FlowstoneError("No source could be fetched.")
        if self._strict and not any(tally.rows for tally in self._tallies.values()):
            raise FlowstoneError(" ".join(["No row was found.", *self._warnings()]))

    def finish(self) -> None:
        for line in report.report_lines(self._tallies):
            say(line)
        if self._repeats:
            say(f'Left out {counted(self._repeats, "row")} whose "key" came before.')
        for warning in self._warnings():
            say(f"warning: {warning}")
        if self._fingerprints:
            self._fingerprints.finish(self._tallies)

    def _warnings(self) -> list[str]:
        unused = [] if self._tallies else ['no rule applies to these pages. Check "match".']
        return [*report.warnings(self._tallies), *unused, *self._notes]

    def _walk(self, start: str, max_pages: int | None, is_alone: bool) -> Iterator[Row]:
        waiting: deque[tuple[str, Page | None]] = deque([(start, None)])
        queued = {url_key(seed_url(start))} if max_pages else set()
        for _ in range(max_pages or 1):
            if not waiting:
                break
            address, referrer = waiting.popleft()
            try:
                page = self._sources.open(address, referrer)
                source = source_from(page)
            except (FetchError, InputError) as error:
                if (is_alone and not referrer) or not is_url(address):
                    raise
                say(f"warning: {error}")
                self.missing += not referrer or (isinstance(error, FetchError) and error.is_curable)
                continue
            if referrer and url_key(page.url) in self._visited:  # a redirect to a page that was read
                continue
            links = yield from self._read(source, follows=bool(max_pages))
            if max_pages:
                self._visited.add(url_key(page.url))
                trail = Page(page.url, b"", private=page.private)  # the queue holds no body
                site = site_of((referrer or page).url)
                for link in links if site_of(page.url) == site else ():
                    key = url_key(link)
                    if site_of(link) == site and key not in queued and key not in self._visited:
                        queued.add(key)
                        waiting.append((link, trail))
        if waiting:
            left = counted(len(waiting), "link")
            self._notes[f"{start}: stopped at --max-pages {max_pages}, with {left} not followed."] = None

    def _read(self, source: Source, follows: bool) -> Generator[Row, None, list[str]]:
        """Yields the page's rows, and returns the links to follow."""
        has_address = not source.url.startswith("file:")
        site = split(source.url).host.removeprefix("www.") if has_address else SAVED
        self._pages += 1
        links: list[str] = []
        for rule in self._rules:
            finder, rows = None, 0
            if not has_address or rule.applies_to(source.url):
                finder = self._fingerprints.healer(site, rule) if self._fingerprints else None
                rows = yield from self._extract(rule, source, site, finder)
            if follows and rule.applies_to_host(source.url):
                links += follow_links(rule, source, finder)
            if self._fingerprints and finder:
                self._fingerprints.note(site, rule, source, finder, is_sample=bool(rows or not rule.fields))
        return links

    def _extract(
        self, rule: Rule, source: Source, site: str, finder: Finder | None
    ) -> Generator[Row, None, int]:
        """Returns how many rows the page had."""
        found = extract(rule, source, finder)
        if self._strict and found.problems:
            raise FlowstoneError(report.strict_message(source.url, rule.name, found.problems[0]))
        self._tallies[site, rule.name] = self._tallies.get((site, rule.name), Tally()) + found.tally
        for row in found.rows:
            if row.key is not None:
                if (site, rule.name, row.key) in self._keys:
                    self._repeats += 1
                    continue
                self._keys.add((site, rule.name, row.key))
            if site == SAVED and any(str(value).startswith("file:/") for value in row.data.values()):
                self._notes["links were joined to the saved file's own path. Give --base-url."] = None
            healed = {"_healed": list(row.healed)} if row.healed else {}
            yield {**row.data, "_rule": rule.name, "_url": source.url, **healed}
        return found.tally.rows
