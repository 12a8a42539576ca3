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
from flowstone.urls.identity import ending, page_url, url_key
from flowstone.urls.paths import archive_path, download_path, variant_paths

EMPTY_SHA256 = hashlib.sha256().hexdigest()
FOLDER_HOST = "folder.invalid"  # of a folder that was given no address; the name never resolves
MAX_HOPS = 32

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
        self._variants = _captures(documents)
        self._by_key = {key: next(iter(variants.values())) for key, variants in self._variants.items()}
        self.empty = [document.url for document in documents if document.sha256 == EMPTY_SHA256]
        items = {item.path: item for variants in self._variants.values() for item in variants.values()}
        self.items = sorted(items.values(), key=lambda item: item.path.rpartition("/"))
        hops = sorted((source, target) for source, target in contents.redirects.items() if _key(source))
        self._hops = {(_key(source), ending(source)): target for source, target in hops}
        self._fragments = {_key(s): t.removeprefix(page_url(t)) for s, t in hops if t != page_url(t)}
        self._follow(hops)
        self._sources = [source for source, _ in hops]
        self.dead_redirects = tuple(source for source in self._sources if not self.find(source))

    def find(self, url: str) -> Item | None:
        """The entry that a browser would end at."""
        url = self._serve(url) if self._serve else url
        item = self._by_key.get(_key(url))
        return item and (self._find_exactly(url) or item)

    def fragment(self, url: str) -> str:
        """The one that the URL's redirect adds."""
        if not self._fragments or (key := _key(url)) not in self._fragments:
            return ""
        return "" if key in self._variants and (key, ending(url)) not in self._hops else self._fragments[key]

    def aliases(self) -> dict[str, str]:
        """The paths of redirect sources and of variants, each with the path of the entry that it opens."""
        aliases, taken = {}, {item.path for item in self.items}
        for url in [*(item.document.url for item in self.items), *self._sources]:
            if item := self.find(url):
                aliases[archive_path(url)] = self._by_key.get(_key(url), item).path
                for path in variant_paths(url) if item.is_page else ():
                    aliases[path] = (self._nearest(_key(url), ending(f"http://{path}")) or item).path
        return {alias: path for alias, path in aliases.items() if alias not in taken}

    def _find_exactly(self, url: str) -> Item | None:
        """Minds the end of each path, since "/a" and "/a/" may be two pages, or one of them a redirect."""
        for _ in range(MAX_HOPS):
            if not (key := _key(url)):
                break
            end = ending(url)
            if end in self._variants.get(key, ()) or (key, end) not in self._hops:
                return self._nearest(key, end) or self._by_key.get(key)
            url = self._hops[key, end]
        return None

    def _nearest(self, key: str, end: str) -> Item | None:
        """The capture that is spelled most alike: "/a/index.html" is nearer "/a/" than "/a"."""
        variants = self._variants.get(key)
        if not variants:
            return None
        return variants.get(end) or variants[min(variants, key=lambda each: bool(each) != bool(end))]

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


def _captures(documents: Iterable[Document]) -> dict[str, dict[str, Item]]:
    """By key, then by ending. The shortest ending comes first, and has the key's own path."""
    captures: dict[str, dict[str, Item]] = defaultdict(dict)
    for document in documents:
        media_type = document.media_type.lower()
        if not _MEDIA_TYPE.fullmatch(media_type):
            media_type = "application/octet-stream"
        # An empty page or style sheet is packed as a line break. Any other file would be changed by that.
        paddable = media_type.startswith(("text/html", "text/css"))
        if document.sha256 is None or (document.sha256 == EMPTY_SHA256 and not paddable):
            continue
        name = document.download_name
        path = download_path(document.url, name) if name else archive_path(document.url, media_type)
        item = Item(path, media_type, document.sha256, document)
        variants, end = captures[url_key(document.url)], ending(document.url)
        variants[end] = max(variants.get(end, item), item, key=_merit)
    return {key: variants if len(variants) == 1 else _apart(variants) for key, variants in captures.items()}


def _apart(variants: dict[str, Item]) -> dict[str, Item]:
    """Variants with one body share an entry. Each other body gets a path of its own."""
    by_body: dict[str, Item] = {}
    for _, item in sorted(variants.items()):
        if item.sha256 not in by_body:
            path = archive_path(item.document.url, item.media_type, as_variant=True) if by_body else item.path
            by_body[item.sha256] = item._replace(path=path)
    return {end: by_body[item.sha256] for end, item in sorted(variants.items())}


def _merit(item: Item) -> tuple[bool, int, str, str, str]:
    """Of two captures with one key and one ending, the fuller page wins. The rest only breaks ties."""
    return item.is_page, item.document.bytes, item.document.url, item.sha256, item.document.id


def _key(url: str) -> str:
    """Empty for what cannot be an entry, such as a redirect to a mailto: address."""
    return url_key(url) if url.startswith(("http://", "https://")) else ""
