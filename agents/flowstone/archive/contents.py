"""What goes into an archive, and which entry each URL leads to."""

import hashlib
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flowstone.events.derived import Document
from flowstone.events.facts import Failure
from flowstone.events.seed import Options
from flowstone.urls.identity import route_of, url_key
from flowstone.urls.paths import archive_path, twin_paths

EMPTY_SHA256 = hashlib.sha256().hexdigest()
FOLDER_HOST = "folder.invalid"  # of a folder that was given no address; the name never resolves

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}(?:; ?charset=[\w.:-]{1,40})?", re.ASCII)
_PAGE_TYPES = ("text/html", "application/xhtml+xml")


class Label(NamedTuple):
    """What a user says of an archive. Whatever is empty is taken from the site."""

    title: str = ""
    description: str = ""
    language: str = ""  # ISO 639-3 codes, with commas between them
    icon: bytes = b""  # the finished PNG


@dataclass(frozen=True)
class Contents:
    """`redirects` maps a URL to the next hop. `captured_at` is Unix time. No order matters."""

    seeds: tuple[str, ...]
    captured_at: float
    documents: Iterable[Document]
    redirects: Mapping[str, str]
    options: Options = field(default_factory=Options)
    failures: Sequence[Failure] = ()
    skipped: int = 0  # URLs that a budget left unfetched
    unfinished: bool = False  # the crawl was stopped, or still runs
    label: Label = field(default_factory=Label)
    serve: Callable[[str], str] | None = None  # for a folder: from a URL to that of the file that answers it


class Item(NamedTuple):
    path: str
    media_type: str
    sha256: str
    document: Document

    @property
    def is_page(self) -> bool:
        return self.media_type.startswith(_PAGE_TYPES)


class Catalog:
    """`items` is in the order of packing: each folder's files together, since they compress well so."""

    def __init__(self, contents: Contents) -> None:
        documents = list(contents.documents)
        self._serve = contents.serve
        self._by_key = _captures(documents)
        self.empty = [document.url for document in documents if document.sha256 == EMPTY_SHA256]
        self.items = sorted(self._by_key.values(), key=lambda item: item.path.rpartition("/"))
        hops = sorted((source, target) for source, target in contents.redirects.items() if _key(source))
        self._fragments = {
            _key(s): f"#{t.partition('#')[2]}" for s, t in hops if "#" in t and not route_of(t)
        }
        self._follow(hops)
        self._sources = [source for source, _ in hops]
        self.dead_redirects = tuple(source for source in self._sources if not self.find(source))

    def find(self, url: str) -> Item | None:
        """The entry that a browser would end at."""
        return self._by_key.get(_key(self._serve(url) if self._serve else url))

    def fragment(self, url: str) -> str:
        """The one that the URL's redirect adds."""
        return self._fragments.get(_key(url), "") if self._fragments else ""

    def aliases(self) -> dict[str, str]:
        """The paths of redirect sources and of twins, each with the path of the entry that it opens."""
        aliases = {}
        for url in [*(item.document.url for item in self.items), *self._sources]:
            if item := self.find(url):
                for path in [archive_path(url), *(twin_paths(url) if item.is_page else ())]:
                    if path != item.path:
                        aliases[path] = item.path
        return aliases

    def _follow(self, hops: list[tuple[str, str]]) -> None:
        """Walks backwards from the captures, so a loop is never entered and a capture always wins."""
        sources = defaultdict(list)
        for source, target in hops:
            sources[_key(target)].append(_key(source))
        reached = deque(sorted(self._by_key))
        while reached:
            target = reached.popleft()
            for source in sources.get(target, ()):
                if source not in self._by_key:
                    self._by_key[source] = self._by_key[target]
                    reached.append(source)


def _captures(documents: Iterable[Document]) -> dict[str, Item]:
    captures: dict[str, Item] = {}
    for document in documents:
        media_type = document.media_type.lower()
        if not _MEDIA_TYPE.fullmatch(media_type):
            media_type = "application/octet-stream"
        # An empty page or style sheet is packed as a line break. Any other file would be changed by that.
        paddable = media_type.startswith(("text/html", "text/css"))
        if document.sha256 is None or (document.sha256 == EMPTY_SHA256 and not paddable):
            continue
        item = Item(archive_path(document.url, media_type), media_type, document.sha256, document)
        key = url_key(document.url)
        captures[key] = max(captures[key], item, key=_merit) if key in captures else item
    return captures


def _merit(item: Item) -> tuple[bool, int, str, str, str]:
    """Of twins that were both captured, the fuller page wins. The rest only breaks ties."""
    return item.is_page, item.document.bytes, item.document.url, item.sha256, item.document.id


def _key(url: str) -> str:
    """Empty for what cannot be an entry, such as a redirect to a mailto: address."""
    return url_key(url) if url.startswith(("http://", "https://")) else ""
