"""A crawl's documents laid out as files that link to each other."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from flowstone.archive.contents import Catalog, Item
from flowstone.exchange.names import disk_paths
from flowstone.exchange.stored import StoredCrawl
from flowstone.sanitize.slots import localize
from flowstone.urls.paths import href


class Tree:
    """`media_types` holds, by archive path, what each file will be. Other items are left out."""

    def __init__(
        self, crawl: StoredCrawl, catalog: Catalog, media_types: Mapping[str, str], index: str
    ) -> None:
        self._crawl, self._catalog = crawl, catalog
        self.paths = disk_paths(media_types, index)
        self.items = [item for item in catalog.items if item.path in self.paths]

    def body(self, item: Item) -> Iterable[bytes]:
        bodies, source = self._crawl.bodies, self.paths[item.path]
        if item.document.slots_sha256 is None:
            return bodies.chunks(item.sha256)

        def locate(url: str) -> str | None:
            found = self._catalog.find(url)
            path = found and self.paths.get(found.path)
            return href(source, path) + self._catalog.fragment(url) if path else None

        return [localize(bodies.get(item.sha256), bodies.get(item.document.slots_sha256), locate)[0]]

    def listed(self) -> list[Item]:
        """For an index: the seeds, then every page."""
        seeds = [item for seed in self._crawl.seeds if (item := self._catalog.find(seed))]
        pages = [item for item in self.items if item.is_page] or self.items
        return list({item.path: item for item in [*seeds, *pages] if item.path in self.paths}.values())

    def write(self, root: Path, item: Item, body: Iterable[bytes]) -> None:
        path = root / self.paths[item.path]
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.writelines(body)
