"""An index of the pages that a crawl has, and of what their queries proved to mean. See duplicates.py."""

from collections import defaultdict
from dataclasses import dataclass, field

from flowstone.frontier.records import Entry
from flowstone.urls.identity import route_of
from flowstone.urls.series import place

# "page=1" gives the same page on every list, and "lang=de" on every page that has no translation yet.
# So a name counts for nothing only once it has had more values than a site has languages, on many paths.
ENOUGH_VALUES = 100
ENOUGH_PATHS = 10
# A script's links cost a browser each. Served ones are cheap, and the first fifty "?id=" may all be dead.
ENOUGH_ON_ONE_PATH = 50
ENOUGH_FOR_A_CONTROL = 3


@dataclass
class Parameter:
    """What is known of one name in queries."""

    matters: bool = False
    paths: set[str] = field(default_factory=set)
    pairs: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # with their paths


class Originals:
    """Holds only pages with a query or a duplicate. Any other is found by its key."""

    def __init__(self) -> None:
        self._pages: dict[tuple[str, ...], Entry] = {}
        self._parameters: dict[str, Parameter] = defaultdict(Parameter)

    def add(self, entry: Entry) -> None:
        if entry.state == "page" and entry.fingerprint and ("?" in entry.key or entry.duplicate_of):
            marks = address(entry.url), entry.fingerprint, entry.rendered_fingerprint
            for key in marks[:1], marks[:2], marks:
                # The least, and not the first, so that the order in which rows are loaded has no say.
                self._pages[key] = min(self._pages.get(key, entry), entry, key=lambda each: each.key)
        for pair in entry.compared:
            parameter = self._parameters[pair.partition("=")[0]]
            if entry.state == "page":
                parameter.matters = True
            else:
                parameter.paths.add(path := address(entry.url))
                parameter.pairs[pair].add(path)

    def find(self, url: str, *fingerprints: str) -> Entry | None:
        return self._pages.get((address(url), *fingerprints))

    def is_idle(self, pair: str, *, scripted: bool, against_bare: bool) -> bool:
        """Whether a "name=value" has been shown to change no page."""
        known = self._parameters.get(pair.partition("=")[0])
        if known is None or known.matters:
            return False
        if (scripted or pair.endswith("=")) and len(known.pairs.get(pair, ())) >= ENOUGH_FOR_A_CONTROL:
            return True
        if scripted and against_bare and len(known.pairs) >= ENOUGH_ON_ONE_PATH:
            return True
        return len(known.pairs) >= ENOUGH_VALUES and len(known.paths) >= ENOUGH_PATHS


def address(url: str) -> str:
    """The key that the URL would have with no query."""
    return place(url) + route_of(url).rstrip("/")
