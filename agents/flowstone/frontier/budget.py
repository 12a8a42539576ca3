"""What one seed has used, and what it still has open."""

from collections import Counter
from dataclasses import dataclass, field

from flowstone.events.seed import Options
from flowstone.frontier.records import Entry


@dataclass
class Budget:
    pages: int = 0
    bytes: int = 0
    leased_pages: int = 0
    held: int = 0
    open: int = 0
    open_files: int = 0
    open_pages: int = 0
    sitemaps: int = 0
    open_sitemaps: int = 0
    leased_sitemaps: int = 0
    deeply_nested: int = 0
    open_depths: Counter[int] = field(default_factory=Counter)  # of the open entries that may hold links

    def count(self, entry: Entry, sign: int) -> None:
        """Adds an entry to the totals, or with -1 takes it out."""
        self.bytes += sign * entry.bytes
        self.pages += sign * (entry.state == "page" and entry.purpose == "page")
        self.sitemaps += sign * (entry.purpose == "sitemap")
        self.deeply_nested += sign * entry.is_deeply_nested
        if entry.state != "open":
            return
        self.open += sign
        self.open_files += sign * (entry.purpose not in ("page", "sitemap"))
        self.leased_pages += sign * bool((entry.deadline or entry.served) and entry.purpose == "page")
        self.open_pages += sign * (entry.purpose == "page")
        if entry.purpose == "sitemap":
            self.open_sitemaps += sign
            self.leased_sitemaps += sign * bool(entry.deadline)
        self.held += sign * bool(entry.served)
        if entry.purpose in ("page", "sitemap", "frame"):
            self.open_depths[entry.depth] += sign
            if not self.open_depths[entry.depth]:
                del self.open_depths[entry.depth]

    def pending(self, options: Options) -> int:
        """Open entries that the budget still has room for."""
        if self.out_of_bytes(options):
            return self.held
        return max(self.open_files, self.held) if self.out_of_pages(options) else self.open

    def out_of_pages(self, options: Options) -> bool:
        return options.max_pages is not None and self.pages >= options.max_pages

    def out_of_bytes(self, options: Options) -> bool:
        return options.max_bytes is not None and self.bytes >= options.max_bytes

    def has_room(self, entry: Entry, options: Options) -> bool:
        if entry.purpose == "robots" or entry.served:
            return True  # Other seeds may be waiting for the one, and the other is paid for.
        if self.out_of_bytes(options):
            return False
        if entry.purpose not in ("page", "sitemap"):
            return True
        if options.max_pages is not None and self.pages + self.leased_pages >= options.max_pages:
            return False
        # Under a depth limit, a page waits until no link or redirect can still prove it shallower.
        return options.max_depth is None or entry.depth <= min(self.open_depths)
