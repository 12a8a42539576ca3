"""A stored crawl, as every export format reads it."""

from dataclasses import dataclass, field

from flowstone.archive.contents import Catalog, Contents
from flowstone.events.derived import Document
from flowstone.events.errors import FlowstoneError
from flowstone.events.facts import Asset, Page, Redirect
from flowstone.materialize.reader import CrawlReader
from flowstone.storage.bodies import BodyStore


@dataclass
class StoredCrawl:
    """`gaps` gathers the URLs that were left out because a body is no longer stored."""

    reader: CrawlReader
    bodies: BodyStore
    derivation: str
    seeds: tuple[str, ...]
    gaps: set[str] = field(default_factory=set)

    def responses(self) -> list[Page | Asset | Redirect]:
        """In the order of their capture."""
        captures: list[Page | Asset] = [*self.reader.events(Page), *self.reader.events(Asset)]
        kept = [capture for capture in captures if self.has(capture.url, capture.sha256)]
        if not kept:
            raise self._nothing()
        responses: list[Page | Asset | Redirect] = [*kept, *self.reader.events(Redirect)]
        return sorted(responses, key=lambda response: (response.at, response.url))

    def catalog(self) -> Catalog:
        """The script-free documents."""
        documents = self.reader.events(Document, self.derivation)
        kept = [each for each in documents if self.has(each.url, each.sha256, each.slots_sha256)]
        redirects = {redirect.url: redirect.target for redirect in self.reader.events(Redirect)}
        catalog = Catalog(Contents(self.seeds, 0, kept, redirects))
        if not catalog.items:
            raise self._nothing()
        return catalog

    def has(self, url: str, *hashes: str | None) -> bool:
        if all(self.bodies.has(sha256) for sha256 in hashes if sha256):
            return True
        self.gaps.add(url)
        return False

    def _nothing(self) -> FlowstoneError:
        cause = "its bodies were pruned or removed. Crawl it again" if self.gaps else "it captured nothing"
        return FlowstoneError(f"Crawl {self.reader.crawl_id} cannot be exported: {cause}.")
